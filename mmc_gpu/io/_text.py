"""Delimited text: CSV, TXT, XYZ and PTS. The first rows settle the layout, and every row must fit it."""

from __future__ import annotations

import csv
import math
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_high, mode

import numpy as np

from mmc_gpu.io._columns import choose_columns, class_column, find_axes, says_degrees
from mmc_gpu.io._safety import UnusableError
from mmc_gpu.io._table import Request, Table

DELIMITERS = ";\t|, "  # in order of preference
SAMPLE_LINES = 200
COMMENTS = ("#", "//")
MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
NUMBER = re.compile(r"\s*[-+]?((\d+([.,]\d+)*\.?|\.\d+)(e[-+]?\d+)?|nan|inf)\s*", re.IGNORECASE)
SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
SWAP_MARKS = str.maketrans(",.", ".,")  # so that a point among decimal commas is an error, not a guess
COORDINATES_FIRST = (".xyz", ".pts")

Row = tuple[int, list[str]]  # line number and cells


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    decimal_comma: bool
    names: list[str] | None
    first_line: int  # of the data
    sample: np.ndarray  # the first rows; NaN where a cell is not a number


def read_text(path: Path, request: Request) -> Table:
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        layout = _find_layout(list(islice(lines, SAMPLE_LINES)))
        columns = request.columns
        if columns is None and layout.names is None and path.suffix.lower() in COORDINATES_FIRST:
            columns = f"1-{min(3, layout.sample.shape[1])}"
        chosen = choose_columns(layout.names, layout.sample, columns)
        extra = [] if request.classes is None else [class_column(layout.names)]
        lines.seek(0)
        rows = _split(lines, layout.delimiter)
        values = _parse(_counted(rows) if path.suffix.lower() == ".pts" else rows, layout, chosen + extra)
    wanted = (
        np.ones(len(values), bool) if request.classes is None else np.isin(values[:, -1], request.classes)
    )
    return Table(values[:, : len(chosen)], wanted, says_degrees(layout.names, chosen))


def _split(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """The rows that hold anything."""
    if delimiter == " ":
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(COMMENTS) and not SPREADSHEET_ERROR.fullmatch(cells[0])


def _count_numbers(cells: list[str]) -> int:
    """A word for a missing number counts as one."""
    values = [cell for cell in cells if NUMBER.fullmatch(cell) or (cell and cell.lower() in MISSING)]
    return 0 if _is_comment(cells) else len(values)


def _numbers_per_row(lines: list[str], delimiter: str) -> int:
    counts = [_count_numbers(cells) for _, cells in _split(lines, delimiter)]
    return median_high([count for count in counts if count] or [0])


def _find_layout(lines: list[str]) -> _Layout:
    delimiter = max(DELIMITERS, key=lambda candidate: _numbers_per_row(lines, candidate))
    typical = _numbers_per_row(lines, delimiter)
    if typical < 2:
        raise UnusableError("found no rows of two or more numbers. Save it as UTF-8, one point to a line.")
    rows = list(_split(lines, delimiter))
    data = [(line, cells) for line, cells in rows if _count_numbers(cells) > typical / 2]
    if _is_numbered_header(data):
        del data[0]
    width = mode(len(cells) for _, cells in reversed(data))
    header_line, names = _find_header([row for row in rows if row[0] < data[0][0]], width)
    numbers = "".join(cell for _, cells in data for cell in cells if NUMBER.fullmatch(cell))
    decimal_comma = "," in numbers and "." not in numbers
    width = len(names) if names else width
    sample = [[_peek(cell) for cell in (cells + [""] * width)[:width]] for _, cells in data]
    # Units, or a count of points, may stand between the header and the data.
    below = (line for line, cells in rows if line > header_line and len(cells) > 1 and _count_numbers(cells))
    return _Layout(delimiter, decimal_comma, names, next(below) if names else data[0][0], np.array(sample))


def _is_numbered_header(data: list[Row]) -> bool:
    """pandas heads unnamed columns 0, 1, 2, which among fractions is not a point."""
    first = [cell for cell in data[0][1] if cell]
    counts_up = first == [str(column) for column in range(len(first))]
    return counts_up and len(data) > 1 and all("." in cell for cell in data[1][1][-len(first) :])


def _find_header(preamble: list[Row], width: int) -> tuple[int, list[str] | None]:
    """The last line before the data that names the axes, or else has a name for each column."""
    for line, cells in reversed(preamble):
        names = cells[1:] if cells[0] in COMMENTS and len(cells) > width else cells
        full = len(names) == width and all(names[1:]) and not _is_comment(cells)
        if full or find_axes(names):
            return line, names
    return 0, None


def _peek(cell: str) -> float:
    """The value of a cell, as far as telling whole numbers from fractions needs it."""
    return (
        float(re.sub(r"[.,](?=.*[.,])", "", cell).replace(",", ".")) if NUMBER.fullmatch(cell) else math.nan
    )


def _counted(rows: Iterator[Row]) -> Iterator[Row]:
    """PTS heads each scan with its number of points."""
    claimed = found = 0
    for line, cells in rows:
        if len(cells) == 1 and cells[0].isdecimal():
            claimed += int(cells[0])
        else:
            found += _count_numbers(cells[:1])
            yield line, cells
    if found < claimed:
        raise UnusableError(f"truncated: it claims {claimed:,} points and holds {found:,}.")


def _parse(rows: Iterator[Row], layout: _Layout, columns: list[int]) -> np.ndarray:
    width = layout.sample.shape[1]
    needed = max([*columns, *np.flatnonzero(np.isfinite(layout.sample).any(axis=0))]) + 1
    values = array("d")
    for line, cells in rows:
        if line < layout.first_line or _is_comment(cells):
            continue
        if len(cells) < needed or any(map(str.strip, cells[width:])):
            raise UnusableError(f"line {line} has {len(cells)} columns where {width} are expected.")
        values.extend([_number(cells[column], line, layout.decimal_comma) for column in columns])
    return np.frombuffer(values).reshape(-1, len(columns))


def _number(cell: str, line: int, decimal_comma: bool) -> float:
    try:
        return float(cell.translate(SWAP_MARKS) if decimal_comma else cell)
    except ValueError:
        if cell.strip().lower() in MISSING:
            return math.nan
        example = "-1234,5" if decimal_comma else "-1234.5"
        raise UnusableError(f"line {line}: {cell[:40]!r} is not a number like {example}.") from None
