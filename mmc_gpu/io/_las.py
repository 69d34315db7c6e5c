"""Reading LAS, LAZ and COPC, chunk by chunk."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmc_gpu.io._columns import Request, Table, choose_columns
from mmc_gpu.io._safety import UnusableError

if TYPE_CHECKING:
    import laspy

LAS_SUFFIXES = (".las", ".laz")
CHUNK = 1_000_000  # points; twenty LAZ blocks, which decode in parallel
VLR_COUNT_AT, VLR_BYTES, EVLR_BYTES = 100, 54, 60  # from the LAS specification
MODEL_TYPE_KEY, GEOGRAPHIC_MODEL = 1024, 2  # from the GeoTIFF specification


@contextmanager
def open_las(path: Path, geometry_only: bool = False) -> Iterator[laspy.LasReader]:
    """Open a file once its header's counts are known to fit its size: laspy would trust them."""
    import laspy

    fields = laspy.DecompressionSelection.all()
    if geometry_only:
        fields = fields.base() | fields.Z | fields.CLASSIFICATION | fields.FLAGS
    size = path.stat().st_size
    with path.open("rb") as stream:
        signature, records = struct.unpack(f"<4s{VLR_COUNT_AT - 4}xI", stream.read(VLR_COUNT_AT + 4))
        if signature != b"LASF" or records * VLR_BYTES > size:
            raise UnusableError("corrupt, or not a LAS file.")
        stream.seek(0)
        reader = laspy.LasReader(stream, closefd=False, read_evlrs=False, decompression_selection=fields)
        _check_counts(reader.header, size)
        reader.header.read_evlrs(stream)
        yield reader


def _check_counts(header: laspy.LasHeader, size: int) -> None:
    end = header.start_of_first_evlr if header.number_of_evlrs else size
    if max(header.offset_to_point_data, end + header.number_of_evlrs * EVLR_BYTES) > size:
        raise UnusableError("truncated: its header points past the end of the file.")
    room = (end - header.offset_to_point_data) // header.point_format.size
    if not header.are_points_compressed and room < header.point_count:
        raise UnusableError(
            f"truncated: its header claims {header.point_count:,} points and it holds {room:,}."
        )


def read_las(path: Path, request: Request) -> Table:
    with open_las(path, geometry_only=request.columns is None) as reader:
        chunks = [las_table(records, request) for records in reader.chunk_iterator(CHUNK)]
    if not chunks:
        raise UnusableError("holds no points.")
    points, wanted = (np.concatenate([getattr(c, name) for c in chunks]) for name in ("points", "wanted"))
    return Table(points, wanted, declares_degrees(reader.header))


def las_table(records: laspy.ScaleAwarePointRecord, request: Request) -> Table:
    names = ["x", "y", "z", *list(records.point_format.dimension_names)[3:]]
    chosen = choose_columns(names, np.empty((0, len(names))), request.columns or "x,y,z")
    points = np.column_stack([np.asarray(records[names[column]], np.float64) for column in chosen])
    wanted = np.asarray(records.withheld) == 0  # the specification counts withheld points as deleted
    if request.classes is not None:
        wanted &= np.isin(records.classification, request.classes)
    return Table(points, wanted)


def projection_records(header: laspy.LasHeader) -> list[Any]:
    return [record for record in [*header.vlrs, *(header.evlrs or [])] if record.user_id == "LASF_Projection"]


def declares_degrees(header: laspy.LasHeader) -> bool | None:
    """Whether the file's coordinate system is geographic; None if it states none."""
    for record in projection_records(header):
        if kind := re.search(r"\b(PROJ|GEOG)CR?S\s*\[", getattr(record, "string", "")):
            return kind[1] == "GEOG"  # a projected system comes before the geographic one it is based on
        for key in getattr(record, "geo_keys", []):
            if key.id == MODEL_TYPE_KEY:
                return bool(key.value_offset == GEOGRAPHIC_MODEL)
    return None
