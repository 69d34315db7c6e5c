"""What each fit costs in one vote, given what the last one found."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.cells import Octave, Pyramid
from mmc_gpu._atlas.constants import SUPPORT
from mmc_gpu._atlas.costs import Fit, cost_of, floor_of, least_noise
from mmc_gpu._atlas.flats import TINY
from mmc_gpu._atlas.parts import Parts
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Records, Team, items, program, routine


class Ballot(NamedTuple):
    """Each cell's fit to all the points around it, and then the fits that are confined to one segment."""

    fits: Records[Fit]
    prices: Array  # exp(cost / RESIDUAL), so that a point's own terms are factors, and need no logarithm
    patterns: Array  # by cell
    tolerance: float


class Findings(NamedTuple):
    noises: Array  # (n, 2) whether each point's noise is known, and the log of that
    sizes: Array  # of the segments
    is_first: bool  # vote, which is to learn the noise: size counts for nothing, and being a curve for half


def set_prices(
    backend: Backend, pyramid: Pyramid, levels: list[Parts], ballot: Ballot, found: Findings
) -> None:
    for octave, parts in zip(pyramid.octaves, levels[1:], strict=True):
        noises = backend.xp.empty((len(octave.near), 2), found.noises.dtype)
        backend.run(_price, octave, parts, found, noises, ballot)
        found = found._replace(noises=noises)


@program
def _price(team: Team, octave: Octave, parts: Parts, found: Findings, noises: Array, ballot: Ballot) -> None:
    """`noises` get each cell's sums of those that were found in the finer octave."""
    for cell in items(team, len(noises)):
        start, stop = octave.children.offsets[cell], octave.children.offsets[cell + 1]
        noises[cell, 0], noises[cell, 1] = _add_up(found.noises, octave.children.members, start, stop)
        known, logs = _add_up(found.noises, octave.supports[cell], 0, SUPPORT)
        usual, whole = logs / known if known > 0 else math.inf, octave.first + cell
        part, size = cell, c.SMALLEST  # what a fit to no one segment counts as having
        while part >= 0:
            own = found.sizes[parts.labels[part]] if parts.labels[part] >= 0 else c.SMALLEST
            if parts.fits[part] == whole:
                size = max(size, own)
            else:
                _price_fit(ballot, parts.fits[part], ballot.patterns[whole], usual, own, found.is_first)
            part = parts.following[part]
        _price_fit(ballot, whole, ballot.patterns[whole], usual, size, found.is_first)


@routine
def _add_up(pairs: Array, rows: Array, start: int, stop: int) -> tuple[float, float]:
    first, second = 0.0, 0.0
    for at in range(start, stop):
        if rows[at] >= 0:
            first, second = first + pairs[rows[at], 0], second + pairs[rows[at], 1]
    return first, second


@routine
def _price_fit(ballot: Ballot, row: int, pattern: float, usual: float, size: int, is_first: bool) -> None:
    """A fit much rougher than its own points have found is mere relief, such as a sheet through a wood.

    But a surface is excused if its points are a scan pattern, which tells nothing of the noise.
    A fit that is smoother than they have found is so by chance, or by its choice of points.
    """
    fit, ballot.prices[row] = ballot.fits[row], math.inf
    if not fit.dimension:
        return
    grade, excuse = fit.grade, pattern if fit.dimension > 1 else 0.0
    waived = ballot.tolerance + pattern * (c.PATTERN_FLOOR * grade.spacing) ** 2
    floor = max(floor_of(grade, waived), math.exp(usual) - grade.misfit if usual < math.inf else 0.0)
    rougher = (1 - excuse) * max(math.log(grade.noise + TINY) - usual, 0.0) / 2
    relief, boldness = c.STEEP * max(rougher - c.ROUGHER, 0.0), c.PATTERN_SIZE * excuse - c.SIZE * is_first
    cost = cost_of(grade, floor) + relief - c.PRIOR * math.log(size)
    if fit.dimension == 1:
        cost += c.CURVE * (pattern + 0.5 * is_first)
    if boldness != 0:
        cost -= boldness * math.log(grade.extent / (grade.spacing + TINY))
    ballot.prices[row] = math.exp(cost / c.RESIDUAL)
    fit.log_noise = math.log(grade.noise + waived + (c.FINE * grade.spacing) ** 2 + TINY)
    doubt = (1 + c.LUCK / math.sqrt(fit.points)) * (math.exp(relief) if relief > 0 else 1.0)
    fit.thickness = doubt * math.sqrt(grade.noise + least_noise(grade)) / (c.THIN * grade.extent)
    believed = grade.noise * math.exp(-2 * rougher) if rougher > 0 else grade.noise
    fit.scatter, fit.leeway, fit.reach = believed + least_noise(grade) + ballot.tolerance, 1.0, c.BEYOND
