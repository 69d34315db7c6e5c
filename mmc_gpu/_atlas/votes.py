"""Every point chooses one fit, from those around it at all scales."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.cells import Octave, Pyramid
from mmc_gpu._atlas.charts import locate
from mmc_gpu._atlas.constants import COVER, NEAR
from mmc_gpu._atlas.costs import Fit
from mmc_gpu._atlas.flats import TIED, TINY
from mmc_gpu._atlas.parts import MOST_PARTS, Parts
from mmc_gpu._atlas.prices import Ballot
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Records, Team, blank, integers, items, program, routine

MOST_CANDIDATES = NEAR * (2 * MOST_PARTS + 1)


class Votes(NamedTuple):
    choices: Array  # each point's fit, or -1
    strays: Array  # its height over that, where 1 is too high; infinite beyond the fit or on a thick one


def vote(
    backend: Backend, pyramid: Pyramid, levels: list[Parts], means: list[Array], ballot: Ballot
) -> Votes:
    """From the top down, each part picks among the fits and the picks of the next octave's parts near it."""
    xp = backend.xp
    picks = xp.full(len(means[-1]), -1, xp.int32)
    for at in reversed(range(len(pyramid.octaves))):
        votes = Votes(xp.empty(len(means[at]), xp.int32), xp.empty(len(means[at]), xp.float32))
        voters = levels[at].following, means[at]
        backend.run(_vote, pyramid.octaves[at], levels[at + 1], picks, ballot, *voters, votes)
        picks = votes.choices
    strays = xp.empty_like(votes.strays)
    backend.run(_drop_specks, pyramid.contacts, votes.strays, strays)
    return Votes(votes.choices, strays)


@program
def _drop_specks(team: Team, contacts: Array, strays: Array, kept: Array) -> None:
    """A point among strays lies on its fit by chance, as a leaf does in the plane of a roof."""
    for point in items(team, len(strays)):
        is_speck = share_astray(contacts[point], strays) > 0.5
        kept[point] = max(strays[point], 1.0) if is_speck else strays[point]


@routine
def share_astray(contacts: Array, strays: Array) -> float:
    count = 0
    for rank in range(1, COVER):
        count += strays[contacts[rank]] >= 1
    return count / (COVER - 1)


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
def choose(
    fits: Records[Fit], prices: Array, candidates: Array, count: int, place: Array
) -> tuple[int, float]:
    """The cheapest candidate, and how far the place strays from it. Of twins, the first listed wins."""
    best, choice, stray = math.inf, -1, math.inf
    for slot in range(count):
        row = candidates[slot]
        if row >= 0 and prices[row] < best:
            above, beyond = _measure(fits[row], place)
            # Heavy tails, so that no single stray return rules a fit out.
            price = prices[row] * (1 + 2 * above) * (1 + 2 * beyond**2)
            if price < best:
                best, choice, stray = price / TIED, row, above / fits[row].leeway if beyond < 1 else math.inf
    return choice, math.sqrt(stray) if choice >= 0 and fits[choice].thickness < 1 else math.inf


@routine
def _measure(fit: Fit, place: Array) -> tuple[float, float]:
    """The squared distances across the fit and along it, where 1 is as far as a point may be."""
    local, above, beyond = blank(fit.variances), 0.0, 0.0
    locate(fit.chart, fit.dimension, place, local)
    for a in range(len(local)):
        if a < fit.dimension:
            beyond += local[a] ** 2 / (fit.variances[a] + TINY)
        else:
            above += local[a] ** 2
    return above / (c.STRAY**2 * fit.scatter), beyond / fit.reach**2
