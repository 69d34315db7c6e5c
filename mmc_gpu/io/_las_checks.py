"""The counts in a LAS or LAZ file, checked against its size.

laspy and its decoder trust them: a damaged one gives too few points, an endless loop or an aborted process.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, BinaryIO

from mmc_gpu.io._safety import UnusableError

if TYPE_CHECKING:
    import laspy

# Byte positions and sizes from the LAS and LASzip specifications.
VLR_COUNT_AT, VLR_BYTES = 100, 54
EVLR_LENGTH_AT, EVLR_BYTES = 20, 60
BLOCK_SIZE_AT, BLOCK_COUNT_AT = 12, 4  # in the LASzip record, and in the table of blocks
VARIABLE_BLOCKS, TABLE_NAMED_AT_END = 2**32 - 1, 2**64 - 1
PLAUSIBLE_BLOCK = 10_000_000  # points; the usual block has 50,000


def check_counts(stream: BinaryIO, size: int) -> None:
    import laspy

    if stream.read(4) != b"LASF" or _integer(stream, VLR_COUNT_AT, 4) * VLR_BYTES > size:
        raise UnusableError("corrupt, or not a LAS file.")
    stream.seek(0)
    header = laspy.LasHeader.read_from(stream, read_evlrs=False)
    end = header.start_of_first_evlr if header.number_of_evlrs else size
    if header.offset_to_point_data > size or not _evlrs_fit(stream, header, size):
        raise UnusableError("truncated: its header points past the end of the file.")
    room = (end - header.offset_to_point_data) // header.point_format.size
    if not header.are_points_compressed and room < header.point_count:
        raise UnusableError(
            f"truncated: its header claims {header.point_count:,} points and it holds {room:,}."
        )
    if header.are_points_compressed and header.point_count and not _blocks_fit(stream, header, size):
        raise UnusableError("truncated or corrupt: its table of compressed blocks is missing or damaged.")


def _integer(stream: BinaryIO, position: int, width: int) -> int:
    stream.seek(position)
    return int.from_bytes(stream.read(width), "little")


def _evlrs_fit(stream: BinaryIO, header: laspy.LasHeader, size: int) -> bool:
    position = header.start_of_first_evlr
    for _ in range(header.number_of_evlrs):
        if position + EVLR_BYTES > size:
            return False
        position += EVLR_BYTES + _integer(stream, position + EVLR_LENGTH_AT, 8)
    return not header.number_of_evlrs or position <= size


def _blocks_fit(stream: BinaryIO, header: laspy.LasHeader, size: int) -> bool:
    block = int.from_bytes(header.vlrs.get("LasZipVlr")[0].record_data[BLOCK_SIZE_AT:][:4], "little")
    if block != VARIABLE_BLOCKS and block > max(header.point_count, PLAUSIBLE_BLOCK):
        return False
    table = _integer(stream, header.offset_to_point_data, 8)
    if table == TABLE_NAMED_AT_END:
        table = _integer(stream, size - 8, 8)
    return table < size and _integer(stream, table + BLOCK_COUNT_AT, 4) < size
