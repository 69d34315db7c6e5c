"""Delimited text as rows of cells, a block at a time. Arrow splits the lines; `csv` reads awkward quotes."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from io import TextIOWrapper
from itertools import chain, pairwise
from typing import BinaryIO, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmc_gpu.io._numbers import is_number

BLOCK, FIRST_BLOCK = 2**24, 2**16  # bytes
CELL_LINES = 1000  # how far a block is extended to close a quoted cell
HIDDEN = "\x1f"  # stands for a delimiter inside quotes while the lines are split


@dataclass(frozen=True)
class Rows:
    """The lines of a block that hold anything."""

    lines: np.ndarray  # their numbers in the file, from 1
    starts: np.ndarray  # of each row in `cells`
    widths: np.ndarray
    cells: pa.Array  # still with any spaces and quotes around them

    def __getitem__(self, kept: np.ndarray) -> Rows:
        return Rows(self.lines[kept], self.starts[kept], self.widths[kept], self.cells)

    def take(self, columns: list[int]) -> pa.Array:
        """These cells of every row, row by row."""
        return self.cells.take((self.starts[:, None] + columns).ravel())

    def as_lists(self) -> list[tuple[int, list[str]]]:
        return [
            (int(line), [cell.strip().strip('"') for cell in self.cells[start : start + width].to_pylist()])
            for line, start, width in zip(self.lines, self.starts, self.widths, strict=True)
        ]


def blocks(stream: BinaryIO) -> Iterator[tuple[bytes, range]]:
    """Runs of whole lines, with their numbers. The first is short, since a header slows its block."""
    first_line, size = 1, min(BLOCK, FIRST_BLOCK)
    while block := stream.read(size) + stream.readline():
        if b'"' in block and _count(block, '"') % 2:
            block += _until_quote(stream)
        lines = range(first_line, first_line + _count(block, "\n") + (not block.endswith(b"\n")))
        yield block, lines
        first_line, size = lines.stop, BLOCK


def decoded(stream: BinaryIO) -> TextIO:
    return TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")


def split(text: str, delimiter: str, first_line: int = 1) -> Rows:
    """A space as `delimiter` stands for any run of spaces and tabs."""
    lines = pc.split_pattern(pa.array([text]), "\n").values
    if delimiter == " ":
        lines = pc.ascii_trim_whitespace(lines)
    plain = _unquoted(lines, delimiter) if '"' in text else lines
    rows = pc.ascii_split_whitespace(plain) if delimiter == " " else pc.split_pattern(plain, delimiter)
    cells = rows.values if plain is lines else pc.replace_substring(rows.values, HIDDEN, delimiter)
    offsets = rows.offsets.to_numpy()
    filled = pc.binary_length(pc.ascii_ltrim(plain, f'{delimiter} \t"\x1a')).to_numpy() > 0
    return Rows(first_line + np.arange(len(rows)), offsets[:-1], np.diff(offsets), cells)[filled]


def _count(block: bytes, character: str) -> int:
    """In pieces that stay in the cache, this is several times as fast as `bytes.count`."""
    pieces = np.array_split(np.frombuffer(block, np.uint8), 1 + len(block) // 2**18)
    return sum(int(np.count_nonzero(piece == ord(character))) for piece in pieces)


def _until_quote(stream: BinaryIO) -> bytes:
    lines = []
    for _ in range(CELL_LINES):
        lines.append(stream.readline())
        if lines[-1].count(b'"') % 2:
            break
    return b"".join(lines)


def _unquoted(lines: pa.Array, delimiter: str) -> pa.Array:
    """The lines, with no delimiter or line break left inside a quoted cell."""
    mark = r"\s" if delimiter == " " else re.escape(delimiter)
    left_open = pc.match_substring_regex(lines, rf'(^|{mark}) *"([^"{mark}]|"")*({mark}|$)')
    if not left_open.true_count:
        return lines
    texts = lines.to_pylist()
    if delimiter == " ":
        texts = [" ".join(text.split()) for text in texts]
    for first in pc.indices_nonzero(left_open).to_pylist():
        cells, count = _record(texts, first, delimiter)
        texts[first] = delimiter.join([cell.replace(delimiter, HIDDEN) or '""' for cell in cells])
        texts[first + 1 : first + count] = [""] * (count - 1)
    return pa.array(texts)


def _record(texts: list[str], first: int, delimiter: str) -> tuple[list[str], int]:
    """The cells of the row that begins at line `first`, and how many lines it takes.

    A quote that never closes, or closes only after swallowing another row, is just a character.
    """
    rest = chain(map(texts.__getitem__, range(first, len(texts))), [""])
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error:  # a cell of over 128 kB
        return texts[first].split(delimiter), 1
    if first + reader.line_num > len(texts):
        return texts[first].split(delimiter), 1
    if reader.line_num > 1:
        spanned = (text.split(delimiter) for text in texts[first : first + reader.line_num])
        are_rows = (len(row) >= len(cells) and sum(map(is_number, row)) > 1 for row in spanned)
        if any(one and other for one, other in pairwise(are_rows)):
            return texts[first].split(delimiter), 1
    return cells, reader.line_num
