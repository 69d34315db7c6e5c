"""Merge pieces down to a given count: those that continue each other, then the small and near."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.groups import Groups, cheapest, contract, pair_sums
from mmc_gpu._atlas.atlas import Atlas
from mmc_gpu._atlas.charts import Table, fit_flats
from mmc_gpu._atlas.facets import Facets, facets_of, flat_misfits, pool
from mmc_gpu._atlas.patches import SAMPLE
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import build_index

CONTACTS = 12  # nearest patches, and nearest pieces, that a piece may merge with
CONTINUING = 0.1  # the cost of merging pieces that continue each other, over that of pieces that touch
CLUMP_MERIT = 0.5  # a clump's points count for this much: a face deserves a label before a bush does
TIE_BREAK = 1e-3  # in points; among equal costs the nearer pair wins


@dataclass
class Offers(Table):
    pairs: Array  # (o, 2) parts that could merge
    distances: Array  # (o,) in patch radii
    smoothness: Array  # (o,) 1 or more where their seam agrees


def merge_down(
    backend: Backend, points: Array, atlas: Atlas, clumps: Array, clump_count: int, count: int
) -> tuple[Array, float]:
    """A label for each piece and then each clump, and the share of the points merged by force."""
    xp = backend.xp
    pieces = pool(backend, facets_of(atlas.patches), atlas.pieces, atlas.count)
    parts = Facets.concatenate(backend, [pieces, _clump_moments(backend, points, clumps, clump_count)])
    labels, strain = xp.arange(len(parts), dtype=xp.int32), 0.0
    if len(parts) == count:
        return labels, strain
    merits = parts.sizes * xp.where(labels < atlas.count, 1, CLUMP_MERIT)
    radius = 2 * xp.median(atlas.patches.widths)
    marks = xp.concatenate([atlas.patches.extents.centres, points[clumps >= 0]]) / radius
    owners = xp.concatenate([atlas.pieces, atlas.count + clumps[clumps >= 0]])
    nearby = Offers.concatenate(backend, [_seams(backend, atlas), _contacts(backend, marks, owners)])
    while len(parts) > count:
        offers = Offers.concatenate(
            backend,
            [nearby, _contacts(backend, parts.centres / radius, xp.arange(len(parts), dtype=xp.int32))],
        )
        pairs = xp.sort(offers.pairs, axis=1)
        forced, costs = _costs(backend, parts, merits, pairs, offers)
        taken = _cheapest_moves(backend, merits, pairs, costs, (len(parts) - count + 1) // 2)
        remaining, numbers = contract(backend, pairs[taken], costs[taken], merits)
        taken = taken[numbers[pairs[taken, 0]] == numbers[pairs[taken, 1]]]
        # Scraps forced together must not outgrow a real piece.
        losses = Groups(backend, numbers[pairs[taken, 0]], remaining).sum(forced[taken])
        merits, strain = (
            Groups(backend, numbers, remaining).sum(merits) - losses,
            strain + float(losses.sum()),
        )
        parts, labels, nearby.pairs = (
            pool(backend, parts, numbers, remaining),
            numbers[labels],
            numbers[nearby.pairs],
        )
        nearby = nearby[nearby.pairs[:, 0] != nearby.pairs[:, 1]]
    return labels, strain / len(points)


def _costs(
    backend: Backend, parts: Facets, merits: Array, pairs: Array, offers: Offers
) -> tuple[Array, Array]:
    """The merit that each merge would move against the geometry, and its whole cost."""
    xp, distances = backend.xp, offers.distances
    flatness = 1 / (1 + xp.minimum(flat_misfits(backend, parts, pairs) / 2, 1e9) ** 4)
    moved = merits[pairs].min(axis=1)
    forced = moved * (1 - xp.minimum(xp.maximum(offers.smoothness, flatness), 1))
    remoteness = 1 + xp.log1p(xp.maximum(distances - 2, 0))  # patches that touch are two radii apart
    return forced, CONTINUING * moved + forced * remoteness + TIE_BREAK * distances / (1 + distances)


def _cheapest_moves(backend: Backend, merits: Array, pairs: Array, costs: Array, most: int) -> Array:
    """Each part's cheapest offer from a greater one, for the `most` parts whose offers are cheapest."""
    xp, (first, second) = backend.xp, pairs.T
    moves = cheapest(backend, xp.where(merits[first] > merits[second], second, first), costs, len(merits))
    moves = moves[moves >= 0]
    return moves[xp.argsort(costs[moves], kind="stable")[:most]]


def _clump_moments(backend: Backend, points: Array, clumps: Array, count: int) -> Facets:
    """Clumps get next to no noise, so that no flat ever explains them."""
    xp, groups = backend.xp, Groups(backend, clumps, count)
    fit = fit_flats(backend, points, groups.sample(SAMPLE))
    return Facets(
        xp.ones(count, xp.int32),
        groups.sizes.astype(float),
        fit.centres,
        fit.covariances,
        xp.full(count, 1e-100),
    )


def _seams(backend: Backend, atlas: Atlas) -> Offers:
    """Agreement falls off slowly here, so that it still ranks the seams that failed to join."""
    xp, links = backend.xp, atlas.links
    weights = links.closeness**0.25
    pairs, sums = pair_sums(
        backend, atlas.pieces[links.pairs], xp.stack([weights, weights / (1 + links.misfits[:, 0])], axis=1)
    )
    return Offers(pairs, xp.zeros(len(pairs)), 2 * sums[:, 1] / sums[:, 0])


def _contacts(backend: Backend, marks: Array, owners: Array) -> Offers:
    """Pairs of different owners whose marks are neighbours."""
    xp = backend.xp
    near, squared = build_index(backend, marks, "exact").query(marks, min(CONTACTS + 1, len(marks)))
    rows, columns = xp.nonzero(owners[near] != owners[:, None])
    pairs = xp.stack([owners[rows], owners[near[rows, columns]]], axis=1)
    return Offers(pairs, xp.sqrt(squared[rows, columns].astype(float)), xp.zeros(len(pairs)))
