"""The table of segments as columns, and as CSV."""

from __future__ import annotations

import csv
from io import TextIOWrapper
from os import PathLike
from pathlib import Path

import numpy as np

from mmc_gpu.io._crs import System
from mmc_gpu.io._safety import replacing
from mmc_gpu.io._source import system_of
from mmc_gpu.io._table import Z
from mmc_gpu.io._write import axis_names

UNIT = "unit"


def write_segments(
    path: str | PathLike[str], segments: np.ndarray, *, source: str | PathLike[str] | None = None
) -> None:
    """Write a model's `segments_` or `object_table_` as CSV, with a column for each component of a vector.

    If `source`, the file that the points were read from, states a coordinate system, places get its unit of
    height, and the column `unit` names that of the lengths.
    """
    write_table(Path(path), segments, system_of(source))


def write_table(path: Path, segments: np.ndarray, system: System) -> None:
    columns = flat_columns(segments, system)
    with replacing(path) as stream:
        text = TextIOWrapper(stream, encoding="utf-8", newline="")
        rows = zip(*(values.tolist() for values in columns.values()), strict=True)
        csv.writer(text, lineterminator="\n").writerows([columns, *rows])
        text.detach()


def flat_columns(segments: np.ndarray, system: System) -> dict[str, np.ndarray]:
    if system.height_factor != 1 and segments["centroid"].shape[1] == 3:
        segments = with_heights_over(segments, Z, system.height_factor)
    columns = {}
    for name in segments.dtype.names or ():
        values = segments[name]
        if values.ndim == 1:
            columns[name] = values
        else:
            columns |= {
                f"{name}_{axis}": part for axis, part in zip(axis_names(values), values.T, strict=True)
            }
    return columns | {UNIT: np.full(len(segments), system.length_unit)}


def with_heights_over(segments: np.ndarray, column: int, factor: float) -> np.ndarray:
    segments = segments.copy()
    for name in ("centroid", "centre"):
        segments[name][:, column] /= factor
    return segments
