"""Cover a cloud with patches, and group them into pieces: whole curves and surfaces."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.groups import Groups, renumber, tally
from mmc_gpu._atlas import seams
from mmc_gpu._atlas.facets import merge_flat
from mmc_gpu._atlas.patches import (
    INLIER,
    Assignment,
    Patches,
    assign,
    choose,
    fit_patches,
    nearest_patches,
    refit,
    rival_pairs,
    widen,
)
from mmc_gpu._atlas.seeds import Seeds
from mmc_gpu._atlas.splices import splice
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.graph import PathRule

WARM_UP = 2  # rounds of assigning and refitting before the first join
ROUNDS = 2  # of joining; the first drops false pieces, so that true ones meet in the second
FEW_PATCHES = 5000  # below this the rounds are doubled: they are cheap, and each patch matters more
SHARED = 3.0  # standard deviations within which another piece's chart explains a point too
REDUNDANT = 0.7  # a piece is dropped when larger ones explain this share of its points
STRAY = 6.0  # standard deviations from its chart, or from its patch, beyond which a point is clutter


@dataclass
class Atlas:
    patches: Patches
    links: seams.Links
    pieces: Array  # the piece of each patch
    count: int  # of pieces
    homes: Array  # (n,) the patch of each point
    explained: Array  # (n,) whether the point lies on it


def build_atlas(
    backend: Backend, points: Array, quantum: float, seeds: Seeds, rule: PathRule
) -> Atlas | None:
    """Grow the seeds into an atlas, or give None if none of them lasts."""
    patches = fit_patches(backend, points, seeds.members, seeds.dimensions, seeds.sizes, quantum)
    assignment = assign(backend, points, backend.xp.full(len(points), -1, backend.xp.int32), patches)
    for turn in range(WARM_UP + ROUNDS * (2 if len(patches) < FEW_PATCHES else 1)):
        patches, samples, homes = refit(backend, points, assignment, patches, quantum)
        if not len(patches):
            return None
        if turn >= WARM_UP:
            patches, links, pieces, homes = _find_pieces(backend, points, patches, samples, homes, rule)
        assignment = assign(backend, points, homes, patches)
    return Atlas(
        patches,
        links,
        pieces,
        int(pieces.max()) + 1,
        assignment.homes,
        assignment.within(patches, STRAY, STRAY),
    )


def _find_pieces(
    backend: Backend, points: Array, patches: Patches, samples: Array, homes: Array, rule: PathRule
) -> tuple[Patches, seams.Links, Array, Array]:
    """The patches of the pieces that are needed, with their links and pieces, and the points' homes."""
    near = nearest_patches(backend, patches)
    rivals = rival_pairs(backend, near)
    links = seams.link(backend, patches, rivals, rule)
    count, pieces = _join(backend, points, patches, samples, near, links)
    count, pieces = splice(backend, points, patches, samples, count, pieces)
    patches = widen(backend, points, patches, samples, near, pieces)
    assignment = assign(backend, points, homes, patches, rivals)
    needed = _needed(backend, points, assignment, patches, rivals, pieces, count)
    kept = needed[pieces]
    numbers = renumber(backend, kept)
    links = links[kept[links.pairs[:, 0]] & kept[links.pairs[:, 1]]]
    links.pairs = numbers[links.pairs]
    return patches[kept], links, renumber(backend, needed)[pieces[kept]], numbers.take(assignment.homes)


def _join(
    backend: Backend, points: Array, patches: Patches, samples: Array, near: Array, links: seams.Links
) -> tuple[int, Array]:
    """Flat facets come first: a chart widened within one does not round off a shallow crease beside it."""
    facets, facet_of = merge_flat(backend, patches, links.pairs[patches.dimensions[links.pairs[:, 0]] > 1])
    across = backend.xp.flatnonzero(facet_of[links.pairs[:, 0]] != facet_of[links.pairs[:, 1]])
    wide = widen(backend, points, patches, samples, near, facet_of)
    links.misfits[across] = seams.seam_misfits(backend, patches, wide, links.pairs[across])
    return seams.join(backend, links[across], facet_of, facets)


def _needed(
    backend: Backend,
    points: Array,
    assignment: Assignment,
    patches: Patches,
    rivals: Array,
    pieces: Array,
    count: int,
) -> Array:
    """Which pieces explain points that larger ones cannot. The others straddle a crossing or a ridge."""
    xp, (first, second) = backend.xp, rivals.T
    ranks = xp.argsort(xp.argsort(Groups(backend, pieces, count).sum(patches.sizes), kind="stable"))[pieces]
    heads, tails = xp.concatenate([first, second]), xp.concatenate([second, first])
    upward = ranks[tails] > ranks[heads]
    others = choose(backend, points, assignment.homes, patches, heads[upward], tails[upward])
    own, piece_of = assignment.within(patches, INLIER), pieces.take(assignment.homes)
    shared = own & others.within(patches, SHARED, STRAY)
    needed = tally(backend, piece_of[shared], count) < REDUNDANT * tally(backend, piece_of[own], count)
    needed[pieces[xp.argmax(ranks)]] = True
    return needed
