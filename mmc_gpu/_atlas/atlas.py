"""Cover cells with patches, and group those into pieces: whole curves and surfaces.

Several octaves are grown at once. They share the tables, and nothing else.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mmc_gpu._arrays.phases import accumulate
from mmc_gpu._atlas.assignment import (
    INLIER,
    REACH,
    STRAY,
    Assignment,
    Rivals,
    assign,
    find_rivals,
    is_within,
    likeliest,
    settle,
)
from mmc_gpu._atlas.forest import Forest, plant_forest
from mmc_gpu._atlas.links import Links, link
from mmc_gpu._atlas.merging import Offers
from mmc_gpu._atlas.octaves import MOST_OCTAVES, octave_of
from mmc_gpu._atlas.patches import Patch
from mmc_gpu._atlas.pipes import Strip, merge_pipes
from mmc_gpu._atlas.refitting import halve_overgrown, refit
from mmc_gpu._atlas.seams import merge_flats, merge_seams, open_seams, weigh_seams
from mmc_gpu._atlas.seeds import SIZE, find_seeds
from mmc_gpu._atlas.shadows import NEAREST, Nearby, merge_across_shadows
from mmc_gpu._atlas.splices import splice
from mmc_gpu._atlas.widening import Wide, widen
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.graph import PathRule
from mmc_gpu._search.boxes import Tree, build
from mmc_gpu.kernels.programs import Records, Team, atomic_add, items, program, width

WARM_UP = 2  # rounds of assigning and refitting before the first join
ROUGHEST = 0.45  # twice a seed's thickness; a patch beyond it is too noisy for this octave, or in foliage
SHARED = 3.0  # standard deviations within which another piece's chart explains a point too
REDUNDANT = 0.7  # a piece is dropped when larger ones explain this share of its points


@dataclass
class Ground:
    """What an atlas grows on."""

    backend: Backend
    cells: Array
    tree: Tree  # over these cells, and maybe over other octaves
    most: int  # dimensions that a patch may have
    floor: float  # the least noise variance
    rule: PathRule

    @property
    def d(self) -> int:
        return int(self.cells.shape[1] - 1)


@dataclass
class Atlas:
    patches: Records[Patch]  # each names its piece by the row of one of them
    links: Links
    assignment: Assignment


def grow_atlas(ground: Ground, patches: Records[Patch], rounds: int) -> Atlas | None:
    """Grow seeds into an atlas, in so many rounds of merging, or give None if none of them lasts."""
    backend, cells, atlas = ground.backend, ground.cells, None
    found = Assignment.empty(backend, len(cells))
    settle(backend, cells, patches, found, is_for_all=True)
    for turn in range(WARM_UP + rounds):
        if turn >= WARM_UP:
            patches = _sow_again(ground, patches, found)
        patches = refit(
            backend, cells, patches, halve_overgrown(backend, patches), found, ground.floor, ROUGHEST
        )
        if not len(patches):
            return None
        if turn >= WARM_UP:
            atlas = find_pieces(ground, patches, found)
        else:
            settle(backend, cells, patches, found, is_for_all=True)
    return atlas


def _sow_again(ground: Ground, patches: Records[Patch], found: Assignment) -> Records[Patch]:
    """Look for seeds among the cells left over: a sparse wire's neighbours lie on denser things."""
    backend, xp, cells = ground.backend, ground.backend.xp, ground.cells
    offsets, ends = xp.zeros(len(cells) + 1, xp.int32), xp.zeros(MOST_OCTAVES, xp.int32)
    backend.run(_count_left, cells, found, offsets, ends)
    sizes = np.diff(np.maximum.accumulate(backend.to_host(ends)), prepend=0).tolist()
    if not any(sizes):
        return patches
    left = Tree.unbuilt(backend, xp.empty((sum(sizes), ground.d + 1)))
    backend.run(_take_left, cells, offsets, found, left)
    if max(sizes) >= SIZE:
        patches = find_seeds(backend, left, sizes, ground.most, ground.floor, patches).patches
    settle(backend, cells, patches, found, is_for_all=False)
    return patches


@program
def _count_left(team: Team, cells: Array, found: Assignment, offsets: Array, ends: Array) -> None:
    for cell in items(team, len(cells)):
        offsets[cell + 1] = found.homes[cell] >= 0 and not is_within(found, cell, STRAY, STRAY)
    accumulate(team, offsets)
    for cell in items(team, len(cells)):
        if cell + 1 == len(cells) or octave_of(cells[cell + 1]) != octave_of(cells[cell]):
            ends[octave_of(cells[cell])] = offsets[cell + 1]


