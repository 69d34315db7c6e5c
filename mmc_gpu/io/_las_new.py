"""A new LAS or LAZ file, whose coordinates are 32-bit counts of one step per axis."""

from __future__ import annotations

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mmc_gpu.io._las import CHUNK
from mmc_gpu.io._las_file import LasFile
from mmc_gpu.io._las_output import Additions, Copy, Results
from mmc_gpu.io._safety import FileError

STEPS = 2e9  # the most steps along an axis; int32 has room for 2.1e9
NO_DATA = 1e29  # from here up lie 1e30, the limits of float32 and float64, and no measurement
# The coarsest step, as a share of the cloud's spread, that a few strays may force, and that anything may.
STEP_FOR_STRAYS, STEP_AT_WORST = 1e-5, 1e-4
FEW_VALUES = 10  # more distinct values than this are part of the cloud, however far


@dataclass(frozen=True)
class Grid:
    offsets: np.ndarray  # (3,)
    scales: np.ndarray  # (3,)
    held: np.ndarray  # (n, 3) bool; false for a coordinate that is missing or out of reach

    @classmethod
    def around(cls, points: np.ndarray, path: Path) -> Grid:
        points = _in_space(points)
        held = np.abs(points) < NO_DATA
        if not held.any(axis=0).all():
            raise FileError(f"{path}: no point has all its coordinates, so there is nothing to write.")
        # Among distinct values a no-data mark counts once, however many points carry it.
        distinct = [np.unique(axis[present]) for axis, present in zip(points.T, held.T, strict=True)]
        varied = [values for values in distinct if len(values) > FEW_VALUES]  # a flat axis is mostly marks
        spread = max(map(_spread, varied or distinct))
        if spread:
            reach = STEPS / 2 * 10 ** np.floor(np.log10(spread * STEP_FOR_STRAYS))
            for axis, values in enumerate(distinct):
                distinct[axis] = _without_strays(values, points[held[:, axis], axis], reach)
        low, high = np.array([values[[0, -1]] for values in distinct]).T
        scales = 10 ** np.ceil(np.log10(np.maximum(high - low, spread or (high - low).max() or 1) / STEPS))
        if scales.max() > spread * STEP_AT_WORST > 0:
            raise FileError(
                f"{path}: cannot hold points {(high - low).max():.3g} apart without rounding them to "
                f"{scales.max():g}. Write .ply or .csv."
            )
        return cls(low, scales, (points >= low) & (points <= high))


def create_las(
    path: Path,
    stream: BinaryIO,
    points: np.ndarray,
    results: Results,
    additions: Additions,
    *,
    compress: bool,
) -> None:
    """LAS has no NaN, so a coordinate that is not held becomes the lowest, and its point is withheld."""
    import laspy

    grid, points, plain = Grid.around(points, path), _in_space(points), BytesIO()
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.offsets, header.scales, header.global_encoding.wkt = grid.offsets, grid.scales, True
    with laspy.LasWriter(plain, header, closefd=False) as writer:
        for start in range(0, len(points), CHUNK):
            held, run = grid.held[start:][:CHUNK], points[start:][:CHUNK]
            records = laspy.PackedPointRecord.zeros(len(run), header.point_format)
            steps = (np.where(held, run, grid.offsets) - grid.offsets) / grid.scales
            records.X, records.Y, records.Z = np.round(steps).T
            records.withheld = ~held.all(axis=1)
            records.return_number = records.number_of_returns = np.ones(len(run), np.uint8)
            writer.write_points(records)
    Copy(LasFile(plain), path, additions, compress, keep_index=False).write(stream, results)


def _in_space(points: np.ndarray) -> np.ndarray:
    return points if points.shape[1] == 3 else np.pad(points, ((0, 0), (0, 3 - points.shape[1])))


def _spread(distinct: np.ndarray) -> float:
    """The width of the middle half; 0 if there are too few values to tell."""
    quarter = (len(distinct) + 3) // 4
    return float(np.ptp(distinct[quarter:-quarter])) if len(distinct) > 2 else 0.0


def _without_strays(distinct: np.ndarray, values: np.ndarray, reach: float) -> np.ndarray:
    middle = np.quantile(distinct if len(distinct) > FEW_VALUES else values, 0.5, method="nearest")
    near = np.abs(distinct - middle) <= reach
    return distinct[near] if (~near).sum() <= FEW_VALUES else distinct
