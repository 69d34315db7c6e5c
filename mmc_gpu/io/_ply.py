"""The vertices of a PLY file. Faces and other elements are only stepped over."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mmc_gpu.io._fields import binary_rows, bytes_left, check_count, fields_of, from_fields, text_rows
from mmc_gpu.io._safety import UnusableError
from mmc_gpu.io._table import Request, Table

BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
# The other names, from short and double to uint8 and float32, are NumPy's too.
TYPES = {"char": "i1", "uchar": "u1", "int": "i4", "uint": "u4", "float": "f4"}


@dataclass
class _Element:
    name: str
    count: int
    types: dict[str, np.dtype] = field(default_factory=dict)  # of each scalar, or of a list's length
    items: dict[str, np.dtype] = field(default_factory=dict)  # of each list

    @property
    def record(self) -> np.dtype:
        """A row without the items of its lists."""
        return np.dtype(list(self.types.items()))


def read_ply(path: Path, request: Request) -> Table:
    with path.open("rb") as stream:
        is_text, elements = _header(stream)
        place = next((at for at, each in enumerate(elements) if each.name.lower() == "vertex"), None)
        if place is None:
            raise UnusableError("holds no points.")
        read = _text_vertices if is_text else _binary_vertices
        return from_fields(read(stream, elements[:place], elements[place], elements[place + 1 :]), request)


def _header(stream: BinaryIO) -> tuple[bool, list[_Element]]:
    """Whether the body is text, and the elements that have any rows in it."""
    if stream.readline(16).decode("utf-8-sig").strip().lower() != "ply":
        raise UnusableError("corrupt, or not a PLY file.")
    encoding, elements = "", []

    def dtype(name: str) -> np.dtype:
        return np.dtype(BYTE_ORDERS[encoding] + np.dtype(TYPES.get(name, name)).char)

    for line in stream:
        match line.decode("latin-1").lower().split():
            case ["format", name, *_]:
                encoding = name
            case ["element", name, count]:
                elements.append(_Element(name, int(count)))
            case ["property", "list", length, item, name]:
                elements[-1].types[name], elements[-1].items[name] = dtype(length), dtype(item)
            case ["property", kind, *words]:
                name = " ".join(words)
                while name in elements[-1].types:  # a repeated name still takes its bytes
                    name += " "
                elements[-1].types[name] = dtype(kind)
            case ["end_header"]:
                return encoding == "ascii", [each for each in elements if each.count and each.types]
    raise UnusableError("truncated: its header does not end.")


def _text_vertices(
    stream: BinaryIO, before: list[_Element], vertex: _Element, after: list[_Element]
) -> dict[str, np.ndarray]:
    names = list(vertex.types)
    names = names[: min(map(names.index, vertex.items), default=None)]  # a list shifts what follows it
    text_rows(stream, sum(each.count for each in before), [0])
    rows = text_rows(stream, vertex.count, range(len(names)))
    # Were vertices missing, the first faces would have been read in their place.
    check_count(sum(each.count for each in after), sum(1 for line in stream if line.strip()), "further rows")
    return dict(zip(names, rows.T, strict=True))


def _binary_vertices(
    stream: BinaryIO, before: list[_Element], vertex: _Element, after: list[_Element]
) -> dict[str, np.ndarray]:
    for element in before:
        _binary_element(stream, element)
    fields = fields_of(_binary_element(stream, vertex))
    check_count(sum(each.count * each.record.itemsize for each in after), bytes_left(stream), "further bytes")
    return {name: values for name, values in fields.items() if name not in vertex.items}


def _binary_element(stream: BinaryIO, element: _Element) -> np.ndarray:
    if not element.items:
        return binary_rows(stream, element.record, element.count)
    check_count(element.count, bytes_left(stream) // element.record.itemsize, f"{element.name} rows")
    kept = bytearray()
    for _ in range(element.count):
        for name, dtype in element.types.items():
            kept += (value := stream.read(dtype.itemsize))
            if name in element.items:
                stream.seek(int(np.frombuffer(value, dtype)[0]) * element.items[name].itemsize, 1)
    return np.frombuffer(kept, element.record, element.count)
