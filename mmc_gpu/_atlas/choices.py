"""The cheapest of some fits for each of a few places, and how far a place strays from its fit."""

from __future__ import annotations

import math
from typing import Annotated, Any

import numpy as np

from mmc_gpu._arrays.phases import NO_KEY
from mmc_gpu._atlas.charts import locate
from mmc_gpu._atlas.costs import Fit
from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import (
    Record,
    Records,
    bits,
    blank,
    from_bits,
    inlined,
    routine,
    single,
    threads,
)

BOOTH = 8  # places that are tried together: a fit is read once for all, and the CPU takes them as one vector
# A key sorts by price, to five digits, and then by rank, so that of twins the first wins. Last is the fit.
ROW_BITS, RANK_BITS, DROPPED_BITS = 31, 8, 36
ROWS, CHEAPEST, DEAREST = 2**ROW_BITS - 1, 2.0**-126, 2.0**126


class Booth(Record):
    count: int
    places: Annotated[Any, np.float64, lambda d: (d, BOOTH)]
    keys: Annotated[Any, np.int64, lambda d: (BOOTH,)]  # of each one's best so far


@inlined
def enter(booth: Booth, place: Array) -> None:
    for a in range(len(booth.places)):
        booth.places[a, booth.count] = place[a]
    booth.keys[booth.count], booth.count = NO_KEY, booth.count + 1


@inlined
def offer(booth: Booth, fit: Fit, price: float, row: int, rank: int) -> None:
    for seat in range(BOOTH if threads() == 1 else booth.count):
        place, one, two = blank(fit.chart.origin), single(1.0), single(2.0)
        for a in range(len(place)):
            place[a] = booth.places[a, seat]
        above, beyond = _measure(fit, place)
        # Heavy tails, so that no single stray return rules a fit out.
        total = float(single(price) * (one + two * above) * (one + two * beyond * beyond))
        booth.keys[seat] = min(booth.keys[seat], _key(total, rank, row) if total < DEAREST else NO_KEY)


@inlined
def dearest(booth: Booth) -> float:
    """A fit whose bare price is above this is no one's choice."""
    highest = 0
    for seat in range(BOOTH):
        highest = max(highest, booth.keys[seat] if seat < booth.count else 0)
    digits = (highest >> RANK_BITS + ROW_BITS) + 1
    return from_bits((digits << DROPPED_BITS) + bits(CHEAPEST))


@inlined
def _key(price: float, rank: int, row: int) -> int:
    digits = max(bits(price) - bits(CHEAPEST), 0) >> DROPPED_BITS
    return digits << RANK_BITS + ROW_BITS | rank << ROW_BITS | row


@routine
def choice_of(key: int) -> int:
    return key & ROWS if key != NO_KEY else -1


@routine
def stray_of(fits: Records[Fit], row: int, place: Array) -> float:
    if row < 0 or not fits[row].thickness < 1:
        return math.inf
    above, beyond = _measure(fits[row], place)
    return math.sqrt(float(above) / fits[row].leeway) if float(beyond) < 1 else math.inf


@inlined
def _measure(fit: Fit, place: Array) -> tuple[Any, Any]:
    """The squared distances across the fit and along it, as singles, where 1 is as far as a point may be."""
    local, above, beyond = blank(fit.variances), single(0.0), single(0.0)
    locate(fit.chart, place, local)
    for a in range(len(local)):
        squared = single(local[a]) * single(local[a]) * single(fit.limits[a])
        above = above + (single(0.0) if a < fit.dimension else squared)
        beyond = beyond + (squared if a < fit.dimension else single(0.0))
    return above, beyond
