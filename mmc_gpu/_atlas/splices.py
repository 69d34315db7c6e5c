"""Splice the loose ends of curves.

One failed link cuts a curve, where a surface has many to spare. But a curve does not branch: each loose
end takes only its best partner, so the angle allowed can be wide without fusing curves that cross.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.phases import LOW, NO_KEY, from_sortable, key_of
from mmc_gpu._atlas.assignment import NEAR
from mmc_gpu._atlas.flats import along, squared_distance
from mmc_gpu._atlas.forest import Forest
from mmc_gpu._atlas.links import gap_between, mismatch
from mmc_gpu._atlas.merging import BAR, REFUSED, Offers, lower_bars, raise_bars, take_offers
from mmc_gpu._atlas.patches import Patch, place, width_of
from mmc_gpu._atlas.pieces import SHADOW, Piece, compare
from mmc_gpu._atlas.seeds import SLENDER
from mmc_gpu._atlas.shadows import Nearby
from mmc_gpu._atlas.widening import Wide, widen
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.chords import is_populated
from mmc_gpu._search.boxes import Tree, find_nearest_rows, partner_at
from mmc_gpu.kernels.programs import Records, Team, another_round, atomic_min, items, mark, program, routine

ANGLES = (10.0, 20.0, 30.0, 45.0, 60.0)  # degrees; sure splices first, since longer arcs give better tangents
BARS = tuple(math.sin(math.radians(angle)) ** 2 for angle in ANGLES)
STEP_COST = 8.0  # a sidestep of a third of the distance between the centres is as bad as a right angle
GAP_COST = 0.12  # per log of the gap, so that an end prefers the next patch to the one after it
EMPTY_COST = 40.0  # a splice across empty space must be this much straighter
HOP = 10.0  # point spacings; random sampling seldom leaves a longer gap
HALF_LENGTH = 3**0.5  # of an evenly filled patch, in standard deviations
TOUCHING = 1.0  # the gap within which a patch of the same piece carries a curve on


class _Ends(NamedTuple):
    """Patch p has ends 2p and 2p + 1."""

    is_closed: Array
    bids: Array  # the key of each end's best partner
    spliced: Array  # the partner that it took, which closes it once they are one piece
    near: Array  # the nearest patches of curves to each
    tips: Nearby  # the same among those with a loose end
    wide: Records[Wide]


def splice(backend: Backend, forest: Forest, patches: Records[Patch], cells: Array, tree: Tree) -> None:
    """`tree` holds the cells, and maybe others."""
    xp, count, d = backend.xp, len(patches), cells.shape[1] - 1
    is_closed, spliced = xp.empty((2, 2 * count), xp.int32)
    lists = xp.empty((count, NEAR), xp.int32), Nearby.empty(backend, count, d, NEAR)
    ends = _Ends(is_closed, xp.empty(2 * count, xp.int64), spliced, *lists, Records.empty(xp, Wide, count, d))
    backend.run(_splice, forest, patches, cells, tree, ends, Offers.empty(backend, 2 * count))


@program
def _splice(
    team: Team, forest: Forest, patches: Records[Patch], cells: Array, tree: Tree, ends: _Ends, offers: Offers
) -> None:
    tips = ends.tips
    for row in items(team, len(patches)):
        # A stray line within a surface must not splice that to another.
        is_curve = patches[row].dimension == 1 and forest.pieces[forest.labels[row]].dimension == 1
        place(tips.centres.points[row], patches[row].extent.centre, patches[row].octave, is_curve)
        for end in range(2 * row, 2 * row + 2):
            ends.is_closed[end], ends.spliced[end] = not is_curve, -1
        if is_curve:
            ends.wide[row].ring = 0
    find_nearest_rows(team, tips.centres, ends.near)
    raise_bars(team, forest)
    while another_round(team):
        for row in items(team, len(patches)):
            _close_ends(forest.labels, patches, ends, row)
        for row in items(team, len(patches)):
            is_tip = ends.is_closed[2 * row] + ends.is_closed[2 * row + 1] < 2
            is_tip = is_tip and forest.bars[BAR, patches[row].octave] >= 0
            place(
                tips.centres.points[row],
                patches[row].extent.centre,
                patches[row].octave if is_tip else 0,
                is_tip,
            )
            ends.bids[2 * row], ends.bids[2 * row + 1] = NO_KEY, NO_KEY
            if is_tip:
                widen(ends.wide[row], row, patches, cells, ends.near[row], forest.labels)
        find_nearest_rows(team, tips.centres, tips.near)
        for slot in items(team, len(patches) * NEAR):
            first, second = partner_at(tips.near, slot)
            if first >= 0:
                _bid(forest, patches, tree, ends, first, second)
        for end in items(team, len(offers.pairs)):
            _offer(forest.labels, patches, ends, offers, end)
        lower_bars(team, forest, offers)
        for end in items(team, len(offers.pairs)):
            if (
                offers.grades[end] < REFUSED
                and offers.grades[end] <= forest.bars[BAR, patches[end // 2].octave]
            ):
                ends.spliced[end] = ends.bids[end] & LOW
        take_offers(team, forest, offers, False)


@routine
def _towards(patches: Records[Patch], row: int, other: int) -> tuple[int, float]:
    """A patch's end that faces another, and how far along that lies."""
    distance = along(patches[row].extent.frame[0], patches[other].extent.centre, patches[row].extent.centre)
    return 2 * row + (distance > 0), abs(distance)


