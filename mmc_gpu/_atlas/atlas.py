"""Cover a cloud with patches, and group them into pieces: whole curves and surfaces."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

from mmc_gpu._arrays.groups import Groups, renumber, tally
from mmc_gpu._atlas.links import Links, link, seam_misfits
from mmc_gpu._atlas.merging import Forest, merge
from mmc_gpu._atlas.patches import (
    INLIER,
    OVERGROWN,
    Assignment,
    Patches,
    assign,
    choose,
    fit_patches,
    halve,
    nearest_patches,
    refit,
    rival_pairs,
    widen,
)
from mmc_gpu._atlas.pieces import pieces_of, pool
from mmc_gpu._atlas.pipes import pipe_price
from mmc_gpu._atlas.prices import FlatPrice, SeamPrice, shadow_price
from mmc_gpu._atlas.seeds import SIZE, Seeds, find_seeds
from mmc_gpu._atlas.splices import SplicePrice
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.graph import PathRule

WARM_UP = 2  # rounds of assigning and refitting before the first join
# Rounds of merging; the first drops false pieces, so that true ones meet in the next. The finish adds one.
ROUNDS, SMALL_ROUNDS = 1, 4
FEW_PATCHES = 5000  # below this an octave is small: its rounds are cheap, and each patch matters more
ROUGHEST = 0.45  # twice a seed's thickness; a patch beyond it is too noisy for this octave, or in foliage
SHARED = 3.0  # standard deviations within which another piece's chart explains a point too
REDUNDANT = 0.7  # a piece is dropped when larger ones explain this share of its points
STRAY = 6.0  # standard deviations from its chart, or from its patch, beyond which a point is clutter


@dataclass
class Atlas:
    patches: Patches
    links: Links
    pieces: Array  # the piece of each patch
    count: int  # of pieces
    assignment: Assignment

    @property
    def homes(self) -> Array:
        """The patch of each point."""
        return self.assignment.homes

    @cached_property
    def explained(self) -> Array:
        """Whether each point lies on its patch."""
        return self.assignment.within(self.patches, STRAY, STRAY)


def grow_atlas(
    backend: Backend, cells: Array, seeds: Seeds, most: int, floor: float, rule: PathRule
) -> Atlas | None:
    """Grow an octave's seeds into an atlas of its cells, or give None if none of them lasts."""
    xp, atlas = backend.xp, None
    if not len(seeds):
        return None
    patches = _sown(backend, cells, seeds, floor)
    assignment = assign(backend, cells, xp.full(len(cells), -1, xp.int32), patches)
    for turn in range(WARM_UP + (SMALL_ROUNDS if len(patches) < FEW_PATCHES else ROUNDS)):
        if turn >= WARM_UP:
            patches, assignment = _sow_again(backend, cells, patches, assignment, most, floor)
        is_overgrown = patches.sizes >= OVERGROWN * patches.dimensions
        homes, dimensions = halve(backend, cells, assignment.homes, patches, is_overgrown, axis=0)
        inliers = xp.where(assignment.within(patches, INLIER), homes, -1)
        patches, samples, homes, _ = refit(backend, cells, inliers, homes, dimensions, floor, ROUGHEST)
        if not len(patches):
            return None
        if turn >= WARM_UP:
            atlas = find_pieces(backend, cells, patches, samples, homes, rule)
            patches, assignment = atlas.patches, atlas.assignment
        else:
            assignment = assign(backend, cells, homes, patches)
    return atlas


def _sown(backend: Backend, cells: Array, seeds: Seeds, floor: float) -> Patches:
    return fit_patches(
        backend, cells, seeds.members, seeds.dimensions, backend.xp.full(len(seeds), SIZE), floor
    )


def _sow_again(
    backend: Backend, cells: Array, patches: Patches, assignment: Assignment, most: int, floor: float
) -> tuple[Patches, Assignment]:
    """Look for seeds among the cells left over: a sparse wire's neighbours lie on denser things."""
    left = backend.xp.flatnonzero(~assignment.within(patches, STRAY, STRAY))
    if len(left) < SIZE:
        return patches, assignment
    rest = cells[left]
    seeds = find_seeds(backend, rest, most, "exact")[0]
    if not len(seeds):
        return patches, assignment
    patches = Patches.concatenate(backend, [patches, _sown(backend, rest, seeds, floor)])
    assignment.homes[left] = -1
    return patches, assign(backend, cells, assignment.homes, patches)


def find_pieces(
    backend: Backend,
    points: Array,
    patches: Patches,
    samples: Array,
    homes: Array,
    rule: PathRule,
    start: Array | None = None,
) -> Atlas:
    """Merge the patches, or the pieces that `start` makes of them, and keep the pieces that are needed."""
    near = nearest_patches(backend, patches)
    rivals = rival_pairs(backend, near)
    links = link(backend, patches, rivals, rule)
    forest = _merged(backend, points, patches, samples, near, links, start)
    patches = widen(backend, points, patches, samples, near, forest.labels)
    assignment = assign(backend, points, homes, patches, rivals)
    needed = _needed(backend, points, assignment, patches, rivals, forest.labels, len(forest.pieces))
    kept = needed[forest.labels]
    numbers = renumber(backend, kept)
    links = links[kept[links.pairs[:, 0]] & kept[links.pairs[:, 1]]]
    links.pairs = numbers[links.pairs]
    patches, pieces = patches[kept], renumber(backend, needed)[forest.labels[kept]]
    assignment = assign(backend, points, numbers.take(assignment.homes), patches)
    return Atlas(patches, links, pieces, int(pieces.max()) + 1, assignment)


def _merged(
    backend: Backend,
    points: Array,
    patches: Patches,
    samples: Array,
    near: Array,
    links: Links,
    start: Array | None,
) -> Forest:
    xp = backend.xp
    forest = Forest(pieces_of(patches), xp.arange(len(patches), dtype=xp.int32))
    if start is not None:
        forest = Forest(pool(backend, forest.pieces, start, int(start.max()) + 1), start)
    # Flats come first: a chart widened within one does not round off a shallow crease beside it.
    on_surfaces = links[patches.dimensions[links.pairs[:, 0]] > 1]
    merge(backend, forest, FlatPrice(backend, on_surfaces.pairs, on_surfaces.closeness))
    across = links[forest.labels[links.pairs[:, 0]] != forest.labels[links.pairs[:, 1]]]
    wide = widen(backend, points, patches, samples, near, forest.labels)
    merge(
        backend,
        forest,
        SeamPrice(backend, across, seam_misfits(backend, patches, wide, across.pairs), forest),
    )
    curves = xp.flatnonzero((patches.dimensions == 1) & (forest.pieces.dimensions[forest.labels] == 1))
    if len(curves) > 1:
        merge(backend, forest, SplicePrice(backend, points, patches, samples, curves))
    if start is not None:
        merge(backend, forest, partial(shadow_price, backend))
    if start is not None and points.shape[1] == 3:
        merge(backend, forest, partial(pipe_price, backend, points, samples, patches.extents.frames[:, 2]))
    return forest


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
