"""LAZ blocks. They are encoded in memory, because the encoders hide the cause of a failed write."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import repeat
from typing import BinaryIO

import numpy as np

from mmc_gpu.io._las_file import LASZIP, POINT_SIZE_AT, LasFile

# lazrs 0.8 alters the wave packets of 9 and 10, and gives those of 4 and 5 a version that LASzip refuses.
# Other formats stay with lazrs, which uses every core.
WITH_WAVE_PACKETS = (4, 5, 9, 10)
TABLE_POINTER = struct.Struct("<Q")  # precedes the first block


class Encoder:
    """`counts` are the points in each block, where that must not be the usual fixed number."""

    def __init__(self, format_id: int, point_size: int, counts: Sequence[int] | None = None) -> None:
        import laspy
        import lazrs

        self.format_id, self.point_size, self.counts = format_id, point_size, counts
        self.extra_bytes = point_size - laspy.PointFormat(format_id).size
        if format_id in WITH_WAVE_PACKETS:
            self.settings = self._laszip_file(np.empty(0, np.uint8)).first_data(LASZIP)
        else:
            self.settings = bytes(
                lazrs.LazVlr.new_for_compression(format_id, self.extra_bytes, bool(counts)).record_data()
            )

    def write(self, stream: BinaryIO, runs: Iterable[np.ndarray]) -> list[tuple[int, int]]:
        """Write the blocks and their table. Returns the points and the bytes in each block."""
        import lazrs

        settings, start = lazrs.LazVlr(self.settings), stream.tell()
        encode = self._by_laszip if self.format_id in WITH_WAVE_PACKETS else self._by_lazrs
        table = []
        stream.write(bytes(TABLE_POINTER.size))
        for blocks in _in_blocks(runs, iter(self.counts or repeat(settings.chunk_size()))):
            for block, encoded in zip(blocks, encode(blocks), strict=True):
                table.append((len(block), stream.write(encoded)))
        table_start = stream.tell()
        stream.seek(start)
        stream.write(TABLE_POINTER.pack(table_start))
        stream.seek(table_start)
        stream.write(encoded_table(table, self.settings))
        return table

    def _by_lazrs(self, blocks: list[np.ndarray]) -> list[bytes]:
        import lazrs

        memory, settings = BytesIO(), lazrs.LazVlr.new_for_compression(self.format_id, self.extra_bytes, True)
        compressor = lazrs.ParLasZipCompressor(memory, settings)
        compressor.compress_chunks([block.ravel() for block in blocks])
        compressor.done()
        memory.seek(0)
        table = lazrs.read_chunk_table(memory, settings)
        memory.seek(TABLE_POINTER.size)
        return [memory.read(size) for _, size in table]

    def _by_laszip(self, blocks: list[np.ndarray]) -> list[bytes]:
        files = map(self._laszip_file, blocks)
        return [laz.read(laz.points_start + TABLE_POINTER.size, laz.table_start) for laz in files]

    def _laszip_file(self, block: np.ndarray) -> LasFile:
        import laspy
        import laszip

        header, memory = BytesIO(), BytesIO()
        laspy.LasHeader(version="1.4", point_format=self.format_id).write_to(header)
        struct.pack_into("<H", header.getbuffer(), POINT_SIZE_AT, self.point_size)
        zipper = laszip.LasZipper(memory, header.getvalue())
        zipper.compress(block.ravel())
        zipper.done()
        return LasFile(memory)


def encoded_table(table: list[tuple[int, int]], settings: bytes) -> bytes:
    import lazrs

    memory = BytesIO()
    lazrs.write_chunk_table(memory, table, lazrs.LazVlr(settings))
    return memory.getvalue()


def _in_blocks(runs: Iterable[np.ndarray], counts: Iterator[int]) -> Iterator[list[np.ndarray]]:
    """Cut runs of any length into blocks of `counts` points, several at a time to encode in parallel."""
    rest, wanted = np.empty((0, 0), np.uint8), next(counts)
    for run in runs:
        rest, blocks = np.concatenate([rest, run]) if len(rest) else run, []
        while 0 < wanted <= len(rest):
            blocks.append(rest[:wanted])
            rest, wanted = rest[wanted:], next(counts, 0)
        if blocks:
            yield blocks
    if len(rest):
        yield [rest]
