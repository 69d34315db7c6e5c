"""Join whole surfaces of one flat that a shadow parts, however small their patches."""

from __future__ import annotations

from typing import NamedTuple

from mmc_gpu._atlas.forest import Forest
from mmc_gpu._atlas.merging import REFUSED, Offers, raise_bars, take_offers
from mmc_gpu._atlas.patches import place
from mmc_gpu._atlas.pieces import SHADOW, compare
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.boxes import Tree, find_nearest_rows, partner_at
from mmc_gpu.kernels.programs import Team, another_round, items, program, routine

NEAREST = 16  # pieces that may lie across a shadow from one


class Nearby(NamedTuple):
    """Room to list the nearest of some of the rows to each other."""

    centres: Tree
    near: Array

    @classmethod
    def empty(cls, backend: Backend, count: int, d: int, k: int) -> Nearby:
        xp = backend.xp
        return cls(Tree.unbuilt(backend, xp.empty((count, d + 1))), xp.empty((count, k), xp.int32))


@routine
def find_nearest_pieces(team: Team, forest: Forest, nearby: Nearby) -> None:
    for row in items(team, len(forest.labels)):
        place(nearby.centres.points[row], forest.pieces[row].extent.centre, 0, forest.labels[row] == row)
    find_nearest_rows(team, nearby.centres, nearby.near)


@routine
def pair_surfaces(team: Team, forest: Forest, nearby: Nearby, offers: Offers) -> None:
    """List the surfaces with at most a narrow shadow between them, and offer those of one flat."""
    find_nearest_pieces(team, forest, nearby)
    for row in items(team, len(offers.pairs)):
        first, second = partner_at(nearby.near, row)
        offers.pairs[row, 0], offers.pairs[row, 1], offers.grades[row] = -1, second, REFUSED
        if first >= 0 and min(forest.pieces[first].dimension, forest.pieces[second].dimension) > 1:
            misfit, gap = compare(forest.pieces[first], forest.pieces[second])
            if gap <= SHADOW:
                offers.pairs[row, 0], offers.costs[row], offers.grades[row] = (
                    first,
                    misfit,
                    0 if misfit <= 1 else REFUSED,
                )


@program
def merge_across_shadows(team: Team, forest: Forest, nearby: Nearby, offers: Offers) -> None:
    raise_bars(team, forest)
    while another_round(team):
        pair_surfaces(team, forest, nearby, offers)
        take_offers(team, forest, offers, False)
