"""A copy of a LAS or LAZ file with labels added. Only the bytes that must change do."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from mmc_gpu.io import _las_file as layout
from mmc_gpu.io._columns import LABEL
from mmc_gpu.io._las import CHUNK
from mmc_gpu.io._las_compression import Encoder, encoded_table
from mmc_gpu.io._las_copc import COPC_USER, Index
from mmc_gpu.io._las_extra import EXTRA_BYTES, ExtraBytes
from mmc_gpu.io._las_file import LASZIP, VLR, LasFile, Record, open_las
from mmc_gpu.io._las_points import LabelledPoints
from mmc_gpu.io._safety import UnusableError, reading

LONGEST = 2**16 - 1  # bytes in a point, and in a VLR
COMPRESSED = 0x80  # added to the point format
APPENDIX, APPENDIX_AT = struct.Struct("<qq"), 16  # the LASzip record's own count and start of EVLRs
RECORD_NUMBER_AT, SUPERSEDED = 18, struct.pack("<H", 7)  # how LAS retires a record and keeps its data
TAIL_STEP = 2**24  # bytes copied at a time
Results = Callable[[int], Mapping[str, np.ndarray]]  # by dimension, for a run of points that starts at a row


class Additions(NamedTuple):
    """What a copy gets besides the label."""

    extras: Sequence[str] = ()
    color: bool = False
    classify: bool = False


def in_runs(results: Mapping[str, np.ndarray]) -> Results:
    return lambda row: {name: values[row:][:CHUNK] for name, values in results.items()}


def copy_las(
    source: Path,
    stream: BinaryIO,
    results: Results,
    additions: Additions,
    *,
    compress: bool,
    keep_index: bool = True,
) -> None:
    with ExitStack() as stack:
        with reading(source):
            copy = Copy(stack.enter_context(open_las(source)), source, additions, compress, keep_index)
        copy.write(stream, results)


def check_copy(source: Path, additions: Additions, *, in_place: bool = False) -> None:
    with reading(source), open_las(source) as las:
        copy = Copy(las, source, additions, las.header.are_points_compressed, keep_index=True)
        if in_place and not copy.index and any(record.kind[0] == COPC_USER for record in las.vlrs):
            raise UnusableError(
                "is the input, and its COPC index does not match its points, so it cannot be kept. "
                "Choose another name."
            )


class Copy:
    """A file is its header, VLRs, padding, points and a tail: EVLRs, waveforms and whatever else."""

    def __init__(
        self, las: LasFile, name: Path, additions: Additions, compress: bool, keep_index: bool
    ) -> None:
        self.las, self.name, self.extra = las, name, ExtraBytes.of(las)
        descriptors, places = self.extra.with_ours(additions.extras)
        self.descriptors = b"".join(descriptors)
        self.points = LabelledPoints(las.header.point_format, places, additions.color, additions.classify)
        if max(self.points.size, len(self.descriptors)) > LONGEST:
            raise UnusableError("its points have no room for another dimension. Write .npy, .csv or .ply.")
        self.index = Index.of(las) if compress and keep_index else None
        counts = self.index.counts if self.index else None
        self.encoder = Encoder(self.points.format_id, self.points.size, counts) if compress else None
        self.appendix = APPENDIX.unpack_from(las.first_data(LASZIP) or bytes(32), APPENDIX_AT)
        self.tail_start = self._tail_start()
        self.dropped = [*self.extra.records, *las.find(LASZIP)] + [
            record for record in las.vlrs + las.evlrs if record.kind[0] == COPC_USER and not self.index
        ]

    def write(self, stream: BinaryIO, results: Results) -> None:
        las, vlrs, runs = self.las, self._vlrs(), self._labelled(results)
        moved: dict[Record, int] = {}
        stream.write(las.fields)
        for record, content in vlrs:
            moved[record] = stream.tell() + VLR.size
            stream.write(content)
        stream.write(las.read(las.vlrs[-1].end if las.vlrs else len(las.fields), las.points_start))
        points_start, table = stream.tell(), []
        if self.encoder:
            table = self.encoder.write(stream, runs)
        else:
            stream.writelines(run.data for run in runs)
        tail_start = stream.tell()
        stream.writelines(self._tail())
        moved |= {record: self._moved(record.data_start, tail_start) for record in las.evlrs}
        corrections = {0: self._header(len(vlrs), points_start, tail_start)}
        corrections |= self._record_corrections(moved, tail_start)
        if self.index:
            corrections |= self.index.corrections(moved, points_start, table)
        for position, content in corrections.items():
            stream.seek(position)
            stream.write(content)

    def _record_corrections(self, moved: dict[Record, int], tail_start: int) -> dict[int, bytes]:
        """What to write where, given where each record's data is in the copy."""
        # PDAL refuses a file in which a record names bytes that the points do not have.
        stale = [record for record in self.las.find(EXTRA_BYTES) if record not in self.dropped]
        corrections = {moved[r] - r.data_start + r.start + RECORD_NUMBER_AT: SUPERSEDED for r in stale}
        count, start = self.appendix
        if self.encoder and count > 0:
            position = moved[self.las.find(LASZIP)[0]] + APPENDIX_AT
            corrections[position] = APPENDIX.pack(count, self._moved(start, tail_start))
        return corrections

    def _vlrs(self) -> list[tuple[Record, bytes]]:
        """Each keeps its place. Readers take the first extra-bytes record, so that one gets every name."""
        fresh = {EXTRA_BYTES: self.descriptors} | ({LASZIP: self.encoder.settings} if self.encoder else {})
        vlrs = []
        for record in self.las.vlrs:
            content = self.las.read(record.start, record.end)
            if record.kind in fresh:
                reserved, user, number, _, description = VLR.unpack_from(content)
                data = fresh.pop(record.kind)
                vlrs.append((record, VLR.pack(reserved, user, number, len(data), description) + data))
            if record not in self.dropped:
                vlrs.append((record, content))
        for kind, data in fresh.items():
            vlrs.append((Record(kind, 0, 0, 0), VLR.pack(0, *kind, len(data), b"") + data))
        return vlrs

    def _labelled(self, results: Results) -> Iterator[np.ndarray]:
        with reading(self.name):
            read = self.las.point_reader()
        row = 0
        while row < self.las.header.point_count:
            columns = results(row)
            with reading(self.name):
                run = read(len(columns[LABEL]))
            yield self.points.label(run, columns)
            row += len(columns[LABEL])

    def _tail_start(self) -> int:
        las, header = self.las, self.las.header
        if not header.are_points_compressed:
            return las.points_start + header.point_count * header.point_format.size
        # Nothing states the length of the table of blocks, but it always encodes to the same bytes.
        if las.points_start < las.table_start < las.size:
            table = encoded_table(las.blocks if header.point_count else [], las.first_data(LASZIP))
            if las.read(las.table_start, las.table_start + len(table)) == table:
                return las.table_start + len(table)
        named = [header.start_of_first_evlr, header.start_of_waveform_data_packet_record, self.appendix[1]]
        after = las.table_start if header.point_count and las.has_table else las.points_start
        return min([las.size, *(start for start in named if start >= after)])

    def _tail(self) -> Iterator[bytes]:
        gaps = [(record.start, record.end) for record in self.las.evlrs if record in self.dropped]
        position = self.tail_start
        with reading(self.name):
            for stop, resume in [*gaps, (self.las.size, 0)]:
                for start in range(position, stop, TAIL_STEP):
                    yield self.las.read(start, min(start + TAIL_STEP, stop))
                position = resume

    def _moved(self, position: int, tail_start: int) -> int:
        """Where a byte of the tail is in the copy. A position that names no such byte stays."""
        if not self.tail_start <= position <= self.las.size:
            return position
        gone = sum(r.end - r.start for r in self.dropped if self.tail_start <= r.start < position)
        return tail_start + position - self.tail_start - gone

    def _header(self, vlr_count: int, points_start: int, tail_start: int) -> bytes:
        fields, header = bytearray(self.las.fields), self.las.header
        format_id = self.points.format_id | (COMPRESSED if self.encoder else 0)
        struct.pack_into(
            "<IIBH", fields, layout.POINTS_START_AT, points_start, vlr_count, format_id, self.points.size
        )
        if self.points.format_id != header.point_format.id:
            fields[layout.MINOR_VERSION_AT] = max(header.version.minor, 2)  # RGB came with LAS 1.2
        if header.version.minor >= 3:
            start = self._moved(header.start_of_waveform_data_packet_record, tail_start)
            struct.pack_into("<Q", fields, layout.WAVEFORMS_START_AT, start)
        if header.version.minor >= 4:
            kept = [record for record in self.las.evlrs if record not in self.dropped]
            start = self._moved(kept[0].start, tail_start) if kept else 0
            struct.pack_into("<QI", fields, layout.EVLR_START_AT, start, len(kept))
        return bytes(fields)
