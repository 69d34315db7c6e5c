"""The merge tree above the pieces: first those of one flat, then the small and near."""

from __future__ import annotations

import math

from mmc_gpu._arrays.groups import Groups, distinct_pairs
from mmc_gpu._arrays.merge_tree import MergeTree
from mmc_gpu._arrays.phases import NO_KEY, accumulate, count_labels
from mmc_gpu._atlas.clumps import find_clumps
from mmc_gpu._atlas.finishing import Finished
from mmc_gpu._atlas.flats import fit_flat, squared_distance
from mmc_gpu._atlas.forest import Forest, begin_leaf
from mmc_gpu._atlas.merging import bid, move
from mmc_gpu._atlas.patches import SAMPLE
from mmc_gpu._atlas.pieces import Piece, compare
from mmc_gpu._atlas.shadows import Nearby, find_nearest_pieces
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.boxes import partner_at
from mmc_gpu._search.tree import nearest, tree_over
from mmc_gpu.kernels.programs import Records, Team, atomic_add, items, program, routine, width

CONTACTS = 8  # nearest points, and nearest pieces, that a piece may merge with
MARKS = 20_000  # points that show which pieces touch, or four to a patch if that is more
CONTINUING = 0.1  # the cost of merging pieces of one flat, over that of pieces that touch
PACE = 8  # one piece in this many moves in a round, so that the order is nearly that of the costs
TIE_BREAK = 1e-3  # in points; among equal costs the nearer pair wins


def grow_tree(
    backend: Backend, points: Array, atlas: Finished, explained: Array, wanted: int
) -> tuple[Array, MergeTree]:
    """Each point's leaf, which is its piece or a clump numbered after the pieces, and the tree."""
    xp, d = backend.xp, points.shape[1]
    clump_count, clumps = find_clumps(backend, points, explained)
    count = len(atlas.pieces) + clump_count
    leaves = atlas.patches.column("piece").take(atlas.assignment.homes)
    samples = xp.empty((0, SAMPLE), xp.int32)
    if clump_count:
        leaves = xp.where(clumps >= 0, len(atlas.pieces) + clumps, leaves).astype(xp.int32)
        samples = Groups(backend, clumps, clump_count).sample(SAMPLE)
    forest, nearby = Forest.empty(backend, count, d), Nearby.empty(backend, count, d, CONTACTS + 1)
    backend.run(_plant, forest, atlas.pieces, points, samples, leaves, xp.empty(count, xp.int32), wanted)
    marks = slice(None, None, max(1, len(points) // max(MARKS, 4 * len(atlas.patches))))
    contacts = _touching(backend, xp.ascontiguousarray(points[marks]), leaves[marks])
    merges, made = xp.empty((count - 1, 2), xp.int32), xp.zeros(1, xp.int32)
    while (left := count - int(made[0])) > 1:
        backend.run(_price, forest, nearby, contacts)
        backend.run(
            _take_cheapest,
            forest,
            xp.argsort(forest.bids, kind="stable"),
            1 + left // PACE,
            xp.empty(left + 1, xp.int32),
            merges,
            made,
        )
    return leaves, MergeTree(count, merges)


def _touching(backend: Backend, marks: Array, owners: Array) -> Array:
    near = nearest(backend, tree_over(backend, marks), marks, min(CONTACTS + 1, len(marks)))[0]
    return distinct_pairs(backend, backend.xp.repeat(owners, near.shape[1]), owners[near].ravel())


@program
def _plant(
    team: Team,
    forest: Forest,
    pieces: Records[Piece],
    points: Array,
    clumps: Array,
    leaves: Array,
    sizes: Array,
    wanted: int,
) -> None:
    count_labels(team, leaves, sizes)
    for row in items(team, len(sizes)):
        piece = forest.pieces[row]
        if row < len(pieces):
            forest.pieces[row] = pieces[row]
        else:
            fit_flat(piece.extent, points, clumps[row - len(pieces)], min(sizes[row], SAMPLE))
            # Next to no noise, so that no flat ever explains a clump.
            piece.dimension, piece.octave, piece.size, piece.noise, piece.bent_noise = (
                1,
                0,
                sizes[row],
                1e-100,
                1e-100,
            )
        begin_leaf(forest, row)
        forest.ranks[row] = sizes[row] if row >= len(pieces) or wanted >> piece.dimension & 1 == 1 else 0


@program
def _price(team: Team, forest: Forest, nearby: Nearby, contacts: Array) -> None:
    """The nearest pieces are listed so that each has an offer, however far from the others it lies."""
    find_nearest_pieces(team, forest, nearby)
    for row in items(team, len(contacts) + len(nearby.near) * width(nearby.near)):
        first, second, remoteness = -1, -1, 1.0
        if row < len(contacts):
            first, second = forest.labels[contacts[row, 0]], forest.labels[contacts[row, 1]]
        else:
            first, second = partner_at(nearby.near, row - len(contacts))
            remoteness += _remoteness(forest.pieces[first], forest.pieces[second]) if first >= 0 else 0.0
        if first != second:
            _bid(forest, min(first, second), max(first, second), remoteness)


@routine
def _remoteness(first: Piece, second: Piece) -> float:
    extent = 1e-300
    for axis in range(len(first.extent.centre)):
        extent += first.extent.variances[axis] + second.extent.variances[axis]
    return math.log1p(math.sqrt(squared_distance(first.extent.centre, second.extent.centre) / extent))


@routine
def _bid(forest: Forest, first: int, second: int, remoteness: float) -> None:
    """The cheapest move takes the fewest points against the geometry."""
    misfit, _ = compare(forest.pieces[first], forest.pieces[second])
    flatness = 1 / (1 + ((misfit / 2) ** 2) ** 2) if misfit < 1e9 else 0.0
    moved = min(forest.ranks[first], forest.ranks[second])
    bid(forest, first, second, CONTINUING * moved + (moved * (1 - flatness) + TIE_BREAK) * remoteness)


@program
def _take_cheapest(
    team: Team, forest: Forest, order: Array, quota: int, places: Array, merges: Array, made: Array
) -> None:
    """Record the merges, cheapest first, after the `made` ones."""
    for rank in items(team, len(order)):
        if rank >= quota:
            forest.bids[order[rank]] = NO_KEY
    move(team, forest)
    for rank in items(team, len(places)):
        places[rank] = made[0] if rank == 0 else int(forest.hosts[order[rank - 1]] >= 0)
    accumulate(team, places)
    for rank in items(team, len(places) - 1):
        if forest.hosts[order[rank]] >= 0:
            merges[places[rank], 0], merges[places[rank], 1] = order[rank], forest.hosts[order[rank]]
            atomic_add(made, 0, 1)