@program
def _take_left(team: Team, cells: Array, offsets: Array, found: Assignment, left: Tree) -> None:
    for cell in items(team, len(cells)):
        if offsets[cell + 1] > offsets[cell]:
            found.homes[cell] = -1
            for axis in range(width(cells)):
                left.points[offsets[cell], axis] = cells[cell, axis]
    build(team, left)


def find_pieces(ground: Ground, patches: Records[Patch], found: Assignment, names: int = 0) -> Atlas:
    """Merge the patches and keep the pieces that are needed. Given `names` of pieces, start from those."""
    backend, xp, cells = ground.backend, ground.backend.xp, ground.cells
    rivals = find_rivals(backend, cells, patches, found)
    links = link(backend, patches, rivals, ground.rule)
    wide = Records.empty(xp, Wide, len(patches), ground.d)
    forest = _merged(ground, patches, rivals.near, wide, links, names)
    backend.run(_widen_all, forest.labels, patches, cells, rivals.near, wide)
    backend.run(assign, cells, patches, rivals, found, True)
    backend.run(_drop_redundant, forest, patches, cells, rivals, found, xp.zeros((len(patches), 2), xp.int32))
    settle(backend, cells, patches, found, is_for_all=False)
    return Atlas(patches, links, found)


def _merged(
    ground: Ground, patches: Records[Patch], near: Array, wide: Records[Wide], links: Links, names: int
) -> Forest:
    backend, xp, count = ground.backend, ground.backend.xp, len(patches)
    forest = plant_forest(backend, patches, ground.d, names)
    backend.run(merge_flats, forest, *open_seams(backend, forest.labels, patches, links, 2))
    seams, offers = open_seams(backend, forest.labels, patches, links, 1)
    backend.run(weigh_seams, forest, patches, ground.cells, near, wide, seams)
    backend.run(merge_seams, forest, seams, offers)
    del seams, offers
    splice(backend, forest, patches, ground.cells, ground.tree)
    if names:
        nearby, offers = (
            Nearby.empty(backend, count, ground.d, NEAREST),
            Offers.empty(backend, NEAREST * count),
        )
        backend.run(merge_across_shadows, forest, nearby, offers)
        if ground.d == 3:
            backend.run(
                merge_pipes, forest, patches, ground.cells, nearby, offers, Records.empty(xp, Strip, count)
            )
    return forest


@program
def _widen_all(
    team: Team, labels: Array, patches: Records[Patch], cells: Array, near: Array, wide: Records[Wide]
) -> None:
    for row in items(team, len(patches)):
        if labels[row] >= 0:
            widen(wide[row], row, patches, cells, near[row], labels)
    for row in items(team, len(patches)):
        if labels[row] >= 0:
            patches[row].chart, patches[row].piece = wide[row].chart, labels[row]


@program
def _drop_redundant(
    team: Team,
    forest: Forest,
    patches: Records[Patch],
    cells: Array,
    rivals: Rivals,
    found: Assignment,
    counts: Array,
) -> None:
    """A piece must explain points that larger ones cannot. The others straddle a crossing or a ridge."""
    labels, is_outranked = forest.labels, forest.has_grown  # free after the merges
    for row in items(team, len(patches)):
        if labels[row] >= 0:
            rivals.claims[row].rank = forest.pieces[labels[row]].size << 32 | labels[row]
    for row in items(team, len(patches)):
        is_outranked[row] = 0
        for at in range(rivals.offsets[row], rivals.offsets[row + 1]):
            is_outranked[row] |= rivals.claims[rivals.every[at]].rank > rivals.claims[row].rank
    for cell in items(team, len(cells)):
        if is_within(found, cell, INLIER, REACH):
            home, height, reach = found.homes[cell], math.inf, math.inf
            if is_outranked[home]:
                _, height, reach = likeliest(cells[cell], home, patches, rivals, rivals.claims[home].rank)
            atomic_add(counts[home], int(height <= SHARED and reach <= STRAY), 1)
    for row in items(team, len(patches)):
        for is_shared in range(2 if labels[row] >= 0 and labels[row] != row else 0):
            atomic_add(counts[labels[row]], is_shared, counts[row, is_shared])
    for row in items(team, len(patches)):
        if labels[row] >= 0 and counts[labels[row], 1] >= REDUNDANT * (
            counts[labels[row], 0] + counts[labels[row], 1]
        ):
            patches[row].dimension = 0