@routine
def _close_ends(labels: Array, patches: Records[Patch], ends: _Ends, row: int) -> None:
    """An end is loose until it is spliced, or a touching patch of its piece reaches beyond it."""
    for rank in range(NEAR if ends.near[row, 0] >= 0 else 0):
        other = ends.near[row, rank]
        if other >= 0 and other != row and labels[other] == labels[row]:
            _close_if_passed(patches, ends, row, other)
            _close_if_passed(patches, ends, other, row)
    for end in range(2 * row, 2 * row + 2):
        if ends.spliced[end] >= 0 and labels[ends.spliced[end]] == labels[row]:
            mark(ends.is_closed, end, 1)


@routine
def _close_if_passed(patches: Records[Patch], ends: _Ends, row: int, other: int) -> None:
    end, distance = _towards(patches, row, other)
    is_passed = distance + HALF_LENGTH * width_of(patches[other]) > HALF_LENGTH * width_of(patches[row])
    if is_passed and gap_between(patches[row], patches[other]) < TOUCHING:
        mark(ends.is_closed, end, 1)


@routine
def _bid(forest: Forest, patches: Records[Patch], tree: Tree, ends: _Ends, first: int, second: int) -> None:
    """The cost is about the squared sine of the turn that the splice would take."""
    here, _ = _towards(patches, first, second)
    there, _ = _towards(patches, second, first)
    this, that = patches[first], patches[second]
    arc, other_arc = forest.pieces[forest.labels[first]], forest.pieces[forest.labels[second]]
    if ends.is_closed[here] + ends.is_closed[there] > 0:
        return
    if forest.labels[first] != forest.labels[second] and _run_abreast(arc, other_arc):
        return
    step, turn = mismatch(this, that, ends.wide[first].chart, ends.wide[second].chart)
    bend = turn + STEP_COST * step / (squared_distance(this.extent.centre, that.extent.centre) + 1e-300)
    gap = gap_between(this, that)
    # A crossing hides a curve for a while and excuses a rough guess. Empty space does not.
    if bend < 1 and gap > 0:
        spacing = 2 * HALF_LENGTH * max(width_of(this) / this.size, width_of(that) / that.size)
        if not is_populated(
            tree, ends.tips.centres.points[first], ends.tips.centres.points[second], HOP * spacing
        ):
            _, apart = compare(arc, other_arc)
            bend = 1.0 if apart > SHADOW else EMPTY_COST * bend
    cost = bend + GAP_COST * math.log1p(2 * gap)
    if cost < BARS[len(BARS) - 1]:
        atomic_min(ends.bids, here, key_of(cost, second))
        atomic_min(ends.bids, there, key_of(cost, first))


@routine
def _run_abreast(first: Piece, second: Piece) -> bool:
    """Whether two slender arcs have their middles side by side. Neither carries the other on."""
    this, that = first.extent.variances, second.extent.variances
    are_slender = this[1] < SLENDER**2 * this[0] and that[1] < SLENDER**2 * that[0]
    return are_slender and squared_distance(first.extent.centre, second.extent.centre) < min(this[0], that[0])


@routine
def _offer(labels: Array, patches: Records[Patch], ends: _Ends, offers: Offers, end: int) -> None:
    """Of two ends that are each other's best. If they are one piece already, they only close each other."""
    offers.pairs[end, 0], offers.grades[end] = -1, REFUSED
    if ends.bids[end] == NO_KEY:
        return
    row, other = end // 2, ends.bids[end] & LOW
    facing, _ = _towards(patches, other, row)
    if ends.bids[facing] & LOW == row:
        cost, grade = from_sortable(ends.bids[end] & ~LOW), 0
        while cost >= BARS[grade]:
            grade += 1
        offers.costs[end], offers.grades[end] = cost, grade
        if labels[row] != labels[other]:
            offers.pairs[end, 0], offers.pairs[end, 1] = (
                min(labels[row], labels[other]),
                max(labels[row], labels[other]),
            )
