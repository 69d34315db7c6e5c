"""Cover a cloud with patches, and group them into pieces: whole curves and surfaces."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._backends import Array, Backend
from mmc_gpu._stages import seams
from mmc_gpu._stages.facets import merge_flat
from mmc_gpu._stages.graph import PathRule
from mmc_gpu._stages.groups import Groups, renumber
from mmc_gpu._stages.patches import INLIER, Assignment, Patches, assign, choose, fit_patches, refit, rival_pairs, widen
from mmc_gpu._stages.seeds import Seeds
from mmc_gpu._stages.splices import splice

WARM_UP = 2  # rounds of assigning and refitting before the first join
ROUNDS = 3  # of joining; each drops false pieces, so that true ones meet in the next
REDUNDANT = 0.8  # a piece is dropped when larger ones explain this share of its points
STRAY = 6.0  # standard deviations from its chart, or from its patch, beyond which a point is clutter


@dataclass
class Atlas:
    patches: Patches
    links: seams.Links
    pieces: Array  # the piece of each patch
    count: int
    homes: Array  # (n,) the patch of each point
    explained: Array  # (n,) whether the point lies on it


def build_atlas(backend: Backend, points: Array, seeds: Seeds, rule: PathRule) -> Atlas | None:
    """Grow the seeds into an atlas, or give None if none of them lasts."""
    xp = backend.xp
    patches = fit_patches(backend, points, seeds.members, seeds.dimensions, seeds.sizes)
    homes = xp.full(len(points), -1, xp.int32)
    for turn in range(WARM_UP + ROUNDS):
        assignment = assign(backend, points, homes, patches)
        patches, members, homes = refit(backend, points, assignment, patches)
        if not len(patches):
            return None
        if turn < WARM_UP:
            continue
        links, count, pieces = _group(backend, points, patches, members, rule)
        count, pieces = splice(backend, points, patches, members, count, pieces)
        patches = widen(backend, points, patches, members, pieces)
        assignment = assign(backend, points, homes, patches)
        needed = _needed(backend, points, assignment, patches, pieces, count)
        numbers = renumber(backend, needed[pieces])
        patches, homes = patches[numbers >= 0], numbers[assignment.homes]
    links.pairs = numbers[links.pairs]
    assignment = assign(backend, points, homes, patches)
    return Atlas(
        patches,
        links[(links.pairs >= 0).all(axis=1)],
        renumber(backend, needed)[pieces[numbers >= 0]],
        int(needed.sum()),
        assignment.homes,
        assignment.within(patches, STRAY, STRAY),
    )


def _group(
    backend: Backend, points: Array, patches: Patches, members: Array, rule: PathRule
) -> tuple[seams.Links, int, Array]:
    """Flat facets come first: charts fitted within one do not round off a shallow crease beside it."""
    links = seams.link(backend, patches, rule)
    facets, facet_of = merge_flat(backend, patches, links.pairs[patches.dimensions[links.pairs[:, 0]] > 1])
    across = backend.xp.flatnonzero(facet_of[links.pairs[:, 0]] != facet_of[links.pairs[:, 1]])
    wide = widen(backend, points, patches, members, facet_of)
    links.misfits[across] = seams.seam_misfits(backend, patches, wide, links.pairs[across])
    return links, *seams.join(backend, links[across], facet_of, facets.sizes)


def _needed(
    backend: Backend, points: Array, assignment: Assignment, patches: Patches, pieces: Array, count: int
) -> Array:
    """Which pieces explain points that larger ones cannot. The others straddle a crossing or a ridge."""
    xp = backend.xp
    ranks = xp.argsort(xp.argsort(Groups(backend, pieces, count).sum(patches.sizes), kind="stable"))[pieces]
    first, second = rival_pairs(backend, patches).T
    heads, tails = xp.concatenate([first, second]), xp.concatenate([second, first])
    upward = ranks[tails] > ranks[heads]
    rivals = choose(backend, points, assignment.homes, patches, heads[upward], tails[upward])
    own, piece_of = assignment.within(patches, INLIER), pieces[assignment.homes]
    shared = own & rivals.within(patches, 3.0, STRAY)
    return Groups(backend, xp.where(shared, piece_of, -1), count).sizes <= REDUNDANT * Groups(backend, xp.where(own, piece_of, -1), count).sizes
