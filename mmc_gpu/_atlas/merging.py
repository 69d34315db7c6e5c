"""The one merge loop: price the pairs, take the cheapest, pool them and record the merge."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from mmc_gpu._arrays.groups import contract
from mmc_gpu._atlas.pieces import Pieces, pool
from mmc_gpu._backends import Array, Backend


class Offers(NamedTuple):
    pairs: Array  # (o, 2) pieces that may merge now
    costs: Array
    hasty: bool = False  # a piece whose best partner is moving settles for its next best
    ranks: Array = None  # the lower piece of a pair joins the higher; by default their sizes


@dataclass
class Forest:
    """Pieces that grow from leaves."""

    pieces: Pieces
    labels: Array  # the piece of each leaf
    numbers: Array = None  # what each piece before the last round is now part of
    merges: list[Array] = field(default_factory=list)  # for each round, a leaf of each side, cheapest first


Price = Callable[[Forest], Offers]


def merge(backend: Backend, forest: Forest, price: Price) -> None:
    """Merge until `price` offers nothing."""
    xp = backend.xp
    while len((offers := price(forest)).pairs):
        ranks = forest.pieces.sizes if offers.ranks is None else offers.ranks
        pairs = xp.sort(offers.pairs, axis=1)  # or two pieces of one rank could wait for each other
        count, forest.numbers, taken = contract(backend, pairs, offers.costs, ranks, offers.hasty)
        leaves = xp.zeros(len(forest.pieces), xp.int32)
        xp.maximum.at(leaves, forest.labels, xp.arange(len(forest.labels), dtype=xp.int32))
        forest.merges.append(leaves[pairs[taken[xp.argsort(offers.costs[taken], kind="stable")]]])
        forest.pieces = pool(backend, forest.pieces, forest.numbers, count)
        forest.labels = forest.numbers[forest.labels]
