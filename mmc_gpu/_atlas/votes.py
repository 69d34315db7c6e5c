"""Every point chooses one fit, from those around it at all scales."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.cells import Octave, Pyramid
from mmc_gpu._atlas.charts import locate
from mmc_gpu._atlas.constants import MOST_PARTS, NEAR, SUPPORT
from mmc_gpu._atlas.fits import TINY, Fit, cost_of, floor_of
from mmc_gpu._atlas.parts import Parts
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Records, Team, blank, integers, items, program, routine

MOST_CANDIDATES = NEAR * (2 * MOST_PARTS + 1)


class Ballot(NamedTuple):
    """Each cell's fit to all the points around it, and then the fits that are confined to one segment."""

    fits: Records[Fit]
    prices: Array  # what a point right on each pays: exp(cost / RESIDUAL)
    patterns: Array  # by cell
    floor: float


class Votes(NamedTuple):
    choices: Array  # each point's fit, or -1
    strays: Array  # its distance from that, where 1 is as far as it may be; infinite if the fit is thick


def set_prices(
    backend: Backend, pyramid: Pyramid, levels: list[Parts], ballot: Ballot, noises: Array, sizes: Array, size_weight: float
) -> None:
    """Given the `sizes` of the labels, and for each point whether its noise is known, and the log of that."""
    for octave, parts in zip(pyramid.octaves, levels[1:], strict=True):
        finer, noises = noises, backend.xp.empty((len(octave.near), 2), noises.dtype)
        backend.run(_price, octave, parts, finer, noises, sizes, size_weight, ballot)


def vote(backend: Backend, pyramid: Pyramid, levels: list[Parts], means: list[Array], ballot: Ballot) -> Votes:
    """From the top down, each part picks among the fits and the picks of the next octave's parts near it."""
    xp = backend.xp
    picks = xp.full(len(means[-1]), -1, xp.int32)
    for at in reversed(range(len(pyramid.octaves))):
        votes = Votes(xp.empty(len(means[at]), xp.int32), xp.empty(len(means[at]), xp.float32))
        voters = levels[at].following, means[at]
        backend.run(_vote, pyramid.octaves[at], levels[at + 1], picks, ballot, *voters, votes)
        picks = votes.choices
    return votes


@program
def _price(
    team: Team, octave: Octave, parts: Parts, finer: Array, noises: Array, sizes: Array, size_weight: float, ballot: Ballot
) -> None:
    for cell in items(team, len(noises)):
        children = octave.children
        noises[cell, 0], noises[cell, 1] = _add_up(finer, children.members, children.offsets[cell], children.offsets[cell + 1])
        known, logs = _add_up(finer, octave.supports[cell], 0, SUPPORT)
        usual, whole, part = logs / known if known > 0 else math.inf, octave.first + cell, cell
        size = c.UNCONFINED
        while part >= 0:
            own = float(sizes[parts.labels[part]]) if parts.labels[part] >= 0 else c.UNCONFINED
            if parts.fits[part] == whole:
                size = max(size, own)
            else:
                _price_fit(ballot, parts.fits[part], ballot.patterns[whole], usual, own, size_weight)
            part = parts.following[part]
        _price_fit(ballot, whole, ballot.patterns[whole], usual, size, size_weight)


@routine
def _add_up(pairs: Array, rows: Array, start: int, stop: int) -> tuple[float, float]:
    first, second = 0.0, 0.0
    for at in range(start, stop):
        if rows[at] >= 0:
            first, second = first + pairs[rows[at], 0], second + pairs[rows[at], 1]
    return first, second


