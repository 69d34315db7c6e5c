"""Space-filling order, which also brings duplicates together."""

from __future__ import annotations

from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.boxes import bound_runs, morton_codes

MAX_SPATIAL_DIM = 16  # above this, boxes prune too little to beat a matrix product
_LONGEST_RUN = 2048  # rows that one thread bounds; longer runs take two steps


def spatial_order(backend: Backend, points: Array) -> Array:
    """The int32 permutation that puts (m, d <= 16) points along a Z-order curve."""
    return order_with_duplicates(backend, points)[0]


def order_with_duplicates(backend: Backend, points: Array) -> tuple[Array, Array]:
    """The spatial order, and a mask over it that is false where a point repeats the one before.

    Points that share a cell of the curve are ordered again inside their own bounding box, until only
    duplicates share one. So neither a far outlier nor a dense spot can exhaust the curve's resolution,
    and the sequence of points does not depend on the order of the rows.
    """
    xp = backend.xp
    points = xp.ascontiguousarray(points, dtype=xp.float64)
    opens_cell = xp.arange(len(points), dtype=xp.int32) == 0
    codes = _codes(backend, points, opens_cell)
    order = xp.argsort(codes).astype(xp.int32)
    codes = codes.take(order)
    opens_cell[1:] = codes[1:] != codes[:-1]
    while len(crowded := _crowded_positions(backend, points, order, opens_cell)):
        rows, opens = order[crowded], opens_cell[crowded]
        codes = _codes(backend, points.take(rows, axis=0), opens)
        by_code = xp.argsort(codes)
        by_cell = by_code[xp.argsort(xp.cumsum(opens, dtype=xp.int32)[by_code], kind="stable")]
        codes = codes[by_cell]
        splits = codes[1:] != codes[:-1]
        if not (splits & ~opens[1:]).any():  # what is left differs by less than the smallest float
            break
        order[crowded] = rows[by_cell]
        opens_cell[crowded[1:][splits]] = True
    return order, opens_cell


def bound(backend: Backend, starts: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The boxes around the runs of boxes that begin at `starts`."""
    xp = backend.xp
    runs, dim = len(starts), lower.shape[1]
    edges = xp.full(runs + 1, len(lower), dtype=xp.int32)
    edges[:-1] = starts
    run_lower, run_upper = xp.empty((runs, dim)), xp.empty((runs, dim))
    backend.launch(bound_runs, runs, edges, lower, upper, dim, run_lower, run_upper)
    return run_lower, run_upper


def _codes(backend: Backend, points: Array, opens_cell: Array) -> Array:
    """Morton codes of points inside the bounding boxes of their cells, which are runs of rows."""
    xp = backend.xp
    n, dim = points.shape
    opens_piece = opens_cell.copy()
    opens_piece[::_LONGEST_RUN] = True
    pieces = xp.flatnonzero(opens_piece)
    boxes = bound(backend, xp.flatnonzero(opens_cell[pieces]), *bound(backend, pieces, points, points))
    cell_of = xp.cumsum(opens_cell, dtype=xp.int32)
    cell_of -= 1
    codes = xp.empty(n, dtype=xp.int64)
    backend.launch(morton_codes, n, points, cell_of, *boxes, dim, _dilated_bytes(backend, dim), codes)
    return codes


def _dilated_bytes(backend: Backend, dim: int) -> Array:
    """For each byte, its bits moved `dim` places apart, as far as an int64 holds them."""
    xp = backend.xp
    bits = xp.arange(min(8, 63 // dim))
    return (((xp.arange(256)[:, None] >> bits) & 1) << (bits * dim)).sum(axis=1)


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
