"""Reading LAS, LAZ and COPC, chunk by chunk."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmc_gpu.io._columns import choose_columns
from mmc_gpu.io._crs import coordinate_system
from mmc_gpu.io._las_extra import ExtraBytes
from mmc_gpu.io._las_file import LasFile, open_las
from mmc_gpu.io._safety import UnusableError
from mmc_gpu.io._table import Heights, Request, Table

LAS_SUFFIXES = (".las", ".laz")
CHUNK = 1_000_000  # points; twenty LAZ blocks, which decode in parallel
NOISE_CLASSES = (7, 18)  # low and high, in the LAS specification
Z = 2


def read_las(path: Path, request: Request) -> Table:
    with open_las(path) as las:
        chunks = list(las_tables(las, request, CHUNK))
    if not chunks:
        raise UnusableError("holds no points.")
    points, wanted = (np.concatenate([getattr(c, name) for c in chunks]) for name in ("points", "wanted"))
    return replace(chunks[0], points=points, wanted=wanted)


def las_tables(las: LasFile, request: Request, step: int, convert: bool = True) -> Iterator[Table]:
    """Runs of `step` points. With `convert`, heights are in the unit of x and y."""
    import laspy

    header, system = las.header, coordinate_system(las)
    point_format = (
        ExtraBytes.of(las).point_format(header.point_format.id) if request.columns else header.point_format
    )
    names = ["x", "y", "z", *list(point_format.dimension_names)[3:]]
    chosen = (
        choose_columns(names, np.empty((0, len(names))), request.columns) if request.columns else [0, 1, Z]
    )
    heights = None
    if convert and system.height_factor != 1 and Z in chosen:
        heights = Heights(chosen.index(Z), system.height_factor, system.conversion)
    read = las.point_reader(geometry_only=not request.columns)
    for start in range(0, header.point_count, step):
        run = read(min(step, header.point_count - start)).ravel().view(point_format.dtype())
        records = laspy.ScaleAwarePointRecord(run, point_format, header.scales, header.offsets)
        points = np.column_stack([np.asarray(records[names[column]], np.float64) for column in chosen])
        if heights:
            points[:, heights.column] *= heights.factor
        wanted = np.asarray(records.withheld) == 0  # the specification counts withheld points as deleted
        if request.classes is None:
            wanted &= ~np.isin(records.classification, NOISE_CLASSES)
        else:
            wanted &= np.isin(records.classification, request.classes)
        yield Table(points, wanted, in_degrees=system.in_degrees, heights=heights)


def with_own_heights(points: np.ndarray, source: Path) -> np.ndarray:
    """`points` with the heights that `read_las` converted put back exactly. Any others stay as they are."""
    with open_las(source) as las:
        factor = coordinate_system(las).height_factor
        if factor == 1 or not las.header.point_count:
            return points
        runs = las_tables(las, Request(), CHUNK, convert=False)
        own = np.unique(np.concatenate([np.unique(run.points[:, Z]) for run in runs]))
    points, converted = points.copy(), own * factor
    for column in points.T:
        present = ~np.isnan(column)
        places = np.searchsorted(converted, column[present]).clip(max=len(own) - 1)
        if np.array_equal(converted[places], column[present]):
            column[present] = own[places]
    return points
