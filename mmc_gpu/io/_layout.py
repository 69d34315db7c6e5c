"""What the first lines of a text file say about the rest: its delimiter, its header and where data begins."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from statistics import median_high, mode
from typing import TextIO

import numpy as np

from mmc_gpu.io._columns import find_axes
from mmc_gpu.io._numbers import MISSING, is_number, peek
from mmc_gpu.io._rows import split
from mmc_gpu.io._safety import UnusableError

DELIMITERS = ";\t|,"  # in order of preference; spaces come last
SAMPLE_LINES, SAMPLE_CHARACTERS, FEWEST_LINES = 200, 50_000, 20
COMMENT_MARKS = ("#", "//")
REMARK = re.compile(r"(#+|//)\s")  # a mark with no space after it may begin an id, such as #3

Row = tuple[int, list[str]]  # line number and cells


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str] | None
    first_line: int  # of the data
    cells: list[list[str]]  # of the first rows, all of one length

    @cached_property
    def sample(self) -> np.ndarray:
        return np.array([[peek(cell) for cell in row] for row in self.cells])


def find_layout(stream: TextIO) -> Layout:
    lines = list(islice(stream, FEWEST_LINES)) + stream.readlines(SAMPLE_CHARACTERS)
    text = "".join(lines[:SAMPLE_LINES])
    delimiter, rows = _find_delimiter(text)
    typical = _numbers_per_row(rows)
    if typical < 2:
        raise UnusableError("found no rows of two or more numbers. Save it as UTF-8, one point to a line.")
    data = [(line, cells) for line, cells in rows if _count_numbers(cells) > typical / 2]
    data = [(line, cells) for line, cells in data if cells[0] not in COMMENT_MARKS] or data
    if _is_numbered_header(data):
        del data[0]
    width = mode(len(cells) for _, cells in reversed(data))
    header_line, names = _find_header([row for row in rows if row[0] < data[0][0]], width)
    width = len(names) if names else width
    # Units, or a count of points, may stand between the header and the data.
    below = (line for line, cells in rows if line > header_line and len(cells) > 1 and _count_numbers(cells))
    cells = [(cells + [""] * width)[:width] for _, cells in data]
    return Layout(delimiter, names, next(below) if names else data[0][0], cells)


def _find_delimiter(text: str) -> tuple[str, list[Row]]:
    readings = {each: split(text, each).as_lists() for each in DELIMITERS if each in text}
    counts = {each: _numbers_per_row(rows) for each, rows in readings.items()}
    best = max(counts, key=counts.__getitem__, default=" ")
    # Spaces also stand in names such as "kerb 12", so they compete only where numbers are left unparted.
    if counts.get(best, 0) < 2 or any(_is_glued(cell, best) for _, row in readings[best] for cell in row):
        spaced = split(text, " ").as_lists()
        if _numbers_per_row(spaced) >= counts.get(best, 0):
            return " ", spaced
    return best, readings[best]


def _is_glued(cell: str, delimiter: str) -> bool:
    words = cell.split()
    return len(words) > 1 and all(map(is_number, words)) and (delimiter == "," or not is_number(cell))


def _count_numbers(cells: list[str]) -> int:
    """A word for a missing number counts as one."""
    values = [cell for cell in cells if is_number(cell) or (cell and cell.lower() in MISSING)]
    return 0 if REMARK.match(cells[0]) else len(values)


def _numbers_per_row(rows: list[Row]) -> int:
    return median_high([count for _, cells in rows if (count := _count_numbers(cells))] or [0])


def _is_numbered_header(data: list[Row]) -> bool:
    """pandas heads unnamed columns 0, 1, 2, which among fractions is not a point."""
    first = [cell for cell in data[0][1] if is_number(cell)]
    counts_up = first == [str(column) for column in range(len(first))]
    below = data[1][1] if len(data) > 1 else []
    return counts_up and len(first) > 1 and sum("." in cell or "," in cell for cell in below) >= len(first)


def _find_header(preamble: list[Row], width: int) -> tuple[int, list[str] | None]:
    """The last line before the data that names the axes, or else has a name for each column."""
    # Spaces part a comment mark and units from the names.
    headers = [
        (
            line,
            [c for c in cells if len(cells) <= width or not (c in COMMENT_MARKS or c.startswith(("(", "[")))],
        )
        for line, cells in reversed(preamble)
    ]
    remarks = {line for line, cells in preamble if cells[0].startswith(COMMENT_MARKS)}
    with_axes = (header for header in headers if find_axes(header[1]))
    full = (
        (at, names) for at, names in headers if len(names) == width and all(names[1:]) and at not in remarks
    )
    return next(chain(with_axes, full), (0, None))
