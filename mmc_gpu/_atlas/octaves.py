"""The cloud at ever coarser scales. Means even out the lines and steps that an instrument draws."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from mmc_gpu._arrays.phases import Lists, list_by_label
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.boxes import APART, Tree, build
from mmc_gpu._search.tree import fill_with_nearest, tree_over
from mmc_gpu.kernels.programs import Team, items, program, routine, width

COARSENING = 4  # cells of one octave to a cell of the next: twice the spacing on a surface
COINCIDENT = 1e-37  # squared; the search cannot tell closer cells apart, and would give them all to one site
MOST_OCTAVES = 16  # ids are int32


class Cells(NamedTuple):
    """Cell i of an octave gathers the points around point `i * stride_of(octave)`, which stands for it."""

    means: Array  # (c, d + 1); octaves lie apart along the last axis, so that one search serves them all
    parents: Array  # its cell among those of the next octave
    weights: Array  # its points
    spreads: Array  # their mean squared distance from the mean


@dataclass
class Octaves:
    """The cells of all octaves in one table, from the points themselves up."""

    cells: Cells
    tree: Tree
    sizes: list[int]

    @property
    def starts(self) -> list[int]:
        return [0, *accumulate(self.sizes)]


@routine
def octave_of(cell: Array) -> int:
    return int(cell[len(cell) - 1] / APART)


@routine
def stride_of(octave: int) -> int:
    stride = 1
    for _ in range(octave):
        stride *= COARSENING
    return stride


def stack_octaves(backend: Backend, points: Array, fewest: int) -> Octaves:
    """The points, in space-filling order, then coarser cells while there are `fewest`.

    Cells follow the local spacing and no grid, so neither distant points nor the axes set their size.
    """
    xp, sizes = backend.xp, [len(points)]
    while (size := -(-sizes[-1] // COARSENING)) >= fewest:
        sizes.append(size)
    count = sum(sizes)
    parents, weights = xp.empty((2, count), xp.int32)
    cells = Cells(xp.empty((count, points.shape[1] + 1)), parents, weights, xp.empty(count))
    finer, start = Cells(*(column[: len(points)] for column in cells)), len(points)
    backend.run(_copy_points, points, finer)
    for size in sizes[1:]:
        coarser = Cells(*(column[start : start + size] for column in cells))
        sites = Tree.unbuilt(backend, coarser.means)
        backend.run(_pick_sites, finer, sites)
        fill_with_nearest(backend, sites, finer.means, finer.parents)
        backend.run(_average, finer, Lists.empty(backend, size, len(finer.means)), coarser)
        finer, start = coarser, start + size
    return Octaves(cells, tree_over(backend, cells.means), sizes)


@program
def _copy_points(team: Team, points: Array, cells: Cells) -> None:
    for point in items(team, len(points)):
        for axis in range(width(points) + 1):
            cells.means[point, axis] = points[point, axis] if axis < width(points) else 0.0
        cells.weights[point], cells.spreads[point] = 1, 0.0


@program
def _pick_sites(team: Team, finer: Cells, sites: Tree) -> None:
    for site in items(team, len(sites.points)):
        first = site * COARSENING
        for axis in range(width(sites.points)):
            sites.points[site, axis] = finer.means[first, axis]
        for cell in range(first, min(first + COARSENING, len(finer.means))):
            apart = 0.0
            for axis in range(width(sites.points)):
                apart += (finer.means[cell, axis] - finer.means[first, axis]) ** 2
            finer.parents[cell] = site if apart < COINCIDENT else -1
    build(team, sites)


@program
def _average(team: Team, finer: Cells, children: Lists, coarser: Cells) -> None:
    d = width(finer.means) - 1
    list_by_label(team, finer.parents, children)
    for cell in items(team, len(coarser.means)):
        start, stop, weight, spread = children.offsets[cell], children.offsets[cell + 1], 0, 0.0
        for at in range(start, stop):
            weight += finer.weights[children.members[at]]
            spread += finer.weights[children.members[at]] * finer.spreads[children.members[at]]
        for axis in range(d):
            mean = 0.0
            for at in range(start, stop):
                mean += finer.means[children.members[at], axis] * finer.weights[children.members[at]]
            mean /= weight
            for at in range(start, stop):
                spread += (
                    finer.weights[children.members[at]]
                    * (finer.means[children.members[at], axis] - mean) ** 2
                )
            coarser.means[cell, axis] = mean
        coarser.means[cell, d] += APART
        coarser.weights[cell], coarser.spreads[cell] = weight, spread / weight
