"""The merge tree above the segments: the same loop takes those of one flat, then the small and near."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.groups import Groups, distinct_pairs
from mmc_gpu._arrays.merge_tree import MergeTree
from mmc_gpu._arrays.phases import LOW, NO_KEY, accumulate, count_labels
from mmc_gpu._arrays.vectors import TINY, squared_distance
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.clumps import find_clumps
from mmc_gpu._atlas.constants import NEAR, SUPPORT
from mmc_gpu._atlas.flats import fit_flat
from mmc_gpu._atlas.merge import bid, take_bids
from mmc_gpu._atlas.segments import Segment, Segments, begin_segment, compare
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.boxes import ABSENT, Tree, build
from mmc_gpu._search.tree import nearest, tree_over
from mmc_gpu.kernels.programs import Records, Team, atomic_add, items, mark, program, routine, width

PACE = 8  # one segment in this many moves in a round, so that the order is nearly that of the costs
MARKS, MARKS_EACH = 20_000, 64  # points that show which segments touch: in all, or to each if that is more


class Leaves(NamedTuple):
    labels: Array  # each point's
    origins: Array  # each leaf's segment or, past those, its clump
    clumps: Array  # each point's, or -1
    clump_count: int  # they are the last leaves


def find_leaves(backend: Backend, points: Array, segments: int, labels: Array, explained: Array) -> Leaves:
    xp, (clump_count, clumps) = backend.xp, find_clumps(backend, points, explained)
    leaves = xp.where(clumps >= 0, segments + clumps, labels) if clump_count else labels
    places, origins = (
        xp.zeros(segments + clump_count + 1, xp.int32),
        xp.empty(segments + clump_count, xp.int32),
    )
    backend.run(_renumber, leaves, places, origins)
    return Leaves(leaves, origins[: int(places[len(origins)])], clumps, clump_count)


@program
def _renumber(team: Team, leaves: Array, places: Array, origins: Array) -> None:
    for point in items(team, len(leaves)):
        mark(places, leaves[point] + 1, 1)
    accumulate(team, places)
    for row in items(team, max(len(leaves), len(origins))):
        if row < len(origins) and places[row + 1] > places[row]:
            origins[places[row]] = row
        if row < len(leaves):
            leaves[row] = places[leaves[row]]


def grow_tree(backend: Backend, points: Array, segments: Records[Segment], found: Leaves) -> MergeTree:
    xp, d, (leaves, origins, clumps, clump_count) = backend.xp, points.shape[1], found
    count, samples = len(origins), xp.empty((0, SUPPORT), xp.int32)
    if clump_count:
        samples = Groups(backend, clumps, clump_count).sample(SUPPORT)
    grown, centres = Segments.empty(backend, count, d), Tree.unbuilt(backend, xp.empty((count, d + 1)))
    backend.run(_plant, grown, segments, origins, points, samples, leaves, xp.empty(count, xp.int32))
    marks = slice(None, None, max(1, len(points) // max(MARKS, MARKS_EACH * count)))
    contacts = _touching(backend, xp.ascontiguousarray(points[marks]), leaves[marks])
    merges, made = xp.empty((count - 1, 2), xp.int32), xp.zeros(1, xp.int32)
    while (left := count - int(made[0])) > 1:
        backend.run(_place, grown, centres)
        backend.run(_price, grown, nearest(backend, centres, centres.points, NEAR)[0], contacts)
        order, places = xp.argsort(grown.bids, kind="stable"), xp.empty(2 + left // PACE, xp.int32)
        backend.run(_take_cheapest, grown, order, places, merges, made)
    return MergeTree(count, merges)


def _touching(backend: Backend, marks: Array, owners: Array) -> Array:
    near = nearest(backend, tree_over(backend, marks), marks, min(NEAR, len(marks)))[0]
    return distinct_pairs(backend, backend.xp.repeat(owners, near.shape[1]), owners[near].ravel())


@program
def _plant(
    team: Team,
    grown: Segments,
    segments: Records[Segment],
    origins: Array,
    points: Array,
    clumps: Array,
    leaves: Array,
    sizes: Array,
) -> None:
    count_labels(team, leaves, sizes)
    for row in items(team, len(sizes)):
        leaf = grown.rows[row]
        if origins[row] < len(segments):
            grown.rows[row] = segments[origins[row]]
        else:
            fit_flat(leaf.extent, points, clumps[origins[row] - len(segments)], min(sizes[row], SUPPORT))
            leaf.dimension, leaf.noise = 1, TINY  # so that no flat ever explains a clump
        leaf.size = sizes[row]
        begin_segment(grown, row)


@program
def _place(team: Team, grown: Segments, centres: Tree) -> None:
    for row in items(team, len(grown.labels)):
        centre = grown.rows[row].extent.centre
        for a in range(len(centre)):
            centres.points[row, a] = centre[a]
        centres.points[row, len(centre)] = 0.0 if grown.labels[row] == row else ABSENT
    build(team, centres)


@program
def _price(team: Team, grown: Segments, near: Array, contacts: Array) -> None:
    """The nearest segments are listed so that each has a bid, however far from the others it lies."""
    for row in items(team, len(contacts) + len(near) * width(near)):
        first, second, slot = -1, -1, row - len(contacts)
        if slot < 0:
            first, second = grown.labels[contacts[row, 0]], grown.labels[contacts[row, 1]]
        else:
            first, second = slot // width(near), near[slot // width(near), slot % width(near)]
        if first != second and second >= 0:
            this, that = grown.rows[min(first, second)], grown.rows[max(first, second)]
            remoteness = 1.0 if slot < 0 else 1 + _remoteness(this, that)
            # The cheapest merge moves the fewest points against the geometry. A point's worth settles ties.
            moved = min(this.size, that.size)
            against = c.CREASE * moved * _unevenness(this, that) + 0.01
            bid(grown, first, second, moved + against * remoteness)


@routine
def _remoteness(first: Segment, second: Segment) -> float:
    extent = TINY
    for axis in range(len(first.extent.centre)):
        extent += first.extent.variances[axis] + second.extent.variances[axis]
    return math.log1p(math.sqrt(squared_distance(first.extent.centre, second.extent.centre) / extent))


@routine
def _unevenness(first: Segment, second: Segment) -> float:
    """0 if one flat explains both within their noise, and 1 if it is far from doing so."""
    misfit, _ = compare(first, second, False)
    return 1 - 1 / (1 + (min(misfit, 1e9) ** 2) ** 2)


@program
def _take_cheapest(
    team: Team, grown: Segments, order: Array, places: Array, merges: Array, made: Array
) -> None:
    """Record as many merges as `places` has gaps, cheapest first, after the `made` ones."""
    quota = len(places) - 1
    for rank in items(team, len(order)):
        if rank >= quota:
            grown.bids[order[rank]] = NO_KEY
        else:
            places[rank + 1] = grown.bids[order[rank]] != NO_KEY
        if rank == 0:
            places[0] = made[0]
    accumulate(team, places)
    for rank in items(team, quota):
        if places[rank + 1] > places[rank]:
            merges[places[rank], 0], merges[places[rank], 1] = order[rank], grown.bids[order[rank]] & LOW
            atomic_add(made, 0, 1)
    take_bids(team, grown)
