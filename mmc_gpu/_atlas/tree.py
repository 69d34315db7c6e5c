"""The merge tree above the pieces: first those of one flat, then the small and near."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.groups import Groups, cheapest, distinct_pairs
from mmc_gpu._arrays.merge_tree import MergeTree
from mmc_gpu._arrays.tables import Table
from mmc_gpu._atlas.atlas import Atlas
from mmc_gpu._atlas.charts import fit_flats
from mmc_gpu._atlas.clumps import find_clumps
from mmc_gpu._atlas.merging import Forest, Offers, merge
from mmc_gpu._atlas.patches import SAMPLE
from mmc_gpu._atlas.pieces import Pieces, compare, pieces_of, pool
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import build_index

CONTACTS = 8  # nearest points, and nearest pieces, that a piece may merge with
MARKS = 20_000  # points that show which pieces touch, or four to a patch if that is more
CONTINUING = 0.1  # the cost of merging pieces of one flat, over that of pieces that touch
PACE = 8  # one piece in this many moves in a round, so that the order is nearly that of the costs
TIE_BREAK = 1e-3  # in points; among equal costs the nearer pair wins


@dataclass
class Contacts(Table):
    pairs: Array
    remoteness: Array  # 1 where they touch


def grow_tree(backend: Backend, points: Array, atlas: Atlas, is_wanted: Array) -> tuple[Array, MergeTree]:
    """Each point's leaf, which is its piece or a clump numbered after the pieces, and the tree."""
    xp = backend.xp
    clump_count, clumps = find_clumps(backend, points, atlas.explained)
    leaves = xp.where(clumps >= 0, atlas.count + clumps, atlas.pieces.take(atlas.homes)).astype(xp.int32)
    pieces = pool(backend, pieces_of(atlas.patches), atlas.pieces, atlas.count)
    pieces = Pieces.concatenate(backend, [pieces, _clump_moments(backend, points, clumps, clump_count)])
    forest = Forest(pieces, xp.arange(len(pieces), dtype=xp.int32))
    merits = Groups(backend, leaves, len(pieces)).sizes * xp.concatenate([is_wanted, xp.ones(clump_count)])
    marks = slice(None, None, max(1, len(points) // max(MARKS, 4 * len(atlas.patches))))
    contacts = _touching(backend, points[marks], leaves[marks])
    merge(backend, forest, _ForcedPrice(backend, contacts, merits))
    return leaves, MergeTree(len(pieces), xp.concatenate([xp.empty((0, 2), xp.int32), *forest.merges]))


class _ForcedPrice:
    """Offers the moves that take the fewest points against the geometry, until one piece is left."""

    def __init__(self, backend: Backend, contacts: Contacts, merits: Array) -> None:
        self.backend, self.contacts, self.merits = backend, contacts, merits

    def __call__(self, forest: Forest) -> Offers:
        backend, xp, pieces = self.backend, self.backend.xp, forest.pieces
        if len(pieces) < len(self.merits):
            self._follow(forest.numbers, len(pieces))
        if len(pieces) == 1:
            return Offers(self.contacts.pairs[:0], self.merits[:0])
        offers = Contacts.concatenate(backend, [self.contacts, _neighbours(backend, pieces)])
        pairs = xp.sort(offers.pairs, axis=1)
        flatness = 1 / (1 + xp.minimum(compare(backend, pieces, pairs)[0] / 2, 1e9) ** 4)
        moved = self.merits[pairs].min(axis=1)
        forced = moved * (1 - flatness)
        costs = CONTINUING * moved + (forced + TIE_BREAK) * offers.remoteness
        lesser = xp.where(self.merits[pairs[:, 0]] > self.merits[pairs[:, 1]], pairs[:, 1], pairs[:, 0])
        moves = cheapest(backend, lesser, costs, len(pieces))
        moves = moves[moves >= 0]
        moves = moves[xp.argsort(costs[moves], kind="stable")[: 1 + len(pieces) // PACE]]
        return Offers(pairs[moves], costs[moves], ranks=self.merits)

    def _follow(self, numbers: Array, count: int) -> None:
        self.merits = Groups(self.backend, numbers, count).sum(self.merits)
        self.contacts.pairs = numbers[self.contacts.pairs]
        self.contacts = self.contacts[self.contacts.pairs[:, 0] != self.contacts.pairs[:, 1]]


def _clump_moments(backend: Backend, points: Array, clumps: Array, count: int) -> Pieces:
    """Clumps get next to no noise, so that no flat ever explains them."""
    xp, groups = backend.xp, Groups(backend, clumps, count)
    fit, noises = fit_flats(backend, points, groups.sample(SAMPLE)), xp.full(count, 1e-100)
    return Pieces(
        xp.ones(count, xp.int32), groups.sizes.astype(float), fit.centres, fit.covariances, noises, noises
    )


def _touching(backend: Backend, marks: Array, owners: Array) -> Contacts:
    xp = backend.xp
    near = build_index(backend, marks, "exact").query(marks, min(CONTACTS + 1, len(marks)))[0]
    pairs = distinct_pairs(backend, xp.repeat(owners, near.shape[1]), owners[near].ravel())
    return Contacts(pairs, xp.ones(len(pairs)))


def _neighbours(backend: Backend, pieces: Pieces) -> Contacts:
    """So that every piece has an offer, however far from the others it lies."""
    xp = backend.xp
    near, squared = build_index(backend, pieces.centres, "exact").query(
        pieces.centres, min(CONTACTS + 1, len(pieces))
    )
    rows, columns = xp.nonzero(near != xp.arange(len(near))[:, None])
    pairs = xp.stack([rows.astype(xp.int32), near[rows, columns]], axis=1)
    extents = xp.trace(pieces.covariances, axis1=1, axis2=2)[pairs].sum(axis=1) + 1e-300
    return Contacts(pairs, 1 + xp.log1p(xp.sqrt(squared[rows, columns] / extents)))
