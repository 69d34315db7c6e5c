"""What a writer takes from the file that the points came from: its coordinate system, and its own heights."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

import numpy as np

from mmc_gpu.io._crs import System
from mmc_gpu.io._las import LAS_SUFFIXES, las_heights, las_system
from mmc_gpu.io._read import is_parquet
from mmc_gpu.io._safety import reading


def system_of(source: str | PathLike[str] | None) -> System:
    path = Path(source or "")
    with reading(path):
        if is_parquet(path):
            from mmc_gpu.io._parquet import parquet_system

            return parquet_system(path)
        return las_system(path) if path.suffix.lower() in LAS_SUFFIXES else System()


def with_own_heights(points: np.ndarray, source: Path) -> np.ndarray:
    """`points` with the heights that were converted on reading put back exactly. Any others stay."""
    factor = system_of(source).height_factor
    if factor == 1 or not len(own := _heights(source)):
        return points
    points, converted = points.copy(), own * factor
    for column in points.T:
        present = ~np.isnan(column)
        places = np.searchsorted(converted, column[present]).clip(max=len(own) - 1)
        if np.array_equal(converted[places], column[present]):
            column[present] = own[places]
    return points


def _heights(source: Path) -> np.ndarray:
    with reading(source):
        if source.suffix.lower() in LAS_SUFFIXES:
            return np.unique(las_heights(source))
        from mmc_gpu.io._parquet import parquet_heights

        return np.unique(parquet_heights(source))
