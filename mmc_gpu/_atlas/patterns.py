"""What instruments draw. Nothing real is exactly flat, but scan lines, depth slices and repeated rays are."""

from __future__ import annotations

import math
from typing import Annotated, Any

import numpy as np

from mmc_gpu._arrays.vectors import TINY, dot
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.constants import NEAR
from mmc_gpu._atlas.costs import Fit, least_noise
from mmc_gpu._atlas.pyramid import Pyramid, octave_count, owner_of, span_of
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Record, Records, Single, Team, blank, items, program, routine

WIDE = 2  # the first octave whose cells, with those near them, span several lines or slices
FAINT = 1e-6  # a share below this changes no price, and would only cost logarithms


class Exact(Record):
    """Means over the finest fits in a cell, of those that are exact."""

    lines: Single
    normals: Annotated[Any, np.float32, lambda d: (d, d)]  # the outer products of the others' thinnest axes


def find_patterns(backend: Backend, pyramid: Pyramid, fits: Records[Fit]) -> Array:
    """For each cell, the share of the cloud around it that is exact lines, or exact and parallel flats."""
    xp, d = backend.xp, pyramid.points.shape[1]
    shares = xp.zeros(pyramid.cells, xp.float32)
    if d > 2:  # or a line has no thinnest of several normals
        backend.run(_compare_axes, pyramid, fits, Records.empty(xp, Exact, pyramid.cells, d), shares)
    return shares


@program
def _compare_axes(
    team: Team, pyramid: Pyramid, fits: Records[Fit], axes: Records[Exact], shares: Array
) -> None:
    children, wide = pyramid.children, min(WIDE, octave_count(pyramid) - 1)
    for octave in range(1, octave_count(pyramid)):
        first, count = span_of(pyramid, octave)
        for item in items(team, count):
            cell, own = first + item, blank(axes[0])
            start, stop = children.offsets[cell], children.offsets[cell + 1]
            for child in range(start, stop):
                _add(own, pyramid, fits, axes, children.members[child], 1 / (stop - start))
            axes[cell] = own
    finer, _ = span_of(pyramid, wide)
    for item in items(team, len(shares) - finer):
        mean, flats, squares, near, listed = blank(axes[0]), 0.0, 0.0, pyramid.near[finer + item], 0
        for rank in range(NEAR):
            listed += near[rank] >= 0
        for rank in range(listed):
            _add(mean, pyramid, fits, axes, near[rank], 1 / listed)
        for a in range(len(mean.normals)):
            flats, squares = flats + mean.normals[a, a], squares + dot(mean.normals[a], mean.normals[a])
        share = mean.lines + flats * (squares / (flats**2 + TINY)) ** c.PARALLEL
        shares[finer + item] = share if share > FAINT else 0.0
    for cell in items(team, finer):
        owner = cell
        while owner < finer:
            owner = owner_of(pyramid, owner)
        shares[cell] = shares[owner]


@routine
def _describe(own: Exact, fit: Fit) -> None:
    d = len(fit.variances)
    if fit.variances[1] < least_noise(fit.grade):
        own.lines = 1.0
    else:
        exactness = 1 / (1 + (fit.variances[d - 1] / least_noise(fit.grade)) ** 2)
        for a in range(d):
            for b in range(d):
                own.normals[a, b] = exactness * fit.chart.frame[d - 1, a] * fit.chart.frame[d - 1, b]


@routine
def _add(
    mean: Exact, pyramid: Pyramid, fits: Records[Fit], axes: Records[Exact], cell: int, share: float
) -> None:
    """The finest cells are not kept in `axes`."""
    own = blank(mean)
    if cell < pyramid.firsts[1] and fits[cell].dimension > 0:
        _describe(own, fits[cell])
    given = own if cell < pyramid.firsts[1] else axes[cell]
    mean.lines += share * given.lines
    for a in range(len(mean.normals)):
        for b in range(len(mean.normals)):
            mean.normals[a, b] += share * given.normals[a, b]


def find_grain(backend: Backend, pyramid: Pyramid, fits: Records[Fit]) -> Array:
    """For each point, the size and the width of the finest thin surface there, which spans any scan lines."""
    grain = backend.xp.empty((len(pyramid.points), 2), "float32")
    backend.run(_look_up, pyramid, fits, grain)
    return grain


@program
def _look_up(team: Team, pyramid: Pyramid, fits: Records[Fit], grain: Array) -> None:
    for point in items(team, len(grain)):
        cell = pyramid.owners[point]
        while cell >= 0 and not (fits[cell].dimension > 1 and fits[cell].thickness < 1):
            cell = owner_of(pyramid, cell)
        grain[point, 0] = float(fits[cell].grade.points) if cell >= 0 else math.inf
        grain[point, 1] = math.sqrt(fits[cell].variances[1]) if cell >= 0 else math.inf
