"""The Point Cloud Library's PCD: text, binary or compressed, in any version."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mmc_gpu.io._fields import binary_rows, bytes_left, check_count, fields_of, from_fields, text_rows
from mmc_gpu.io._safety import UnusableError
from mmc_gpu.io._table import Request, Table

PADDING = "_"
LZF_RATIO = 100  # LZF cannot shrink anything by more than 88 times


def read_pcd(path: Path, request: Request) -> Table:
    with path.open("rb") as stream:
        header = _header(stream)
        record = _record(header)
        grid = int(header.get("width", ["0"])[0]) * int(header.get("height", ["1"])[0])
        count = int(header["points"][0]) if "points" in header else grid
        if not count:
            raise UnusableError("holds no points.")
        match header["data"]:
            case ["ascii"]:
                fields = _text(stream, record, count)
            case ["binary"]:
                fields = fields_of(binary_rows(stream, record, count))
            case ["binary_compressed"]:
                fields = _compressed(stream, record, count)
            case other:
                raise UnusableError(
                    f"its data is {' '.join(other)!r}, not ascii, binary or binary_compressed."
                )
    return from_fields(_scalars(fields), request)


def _header(stream: BinaryIO) -> dict[str, list[str]]:
    header = {}
    for line in stream:
        key, *values = line.decode("utf-8-sig", "replace").lower().split() or [""]
        header["fields" if key == "columns" else key] = values
        if key == "data":
            return header
    raise UnusableError("truncated, or not a PCD file: its header has no DATA line.")


def _record(header: dict[str, list[str]]) -> np.dtype:
    """Early versions leave out types, sizes and counts, which are then one float32 to a field."""
    names = [f"{name}{at}" if name == PADDING else name for at, name in enumerate(header["fields"])]
    kinds, sizes, counts = (
        header.get(key, [usual] * len(names)) for key, usual in (("type", "f"), ("size", "4"), ("count", "1"))
    )
    described = zip(names, kinds, sizes, counts, strict=True)
    return np.dtype([(name, f"<{kind}{size}", (int(count),)) for name, kind, size, count in described])


def _text(stream: BinaryIO, record: np.dtype, count: int) -> dict[str, np.ndarray]:
    names = record.names or ()
    ends = np.cumsum([record[name].shape[0] for name in names])
    return dict(zip(names, np.hsplit(text_rows(stream, count, range(ends[-1])), ends[:-1]), strict=True))


def _compressed(stream: BinaryIO, record: np.dtype, count: int) -> dict[str, np.ndarray]:
    """One LZF block holds each field for all points in turn."""
    import lzf

    packed, unpacked = struct.unpack("<II", stream.read(8))
    check_count(packed, bytes_left(stream), "bytes")
    names = list(record.names or ())
    if unpacked < count * record.itemsize:  # PCL leaves out the padding
        names = [name for name in names if not name.startswith(PADDING)]
    size = sum(record[name].itemsize for name in names)
    if unpacked != count * size or unpacked > LZF_RATIO * packed:
        raise UnusableError(f"corrupt: its compressed data is not that of {count:,} points.")
    data, start, fields = lzf.decompress(stream.read(packed), unpacked), 0, {}
    for name in names:
        fields[name] = np.frombuffer(data, record[name], count, start)
        start += count * record[name].itemsize
    return fields


def _scalars(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A field of several values, such as a histogram, gives a column for each."""
    return {
        name if values.shape[1] == 1 else f"{name}__{at:04d}": column
        for name, values in fields.items()
        for at, column in enumerate(values.T)
    }
