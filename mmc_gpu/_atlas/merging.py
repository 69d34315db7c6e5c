"""The one merge loop: price the pairs, take the cheapest and pool them, until no offer is left."""

from __future__ import annotations

from typing import NamedTuple

from mmc_gpu._arrays.phases import LOW, NO_KEY, key_of
from mmc_gpu._atlas.forest import Forest, pool
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Team, again, atomic_min, items, routine, width

REFUSED = 100  # the grade of a pair that may not merge
BAR, BEST = range(2)


class Offers(NamedTuple):
    pairs: Array  # (o, 2) pieces, the lower row first; a row that starts with -1 is empty
    costs: Array
    grades: Array  # 0 for a sure offer; a higher one waits while its octave has any better

    @classmethod
    def empty(cls, backend: Backend, count: int) -> Offers:
        xp = backend.xp
        return cls(xp.empty((count, 2), xp.int32), xp.empty(count), xp.empty(count, xp.int8))


@routine
def raise_bars(team: Team, forest: Forest) -> None:
    """Before the first round."""
    for octave in items(team, width(forest.bars)):
        forest.bars[BAR, octave], forest.bars[BEST, octave] = 0, REFUSED


@routine
def lower_bars(team: Team, forest: Forest, offers: Offers) -> None:
    """As far as each octave needs to take an offer. One that has none is done."""
    for row in items(team, len(offers.pairs)):
        if offers.pairs[row, 0] >= 0 and offers.grades[row] < REFUSED:
            atomic_min(forest.bars[BEST], forest.pieces[offers.pairs[row, 0]].octave, offers.grades[row])
    for octave in items(team, width(forest.bars)):
        bar, best = forest.bars[BAR, octave], forest.bars[BEST, octave]
        forest.bars[BAR, octave], forest.bars[BEST, octave] = (
            -1 if bar < 0 or best == REFUSED else max(bar, best),
            REFUSED,
        )


@routine
def take_offers(team: Team, forest: Forest, offers: Offers, is_hasty: bool) -> None:
    """One round. The lower piece takes its cheapest offer, and only if the other stays put.

    So no chain of merges forms without the merged pieces being compared again. If `is_hasty`, a piece
    settles for the cheapest of those that stay put, and does not wait.
    """
    for row in items(team, len(offers.pairs)):
        if _stands(forest, offers, row):
            bid(forest, offers.pairs[row, 0], offers.pairs[row, 1], offers.costs[row])
    for row in items(team, len(offers.pairs) if is_hasty else 0):
        if _stands(forest, offers, row):
            lower, higher = _sides(forest, offers.pairs[row, 0], offers.pairs[row, 1])
            if forest.bids[higher] == NO_KEY:
                atomic_min(forest.fallbacks, lower, key_of(offers.costs[row], higher))
    move(team, forest)


@routine
def _stands(forest: Forest, offers: Offers, row: int) -> bool:
    if offers.pairs[row, 0] < 0 or offers.grades[row] == REFUSED:
        return False
    return offers.grades[row] <= forest.bars[BAR, forest.pieces[offers.pairs[row, 0]].octave]


@routine
def _sides(forest: Forest, first: int, second: int) -> tuple[int, int]:
    if forest.ranks[first] > forest.ranks[second]:
        return second, first
    return first, second


@routine
def bid(forest: Forest, first: int, second: int, cost: float) -> None:
    lower, higher = _sides(forest, first, second)
    atomic_min(forest.bids, lower, key_of(cost, higher))


@routine
def move(team: Team, forest: Forest) -> None:
    """Act on the bids, and ask for another round if any was taken."""
    for row in items(team, len(forest.hosts)):
        key = forest.bids[row] if forest.fallbacks[row] == NO_KEY else forest.fallbacks[row]
        forest.hosts[row] = -1
        if key != NO_KEY and forest.bids[key & LOW] == NO_KEY:
            forest.hosts[row] = key & LOW
            again(team)
    pool(team, forest)
