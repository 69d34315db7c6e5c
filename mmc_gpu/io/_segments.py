"""The table of segments as columns, and as CSV."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

import numpy as np

from mmc_gpu.io._crs import System, coordinate_system
from mmc_gpu.io._las import LAS_SUFFIXES, Z
from mmc_gpu.io._las_file import open_las
from mmc_gpu.io._safety import reading, replacing
from mmc_gpu.io._write import axis_names, write_csv


def write_segments(
    path: str | PathLike[str], segments: np.ndarray, *, source: str | PathLike[str] | None = None
) -> None:
    """Write a model's `segments_` as CSV, one row per cluster and one column per component of a vector.

    If `source`, the file that the points were read from, is LAS or LAZ, places get its unit of height.
    """
    columns = flat_columns(in_own_heights(segments, system_of(Path(source) if source else None)))
    with replacing(Path(path)) as stream:
        write_csv(stream, columns)


def flat_columns(segments: np.ndarray) -> dict[str, np.ndarray]:
    columns = {}
    for name in segments.dtype.names or ():
        values = segments[name]
        if values.ndim == 1:
            columns[name] = values
        else:
            columns |= {
                f"{name}_{axis}": part for axis, part in zip(axis_names(values), values.T, strict=True)
            }
    return columns


def system_of(source: Path | None) -> System:
    if source is None or source.suffix.lower() not in LAS_SUFFIXES:
        return System()
    with reading(source), open_las(source) as las:
        return coordinate_system(las)


def in_own_heights(segments: np.ndarray, system: System) -> np.ndarray:
    if system.height_factor == 1 or segments["centroid"].shape[1] != 3:
        return segments
    return with_heights_over(segments, Z, system.height_factor)


def with_heights_over(segments: np.ndarray, column: int, factor: float) -> np.ndarray:
    segments = segments.copy()
    for name in ("centroid", "centre"):
        segments[name][:, column] /= factor
    return segments
