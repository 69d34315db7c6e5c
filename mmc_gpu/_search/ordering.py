"""Space-filling order, which also brings duplicates together."""

from __future__ import annotations

import math

import numpy as np

from mmc_gpu._arrays.phases import NO_KEY, from_sortable, shared_run, sortable
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import (
    Team,
    atomic_add,
    atomic_max,
    atomic_min,
    items,
    mark,
    program,
    routine,
    width,
)

MAX_SPATIAL_DIM = 16  # above this, boxes prune too little to beat a matrix product
# Just under 1 and near no simple fraction, so that the points of a regular grid do not fall on the walls
# between cells, where rounding would pick their side.
FILL = 0.9973205080756888


def spatial_order(backend: Backend, points: Array) -> Array:
    """The int32 permutation that puts (m, d <= 16) points along a Z-order curve."""
    return order_with_duplicates(backend, points)[0]


def order_with_duplicates(backend: Backend, points: Array) -> tuple[Array, Array, int]:
    """The spatial order, a mask over it that is false where a point repeats the one before, and its sum.

    Points that share a cell of the curve are ordered again inside their own bounding box, until only
    duplicates share one. So neither a far outlier nor a dense spot can exhaust the curve's resolution,
    and the sequence of points does not depend on the order of the rows.
    """
    xp = backend.xp
    points = xp.ascontiguousarray(points, dtype=xp.float64)
    order, notes = xp.empty(len(points), xp.int32), xp.zeros(2, xp.int32)
    codes, opens_cell = _codes(backend, points, order[:0], 1), xp.empty(len(points), bool)
    backend.run(_mark_cells, points, codes, xp.argsort(codes), order, opens_cell, notes)
    is_crowded, repeats = backend.to_host(notes).tolist()
    if not is_crowded:
        return order, opens_cell, len(points) - repeats
    while len(crowded := _crowded_positions(backend, points, order, opens_cell)):
        rows, opens = order[crowded], opens_cell[crowded]
        cell_of = xp.cumsum(opens, dtype=xp.int32) - 1
        codes = _codes(backend, points.take(rows, axis=0), cell_of, int(cell_of[-1]) + 1)
        by_code = xp.argsort(codes)
        by_cell = by_code[xp.argsort(cell_of[by_code], kind="stable")]
        codes = codes[by_cell]
        splits = codes[1:] != codes[:-1]
        if not (splits & ~opens[1:]).any():  # what is left differs by less than the smallest float
            break
        order[crowded] = rows[by_cell]
        opens_cell[crowded[1:][splits]] = True
    return order, opens_cell, int(opens_cell.sum())


def _codes(backend: Backend, points: Array, cell_of: Array, cells: int) -> Array:
    """Morton codes inside the bounding boxes of the points' cells. One cell needs no `cell_of`."""
    xp, dim = backend.xp, points.shape[1]
    places = np.arange(min(8, 63 // dim))
    dilated = (((np.arange(256)[:, None] >> places) & 1) << (places * dim)).sum(axis=1)
    codes = xp.empty(len(points), xp.int64)
    backend.run(_encode, points, cell_of, *xp.empty((2, cells * dim), xp.int64), xp.asarray(dilated), codes)
    return codes


@program
def _encode(
    team: Team, points: Array, cell_of: Array, lower: Array, upper: Array, dilated: Array, codes: Array
) -> None:
    """`dilated[byte]` holds the bits of `byte`, `dim` places apart."""
    dim = width(points)
    for wall in items(team, len(lower)):
        lower[wall], upper[wall] = NO_KEY, -NO_KEY
    length = shared_run(len(points))
    for run in items(team, (len(points) + length - 1) // length):
        start, stop = run * length, min(run * length + length, len(points))
        for at in range(run * length + 1, stop + 1):
            if at == stop or (len(cell_of) > 0 and cell_of[at] != cell_of[start]):
                _stretch_box(points, start, at, dim * cell_of[start] if len(cell_of) else 0, lower, upper)
                start = at
    places = min(63 // dim, 32)
    for point in items(team, len(points)):
        box, side, code = dim * cell_of[point] if len(cell_of) else 0, 5e-324, 0
        for axis in range(dim):
            side = max(side, from_sortable(upper[box + axis]) - from_sortable(lower[box + axis]))
        for axis in range(dim):
            fraction = (0.5 * points[point, axis] - from_sortable(lower[box + axis])) / side
            cell = int(fraction * FILL * (1 << places))
            for place in range(0, places, 8):
                code |= dilated[(cell >> place) & 255] << (place * dim + axis)
        codes[point] = code


@routine
def _stretch_box(points: Array, start: int, stop: int, box: int, lower: Array, upper: Array) -> None:
    """Coordinates are halved, so that no difference overflows."""
    for axis in range(width(points)):
        low, high = math.inf, -math.inf
        for point in range(start, stop):
            low, high = min(low, points[point, axis]), max(high, points[point, axis])
        atomic_min(lower, box + axis, sortable(0.5 * low))
        atomic_max(upper, box + axis, sortable(0.5 * high))


@program
def _mark_cells(
    team: Team, points: Array, codes: Array, ranked: Array, order: Array, opens_cell: Array, notes: Array
) -> None:
    """`notes` say whether a cell holds different points, and how many points open none."""
    for at in items(team, len(points)):
        point, before = ranked[at], ranked[max(at - 1, 0)]
        order[at], opens_cell[at] = point, at == 0 or codes[point] != codes[before]
        if not opens_cell[at]:
            atomic_add(notes, 1, 1)
            for axis in range(width(points)):
                if points[point, axis] != points[before, axis]:
                    mark(notes, 0, 1)


def _crowded_positions(backend: Backend, points: Array, order: Array, opens_cell: Array) -> Array:
    """The positions in `order` of every cell that holds different points."""
    xp = backend.xp
    later = xp.flatnonzero(~opens_cell)
    later = later[(points.take(order[later], axis=0) != points.take(order[later - 1], axis=0)).any(axis=1)]
    if not len(later):
        return later
    cell_of = xp.cumsum(opens_cell, dtype=xp.int32)
    is_crowded = xp.zeros(len(order) + 1, dtype=bool)
    is_crowded[cell_of[later]] = True
    return xp.flatnonzero(is_crowded.take(cell_of))
