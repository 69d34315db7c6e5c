"""A COPC file's index, which names each compressed block by its position (COPC 1.0)."""

from __future__ import annotations

import struct
from dataclasses import dataclass

import numpy as np

from mmc_gpu.io._las_compression import TABLE_POINTER
from mmc_gpu.io._las_file import LasFile, Record

COPC_USER = b"copc"
INFO, HIERARCHY = (COPC_USER, 1), (COPC_USER, 1000)
ROOT_PAGE_AT = 40  # in the info record
ENTRY = np.dtype([("key", "<i4", 4), ("start", "<u8"), ("bytes", "<i4"), ("points", "<i4")])
PAGE = -1  # in place of the points of an entry that leads to more entries


@dataclass(frozen=True)
class Index:
    info: Record
    hierarchy: Record
    root_page: int
    entries: np.ndarray
    blocks: np.ndarray  # the entries that have points, in the order of the file

    @classmethod
    def of(cls, las: LasFile) -> Index | None:
        """None if there is none, or if it does not describe the file's blocks."""
        info, hierarchy = las.find(INFO), las.find(HIERARCHY)
        if not (info and len(hierarchy) == 1 and las.header.are_points_compressed and las.header.point_count):
            return None
        data = las.data(hierarchy[0])
        entries = np.frombuffer(data, ENTRY, len(data) // ENTRY.itemsize)
        filled = np.flatnonzero(entries["points"] > 0)
        blocks = filled[np.argsort(entries["start"][filled])]
        table = np.array(las.blocks).reshape(-1, 2)
        listed = np.column_stack([table[:, 0], _starts(las.points_start, table[:, 1])])[table[:, 0] > 0]
        root_page = las.integer(info[0].data_start + ROOT_PAGE_AT, 8)
        if listed.tolist() != list(map(list, entries[["points", "start"]][blocks].tolist())):
            return None
        return cls(info[0], hierarchy[0], root_page, entries, blocks)

    @property
    def counts(self) -> list[int]:
        return self.entries["points"][self.blocks].tolist()

    def corrections(
        self, moved: dict[Record, int], points_start: int, table: list[tuple[int, int]]
    ) -> dict[int, bytes]:
        """What to write where in a copy that has the blocks `table`, and its records' data at `moved`."""
        entries, shift = self.entries.copy(), moved[self.hierarchy] - self.hierarchy.data_start
        sizes, pages = np.array(table)[:, 1], entries["points"] == PAGE
        entries["start"][self.blocks], entries["bytes"][self.blocks] = _starts(points_start, sizes), sizes
        entries["start"][pages] = entries["start"][pages].astype(np.int64) + shift
        return {
            moved[self.info] + ROOT_PAGE_AT: struct.pack("<Q", self.root_page + shift),
            moved[self.hierarchy]: entries.tobytes(),
        }


def _starts(points_start: int, sizes: np.ndarray) -> np.ndarray:
    return points_start + TABLE_POINTER.size + np.cumsum(sizes) - sizes
