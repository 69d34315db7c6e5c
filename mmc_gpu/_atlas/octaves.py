"""The cloud at ever coarser scales. Means even out the lines and steps that an instrument draws."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import build_index

COARSENING = 4  # cells of one octave to a cell of the next: twice the spacing on a surface


@dataclass
class Octave:
    """Cell i gathers the points around point `i * stride` of the cloud, which stands for it."""

    means: Array  # (c, d)
    parents: Array  # this octave's cell for each cell of the one before
    stride: int
    spreads: Array  # (c,) the mean squared distance of a cell's points from their mean


def octaves(backend: Backend, points: Array, fewest: int) -> Iterator[Octave]:
    """The points themselves, then coarser cells while there are `fewest`. Needs space-filling order.

    Cells follow the local spacing and no grid, so neither distant points nor the axes set their size.
    """
    xp = backend.xp
    octave, weights = Octave(points, None, 1, xp.zeros(len(points))), xp.ones(len(points))
    while len(finer := octave.means) >= fewest:
        yield octave
        sites = finer[::COARSENING]
        parents = build_index(backend, sites, "exact").query(finer, 1)[0][:, 0]
        parents[::COARSENING] = xp.arange(len(sites))  # even where means coincide
        cells = Groups(backend, parents, len(sites))
        totals = cells.sum(weights)
        means = cells.sum(finer * weights[:, None]) / totals[:, None]
        spreads = (
            cells.sum(weights * (octave.spreads + xp.square(finer - means[parents]).sum(axis=1))) / totals
        )
        octave, weights = Octave(means, parents, octave.stride * COARSENING, spreads), totals
