"""What each fit costs in one vote, given what the last one found."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.vectors import TINY
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.constants import SUPPORT
from mmc_gpu._atlas.costs import Fit, cost_of, floor_of, hold_to, least_noise
from mmc_gpu._atlas.parts import Parts
from mmc_gpu._atlas.pyramid import Pyramid, octave_count, span_of
from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import Records, Team, items, program, routine

MOST_NOISE, LOG_SMALLEST = math.exp(2 * c.ROUGHER), math.log(c.SMALLEST)  # to spare logarithms


class Ballot(NamedTuple):
    """Each cell's fit to all the points around it, and then the fits that are confined to one segment."""

    fits: Records[Fit]
    prices: Array  # exp(cost / RESIDUAL), so that a point's own terms are factors, and need no logarithm
    patterns: Array  # by cell
    tolerance: float


class Findings(NamedTuple):
    noises: Array  # the log of each point's, or infinity if it has found none
    sums: Array  # (cells, 2) how many of a cell's points have found one, and the sum of those logs
    sizes: Array  # of the segments
    is_first: bool  # vote, which is to learn the noise: size counts for nothing, and being a curve for half


@program
def set_prices(team: Team, pyramid: Pyramid, parts: Parts, found: Findings, ballot: Ballot) -> None:
    """The cells' noises are added up here."""
    children = pyramid.children
    for octave in range(0 if found.is_first else octave_count(pyramid) - 1):
        first, count = span_of(pyramid, octave)
        for item in items(team, count):
            start, stop = children.offsets[first + item], children.offsets[first + item + 1]
            known, logs = _add_up(found, octave > 0, children.members, start, stop)
            found.sums[first + item, 0], found.sums[first + item, 1] = known, logs
    for cell in items(team, len(pyramid.near)):
        is_coarse, slots = cell >= pyramid.firsts[1], 0 if found.is_first else SUPPORT
        known, logs = _add_up(found, is_coarse, pyramid.supports[cell], 0, slots)
        usual, pattern = math.exp(logs / known) if known > 0 else math.inf, ballot.patterns[cell]
        part, size = cell, c.SMALLEST  # what a fit to no one segment counts as having
        while part >= 0:
            own = found.sizes[parts.labels[part]] if parts.labels[part] >= 0 else c.SMALLEST
            if parts.fits[part] == cell:
                size = max(size, own)
            else:
                _price_fit(ballot, parts.fits[part], pattern, usual, own, found.is_first)
            part = parts.following[part]
        _price_fit(ballot, cell, pattern, usual, size, found.is_first)


@routine
def _add_up(found: Findings, is_coarse: bool, rows: Array, start: int, stop: int) -> tuple[float, float]:
    known, logs = 0.0, 0.0
    for at in range(start, stop):
        row = rows[at]
        if row >= 0 and is_coarse:
            known, logs = known + found.sums[row, 0], logs + found.sums[row, 1]
        elif row >= 0:
            is_known = found.noises[row] < math.inf
            known, logs = known + is_known, logs + (found.noises[row] if is_known else 0.0)
    return known, logs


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
    floor = max(floor_of(grade, waived), usual - grade.misfit if usual < math.inf else 0.0)
    cost, believed = cost_of(grade, floor), min(grade.noise, usual)
    doubt = 1 + c.LUCK / math.sqrt(grade.points)
    if excuse > 0 and grade.noise > usual:
        believed *= (grade.noise / usual) ** excuse
    if grade.noise > MOST_NOISE * believed:
        relief = c.STEEP * (math.log(grade.noise / believed) / 2 - c.ROUGHER)
        cost, doubt = cost + relief, doubt * math.exp(relief)
    cost -= c.PRIOR * (math.log(size) if size != c.SMALLEST else LOG_SMALLEST)
    if fit.dimension == 1:
        cost += c.CURVE * (pattern + 0.5 * is_first)
    if is_first or excuse > 0:
        cost -= (c.PATTERN_SIZE * excuse - c.SIZE * is_first) * math.log(
            grade.extent / (grade.spacing + TINY)
        )
    ballot.prices[row] = math.exp(cost / c.RESIDUAL)
    fit.floored = grade.noise + waived + (c.FINE * grade.spacing) ** 2
    fit.thickness = doubt * math.sqrt(grade.noise + least_noise(grade)) / (c.THIN * grade.extent)
    hold_to(fit, believed + least_noise(grade) + ballot.tolerance, c.BEYOND)
