"""What instruments draw. Nothing real is exactly flat, but scan lines, depth slices and repeated rays are."""

from __future__ import annotations

import math

from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.cells import Octave, Pyramid
from mmc_gpu._atlas.constants import NEAR
from mmc_gpu._atlas.costs import Fit, least_noise
from mmc_gpu._atlas.flats import TINY, dot
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Matrix, Records, Team, blank, items, program, routine

WIDE = 2  # the first octave whose cells, with those near them, span several lines or slices


def find_patterns(backend: Backend, pyramid: Pyramid, fits: Records[Fit]) -> Array:
    """For each cell, how much of the cloud around it is exact and parallel: from 0 to 1."""
    xp, d, octaves = backend.xp, pyramid.points.shape[1], pyramid.octaves
    shares, finer = xp.zeros(pyramid.cells, xp.float32), xp.empty((0, d, d), xp.float32)
    if d == 2:  # where a line has no thinnest of several normals
        return shares
    wide = min(WIDE, len(octaves) - 1)
    for at, octave in enumerate(octaves):
        axes = xp.empty((len(octave.near), d, d), xp.float32)
        backend.run(_compare_axes, octave, fits, finer, axes, shares[: len(shares) * (at >= wide)])
        finer = axes
    for at in range(wide, 0, -1):
        backend.run(_inherit, octaves[at], shares, shares[octaves[at - 1].first :])
    return shares


@program
def _compare_axes(
    team: Team, octave: Octave, fits: Records[Fit], finer: Array, axes: Array, shares: Array
) -> None:
    """`axes` get the mean outer product of the exact fits' axes: a line's direction, or else a normal."""
    for cell in items(team, len(axes)):
        fit = fits[octave.first + cell]
        mean, d = blank(fit.chart.frame), len(fit.variances)
        if len(finer):
            _average(
                mean,
                finer,
                octave.children.members,
                octave.children.offsets[cell],
                octave.children.offsets[cell + 1],
            )
        elif fit.dimension:
            limit = least_noise(fit.grade)
            axis = fit.chart.frame[0 if fit.variances[1] < limit else d - 1]
            exactness = 1 / (1 + (fit.variances[d - 1] / limit) ** 2)
            for a in range(d):
                for b in range(d):
                    mean[a, b] = exactness * axis[a] * axis[b]
        for a in range(d):
            for b in range(d):
                axes[cell, a, b] = mean[a, b]
    for cell in items(team, len(axes) if len(shares) else 0):
        mean, trace, squares = blank(fits[0].chart.frame), 0.0, 0.0
        _average(mean, axes, octave.near[cell], 0, min(NEAR, len(axes)))
        for a in range(len(mean)):
            trace, squares = trace + mean[a, a], squares + dot(mean[a], mean[a])
        shares[octave.first + cell] = min(trace * (squares / (trace**2 + TINY)) ** c.PARALLEL, 1.0)


@routine
def _average(mean: Matrix, matrices: Array, rows: Array, start: int, stop: int) -> None:
    for at in range(start, stop):
        for a in range(len(mean)):
            for b in range(len(mean)):
                mean[a, b] += matrices[rows[at], a, b] * (1 / (stop - start))


@program
def _inherit(team: Team, octave: Octave, shares: Array, finer: Array) -> None:
    for cell in items(team, len(octave.near)):
        for child in range(octave.children.offsets[cell], octave.children.offsets[cell + 1]):
            finer[octave.children.members[child]] = shares[octave.first + cell]


def find_grain(backend: Backend, pyramid: Pyramid, fits: Records[Fit]) -> Array:
    """For each point, the size and the width of the finest thin surface there, which spans any scan lines."""
    xp = backend.xp
    grain = xp.full((len(pyramid.octaves[-1].near), 2), xp.inf, xp.float32)
    for octave in reversed(pyramid.octaves):
        coarser, grain = grain, xp.empty((len(octave.children.members), 2), xp.float32)
        backend.run(_hand_down, octave, fits, coarser, grain)
    return grain


@program
def _hand_down(team: Team, octave: Octave, fits: Records[Fit], coarser: Array, grain: Array) -> None:
    for cell in items(team, len(coarser)):
        fit, size, width = fits[octave.first + cell], coarser[cell, 0], coarser[cell, 1]
        if fit.dimension > 1 and fit.thickness < 1:
            size, width = float(fit.points), math.sqrt(fit.variances[1])
        for child in range(octave.children.offsets[cell], octave.children.offsets[cell + 1]):
            grain[octave.children.members[child], 0], grain[octave.children.members[child], 1] = size, width