@routine
def _price_fit(ballot: Ballot, row: int, pattern: float, usual: float, size: float, size_weight: float) -> None:
    """A fit much rougher than its own points have found is mere relief, such as a sheet through a wood.

    But exact points have found nothing of the noise.
    """
    fit, ballot.prices[row] = ballot.fits[row], math.inf
    if not fit.dimension:
        return
    floor = floor_of(fit, ballot.floor) + pattern * (c.EXACT_FLOOR * fit.spacing) ** 2
    rougher = max(1 - c.DISCOUNT * pattern, 0.0) * max(math.log(fit.noise + TINY) - usual, 0.0) / 2
    relief = c.RELIEF * max(rougher - c.ROUGHER, 0.0)
    cost = cost_of(fit, floor) + relief - c.PRIOR * math.log(size)
    if pattern > 0 or size_weight != c.SIZE:
        breadth = math.log(fit.extent / fit.spacing)
        cost += (c.SIZE - size_weight - c.EXACT_SIZE * pattern) * breadth
    ballot.prices[row] = math.exp(cost / c.RESIDUAL)
    fit.thickness = math.sqrt(fit.noise) / fit.extent * (math.exp(relief) if relief > 0 else 1.0) / c.THIN * (1 + c.LUCK / math.sqrt(fit.points))
    fit.scatter = fit.noise * (math.exp(-2 * rougher) if rougher > 0 else 1.0) + (c.LEAST * fit.spacing) ** 2 + ballot.floor + TINY
    fit.log_noise = math.log(fit.noise + floor)


@program
def _vote(
    team: Team,
    octave: Octave,
    parts: Parts,
    picks: Array,
    ballot: Ballot,
    following: Array,
    places: Array,
    votes: Votes,
) -> None:
    for cell in items(team, len(octave.near)):
        candidates = integers(MOST_CANDIDATES)
        count = _nominate(candidates, octave, cell, parts, picks)
        for child in range(octave.children.offsets[cell], octave.children.offsets[cell + 1]):
            voter = octave.children.members[child]
            while voter >= 0:
                choice, stray = choose(ballot.fits, ballot.prices, candidates, count, places[voter])
                votes.choices[voter], votes.strays[voter], voter = choice, stray, following[voter]


@routine
def _nominate(candidates: Array, octave: Octave, cell: int, parts: Parts, picks: Array) -> int:
    """The picks come first, since they mostly win. The fits to all points can undo a wrong border."""
    count = 0
    for rank in range(NEAR):
        part = octave.near[cell, rank]
        while part >= 0:
            slot = 0
            while slot < count and candidates[slot] != picks[part]:
                slot += 1
            candidates[slot], count, part = picks[part], max(count, slot + 1), parts.following[part]
    for rank in range(NEAR):
        part = octave.near[cell, rank]
        if part >= 0 and parts.fits[part] != octave.first + part:
            candidates[count], count = octave.first + part, count + 1
        while part >= 0:
            candidates[count], count, part = parts.fits[part], count + 1, parts.following[part]
    return count


@routine
def choose(fits: Records[Fit], prices: Array, candidates: Array, count: int, place: Array) -> tuple[int, float]:
    """The cheapest candidate, and how far the place strays from it."""
    best, choice, excess = math.inf, -1, math.inf
    for slot in range(count):
        row = candidates[slot]
        if row >= 0 and prices[row] < best:
            factor = surcharge(fits[row], place)
            if prices[row] * factor < best:
                best, choice, excess = prices[row] * factor * (1 - 1e-6), row, factor - 1
    is_thin = choice >= 0 and fits[choice].thickness < 1
    return choice, math.sqrt(excess * c.TAILS) / c.STRAY if is_thin else math.inf


@routine
def surcharge(fit: Fit, place: Array) -> float:
    """Student's density across the fit, so that no single stray return rules it out."""
    local, height, reach = blank(fit.variances), 0.0, 0.0
    locate(fit.chart, fit.dimension, place, local)
    for a in range(len(local)):
        if a < fit.dimension:
            reach += local[a] ** 2 / (fit.variances[a] + TINY)
        else:
            height += local[a] ** 2
    return (1 + height / (c.TAILS * fit.scatter)) * (1 + reach * (c.OUTSIDE + c.BEYOND * reach))
