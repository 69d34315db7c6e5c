"""The cloud at every scale: nested samples of it, and the cells around them."""

from __future__ import annotations

from typing import NamedTuple

from mmc_gpu._arrays.phases import Lists
from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import peek, routine


class Pyramid(NamedTuple):
    """Octaves of cells, finest first. A cell gathers about three *finer* ones, which may be points."""

    points: Array
    spacings: Array  # each point's mean distance from its nearest
    firsts: Array  # each octave's first cell, and then the number of cells
    near: Array  # (cells, NEAR) itself and the nearest others, and then -1
    supports: Array  # (cells, SUPPORT) the finer cells around its site, to which it is fitted
    children: Lists  # the finer cells that are nearest to its site
    owners: Array  # the cell that each point is a child of, and then the same for each cell, or -1
    contacts: Array  # (points + cells, COVER) a point and its nearest, and the same among each octave's sites

    @property
    def cells(self) -> int:
        return len(self.near)


@routine
def octave_count(pyramid: Pyramid) -> int:
    return len(pyramid.firsts) - 1


@routine
def span_of(pyramid: Pyramid, octave: int) -> tuple[int, int]:
    """Its first cell, and how many it has."""
    first = peek(pyramid.firsts, octave)
    return first, peek(pyramid.firsts, octave + 1) - first


@routine
def owner_of(pyramid: Pyramid, cell: int) -> int:
    return pyramid.owners[len(pyramid.points) + cell]
