"""Patches compete for the points, as the centres of k-means do."""

from __future__ import annotations

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from mmc_gpu._arrays.phases import accumulate, sort_run
from mmc_gpu._atlas.charts import most_tangents, squared_height
from mmc_gpu._atlas.flats import along
from mmc_gpu._atlas.patches import Patch, noise_of, place
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.boxes import Tree, build, is_listed
from mmc_gpu._search.tree import fill_with_nearest, nearest
from mmc_gpu.kernels.programs import Long, Record, Records, Team, Vector, atomic_add, items, program, routine

RIVALS = 10  # nearest patches that a point may move to in one round
NEAR = RIVALS + 1
INLIER = 3.5  # standard deviations off the chart within which a point shapes its patch
REACH = 4.5  # the same from the centre; a patch's own points lie within about 2
STRAY = 6.0  # standard deviations from its chart, or from its patch, beyond which a point is clutter
CURVE_END = 3.0  # squared standard deviations from the centre to the end of an evenly filled curve
NARROWEST = 0.05  # share of a patch's largest variance added to the others, so that a sliver can grow


class Assignment(NamedTuple):
    homes: Array  # the likeliest patch of each cell, or -1
    heights: Array  # standard deviations from its chart, as if the noise had one axis
    reaches: Array  # standard deviations from its centre

    @classmethod
    def empty(cls, backend: Backend, count: int) -> Assignment:
        return cls(backend.xp.full(count, -1, np.int32), *backend.xp.empty((2, count), np.float32))


class Claim(Record):
    """What a patch needs to rule most points out, in little memory."""

    centre: Vector
    axes: Annotated[Any, np.float64, lambda d: (most_tangents(d), d)]  # over their standard deviations
    peak: float
    precision: float  # one over the noise variance
    rank: Long


class Rivals(NamedTuple):
    centres: Tree
    near: Array  # each patch itself and its nearest others
    offsets: Array  # of each patch in `every`,
    every: Array  # which holds its near ones, and then the others that it is near to
    claims: Records[Claim]


@routine
def is_within(found: Assignment, cell: int, height: float, reach: float) -> bool:
    return found.homes[cell] >= 0 and found.heights[cell] <= height and found.reaches[cell] <= reach


def settle(
    backend: Backend, cells: Array, patches: Records[Patch], found: Assignment, is_for_all: bool
) -> None:
    backend.run(assign, cells, patches, find_rivals(backend, cells, patches, found), found, is_for_all)


def find_rivals(backend: Backend, cells: Array, patches: Records[Patch], found: Assignment) -> Rivals:
    """Also gives each cell that has no home, or has lost it, the nearest patch as a start."""
    xp, count, d = backend.xp, len(patches), cells.shape[1] - 1
    centres = Tree.unbuilt(backend, xp.empty((count, d + 1)))
    backend.run(_place_centres, patches, centres, found)
    fill_with_nearest(backend, centres, cells, found.homes)
    near = nearest(backend, centres, centres.points, NEAR)[0]
    lists = xp.zeros(count + 1, xp.int32), xp.empty(2 * near.size, xp.int32)
    rivals = Rivals(centres, near, *lists, Records.empty(xp, Claim, count, d))
    backend.run(_list_rivals, rivals, xp.zeros((count, 2), xp.int32))
    return rivals


@program
def _place_centres(team: Team, patches: Records[Patch], centres: Tree, found: Assignment) -> None:
    for row in items(team, len(patches)):
        place(
            centres.points[row], patches[row].extent.centre, patches[row].octave, patches[row].dimension > 0
        )
    build(team, centres)
    for cell in items(team, len(found.homes)):
        if found.homes[cell] < 0 or patches[found.homes[cell]].dimension == 0:
            found.homes[cell], found.heights[cell], found.reaches[cell] = -1, math.inf, math.inf


