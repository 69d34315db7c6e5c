"""What instruments draw. Nothing real is exactly flat, but scan lines, depth slices and repeated rays are."""

from __future__ import annotations

import math

from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.cells import Octave, Pyramid
from mmc_gpu._atlas.constants import NEAR
from mmc_gpu._atlas.costs import Fit, least_noise
from mmc_gpu._atlas.flats import TINY, dot
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Matrix, Record, Records, Team, blank, clear, items, program, routine

WIDE = 2  # the first octave whose cells, with those near them, span several lines or slices


class Exact(Record):
    """Means over the finest fits in a cell, of those that are exact."""

    lines: float
    normals: Matrix  # the outer products of the others' thinnest axes


def find_patterns(backend: Backend, pyramid: Pyramid, fits: Records[Fit]) -> Array:
    """For each cell, the share of the cloud around it that is exact lines, or exact and parallel flats."""
    xp, d, octaves = backend.xp, pyramid.points.shape[1], pyramid.octaves
    shares, finer = xp.zeros(pyramid.cells, xp.float32), Records.empty(xp, Exact, 0, d)
    if d == 2:  # where a line has no thinnest of several normals
        return shares
    wide = min(WIDE, len(octaves) - 1)
    for at, octave in enumerate(octaves):
        axes = Records.empty(xp, Exact, len(octave.near), d)
        backend.run(_compare_axes, octave, fits, finer, axes, shares[: len(shares) * (at >= wide)])
        finer = axes
    for at in range(wide, 0, -1):
        backend.run(_inherit, octaves[at], shares, shares[octaves[at - 1].first :])
    return shares


@program
def _compare_axes(
    team: Team, octave: Octave, fits: Records[Fit], finer: Records[Exact], axes: Records[Exact], shares: Array
) -> None:
    for cell in items(team, len(axes)):
        fit, own, offsets = fits[octave.first + cell], axes[cell], octave.children.offsets
        d = len(fit.variances)
        clear(own)
        if len(finer):
            _average(own, finer, octave.children.members, offsets[cell], offsets[cell + 1])
        elif fit.dimension > 0 and fit.variances[1] < least_noise(fit.grade):
            own.lines = 1.0
        elif fit.dimension > 0:
            exactness = 1 / (1 + (fit.variances[d - 1] / least_noise(fit.grade)) ** 2)
            for a in range(d):
                for b in range(d):
                    own.normals[a, b] = exactness * fit.chart.frame[d - 1, a] * fit.chart.frame[d - 1, b]
    for cell in items(team, len(axes) if len(shares) else 0):
        mean, flats, squares = blank(axes[0]), 0.0, 0.0
        _average(mean, axes, octave.near[cell], 0, min(NEAR, len(axes)))
        for a in range(len(mean.normals)):
            flats, squares = flats + mean.normals[a, a], squares + dot(mean.normals[a], mean.normals[a])
        shares[octave.first + cell] = mean.lines + flats * (squares / (flats**2 + TINY)) ** c.PARALLEL


@routine
def _average(mean: Exact, table: Records[Exact], rows: Array, start: int, stop: int) -> None:
    for at in range(start, stop):
        mean.lines += table[rows[at]].lines / (stop - start)
        for a in range(len(mean.normals)):
            for b in range(len(mean.normals)):
                mean.normals[a, b] += table[rows[at]].normals[a, b] * (1 / (stop - start))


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
