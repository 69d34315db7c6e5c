"""What instruments draw. Nothing real is exactly flat, but scan lines, depth slices and repeated rays are."""

from __future__ import annotations

import math

from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.cells import Octave, Pyramid
from mmc_gpu._atlas.constants import NEAR
from mmc_gpu._atlas.fits import TINY, Fit
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Records, Team, blank, items, program


def find_patterns(backend: Backend, pyramid: Pyramid, fits: Records[Fit]) -> Array:
    """For each cell, how much of the cloud around it is exact and parallel: from 0 to 1."""
    xp, d = backend.xp, pyramid.points.shape[1]
    shares, finer = xp.zeros(pyramid.cells, xp.float32), xp.empty((0, d, d), xp.float32)
    for octave in pyramid.octaves if d > 2 else ():
        axes = xp.empty((len(octave.near), d, d), xp.float32)
        backend.run(_compare_axes, octave, fits, finer, axes, shares)
        finer = axes
    for at in range(min(int(c.INHERIT), len(pyramid.octaves) - 1), 0, -1):
        backend.run(_inherit, pyramid.octaves[at], shares, shares[pyramid.octaves[at - 1].first :])
    return shares


@program
def _compare_axes(
    team: Team, octave: Octave, fits: Records[Fit], finer: Array, axes: Array, shares: Array
) -> None:
    """`axes` get the mean outer product of the exact fits' axes: a line's direction, or else a normal."""
    for cell in items(team, len(axes)):
        fit, start, stop = fits[octave.first + cell], octave.children.offsets[cell], octave.children.offsets[cell + 1]
        mean, d = blank(fit.chart.frame), len(fit.variances)
        if len(finer):
            for child in range(start, stop):
                for a in range(d):
                    for b in range(d):
                        mean[a, b] += finer[octave.children.members[child], a, b] * (1 / (stop - start))
        elif fit.dimension:
            limit = (c.EXACT * fit.spacing) ** 2 + TINY
            axis = fit.chart.frame[0 if fit.variances[1] < limit else d - 1]
            if fit.dimension == 1:
                limit += c.LINED * fit.variances[d - 2]
            for a in range(d):
                for b in range(d):
                    mean[a, b] = axis[a] * axis[b] * (1 / (1 + (fit.variances[d - 1] / limit) ** 2))
        for a in range(d):
            for b in range(d):
                axes[cell, a, b] = mean[a, b]
    for cell in items(team, len(axes)):
        mean, count, trace, squares = blank(fits[0].chart.frame), 0, 0.0, 0.0
        d = len(mean)
        for rank in range(min(NEAR, len(axes))):
            count += 1
            for a in range(d):
                for b in range(d):
                    mean[a, b] += axes[max(octave.near[cell, rank], 0), a, b]
        for a in range(d):
            trace += mean[a, a]
            for b in range(d):
                squares += mean[a, b] ** 2
        if trace > 0.01:
            shares[octave.first + cell] = trace / count * (squares / trace**2) ** c.PARALLEL


def find_grain(backend: Backend, pyramid: Pyramid, fits: Records[Fit]) -> Array:
    """For each point, the size and the extent of the finest thin surface there: it spans any scan lines."""
    xp = backend.xp
    grain = xp.full((len(pyramid.octaves[-1].near), 2), xp.inf, xp.float32)
    for octave in reversed(pyramid.octaves):
        coarser, grain = grain, xp.empty((len(octave.children.members), 2), xp.float32)
        backend.run(_hand_down, octave, fits, coarser, grain)
    return grain


@program
def _hand_down(team: Team, octave: Octave, fits: Records[Fit], coarser: Array, grain: Array) -> None:
    for cell in items(team, len(coarser)):
        fit, size, extent = fits[octave.first + cell], coarser[cell, 0], coarser[cell, 1]
        if fit.dimension > 1 and fit.thickness < 1:
            size, extent = float(fit.points), math.sqrt(fit.variances[1])
        for child in range(octave.children.offsets[cell], octave.children.offsets[cell + 1]):
            grain[octave.children.members[child], 0], grain[octave.children.members[child], 1] = size, extent


@program
def _inherit(team: Team, octave: Octave, shares: Array, finer: Array) -> None:
    for cell in items(team, len(octave.near)):
        for child in range(octave.children.offsets[cell], octave.children.offsets[cell + 1]):
            finer[octave.children.members[child]] = shares[octave.first + cell]