@program
def _list_rivals(team: Team, rivals: Rivals, notes: Array) -> None:
    """`notes` get a bit for each near patch that does not list this one, and a count of the reverse."""
    near, offsets = rivals.near, rivals.offsets
    for row in items(team, len(near)):
        count = 0
        while count < NEAR and near[row, count] >= 0:
            if not is_listed(near, near[row, count], row):
                notes[row, 0] |= 1 << count
                atomic_add(offsets, near[row, count] + 1, 1)
            count += 1
        atomic_add(offsets, row + 1, count)
    accumulate(team, offsets)
    for row in items(team, len(near)):
        for rank in range(NEAR):
            other = near[row, rank]
            if other >= 0:
                rivals.every[offsets[row] + rank] = other
            if notes[row, 0] >> rank & 1:
                rivals.every[offsets[other + 1] - 1 - atomic_add(notes[other], 1, 1)] = row
    for row in items(team, len(near)):
        sort_run(rivals.every, offsets[row + 1] - notes[row, 1], offsets[row + 1])


@program
def assign(
    team: Team, cells: Array, patches: Records[Patch], rivals: Rivals, found: Assignment, is_for_all: bool
) -> None:
    """Move each cell, or only those that were lost, to the likeliest patch around its home."""
    for row in items(team, len(patches)):
        stake_claim(rivals.claims[row], patches[row])
    for cell in items(team, len(cells)):
        if found.homes[cell] >= 0 and (is_for_all or found.reaches[cell] == math.inf):
            found.homes[cell], found.heights[cell], found.reaches[cell] = likeliest(
                cells[cell], found.homes[cell], patches, rivals, -1
            )


@routine
def stake_claim(claim: Claim, patch: Patch) -> None:
    if patch.dimension == 0:
        return
    extent, volume = patch.extent, 1.0
    for a in range(len(extent.centre)):
        spread = math.sqrt(
            extent.variances[a] + NARROWEST * extent.variances[0] if a < patch.dimension else noise_of(patch)
        )
        volume *= spread
        for b in range(len(extent.centre) if a < len(claim.axes) else 0):
            claim.axes[a, b] = extent.frame[a, b] / spread if a < patch.dimension else 0.0
    claim.centre, claim.peak, claim.rank = extent.centre, patch.size / volume, 0
    claim.precision = 1 / noise_of(patch)


@routine
def squared_reach(claim: Claim, cell: Array) -> float:
    squared = 0.0
    for a in range(len(claim.axes)):
        squared += along(claim.axes[a], cell, claim.centre) ** 2
    return squared


@routine
def allowance(patch: Patch, reach: float) -> float:
    """A curve grows only at its ends, where its quadratic soon drifts off: allow more the further out."""
    return 1 + (reach / CURVE_END - 1) ** 2 if patch.dimension == 1 and reach > CURVE_END else 1.0


@routine
def likeliest(
    cell: Array, home: int, patches: Records[Patch], rivals: Rivals, above: int
) -> tuple[int, float, float]:
    """Among the home's rivals of a rank above that given, or -1. With the cell's height and reach there.

    Both densities have heavy tails, so that an exact chart can claim a distant point and one stray return
    cannot rule a patch out.
    """
    best, choice, best_height, best_reach = -1.0, -1, math.inf, math.inf
    for at in range(rivals.offsets[home], rivals.offsets[home + 1]):
        rival = rivals.every[at]
        if rivals.claims[rival].rank <= above:
            continue
        reach = squared_reach(rivals.claims[rival], cell)
        far = ((1 + reach / 8) ** 2) ** 2
        if rivals.claims[rival].peak > best * far:
            patch = patches[rival]
            height = squared_height(patch.chart, patch.dimension, cell) * rivals.claims[rival].precision
            density = rivals.claims[rival].peak / (far * (((1 + height * (1 / 14)) ** 2) ** 2) ** 2)
            if density > best:
                best, choice, best_height, best_reach = density, rival, height, reach
    if choice < 0:
        return choice, math.inf, math.inf
    # Noise in q axes lies about √q from the chart.
    usual = math.sqrt(len(cell) - 1 - patches[choice].dimension) - 1
    return (
        choice,
        math.sqrt(best_height / allowance(patches[choice], best_reach)) - usual,
        math.sqrt(best_reach),
    )
