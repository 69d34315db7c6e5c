"""From named fields to a table, and the two kinds of body that follow a PLY, PCD or PTX header."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import BinaryIO

import numpy as np

from mmc_gpu.io._columns import choose_columns, class_column, says_degrees
from mmc_gpu.io._safety import UnusableError
from mmc_gpu.io._table import Request, Table

SAMPLE_ROWS = 1000


def from_fields(fields: Mapping[str, np.ndarray], request: Request) -> Table:
    names, values = list(fields), list(fields.values())
    if not values or not len(values[0]):
        raise UnusableError("holds no points.")
    sample = np.full((min(len(values[0]), SAMPLE_ROWS), len(values)), np.nan)
    for column, field in enumerate(values):
        if field.ndim == 1 and field.dtype.kind in "biuf":
            with np.errstate(invalid="ignore"):  # colours packed into floats can be signalling NaNs
                sample[:, column] = np.nan_to_num(field[:SAMPLE_ROWS], nan=np.inf)
    chosen = choose_columns(names, sample, request.columns)
    points = np.stack([values[column] for column in chosen], axis=1, dtype=np.float64)
    wanted = np.ones(len(points), bool)
    if request.classes is not None:
        wanted = np.isin(values[class_column(names)], request.classes)
    return Table(points, wanted, says_degrees(names, chosen))


def fields_of(records: np.ndarray) -> dict[str, np.ndarray]:
    return {name: records[name] for name in records.dtype.names or ()}


def check_count(claimed: int, held: int, what: str = "points") -> None:
    if held < claimed:
        raise UnusableError(f"truncated: its header claims {claimed:,} {what} and it holds {held:,}.")


def bytes_left(stream: BinaryIO) -> int:
    return os.fstat(stream.fileno()).st_size - stream.tell()


def binary_rows(stream: BinaryIO, record: np.dtype, count: int) -> np.ndarray:
    check_count(count, bytes_left(stream) // record.itemsize)
    return np.frombuffer(stream.read(count * record.itemsize), record)


def text_rows(lines: Iterable[bytes], count: int, columns: Sequence[int] | None = None) -> np.ndarray:
    """The next `count` rows, in float64 whatever type the header declares, so that every digit counts."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of no rows, counted below
        rows = np.loadtxt(islice(filter(bytes.strip, lines), count), usecols=columns, ndmin=2)
    check_count(count, len(rows))
    return rows
