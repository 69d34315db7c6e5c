"""Exact search in any dimension, by matrix products.

Products give |q|^2 - 2 q.p + |p|^2 in float32, which cancels badly far from the origin. So they only
nominate candidates, which are ranked by direct differences, and a query that lies too far out for the
size of its neighbourhood is asked again with the origin moved next to it.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from mmc_gpu._arrays.batches import batches
from mmc_gpu._backends import Array, Backend

# (float32 points, float32 queries, k) -> (q, k) ids of about the nearest points, in any order
Nominate = Callable[[Array, Array, int], Array]

# This many neighbourhood radii from the origin, rounding is a thousandth of the squared radius.
_TRUSTED_RADII = 64
# Candidates beyond k, as a number and as a share of k, which take up that rounding.
_SPARE, _SPARE_SHARE = 8, 0.05
# The fewest queries per matrix product: enough to run it at full speed, unless the scores would pass this
# share of free memory.
_PRODUCT_ROWS, _PRODUCT_SHARE = 512, 1 / 16


class ExhaustiveIndex:
    """Compares every query with every point."""

    def __init__(self, backend: Backend, points: Array, nominate: Nominate, library: str) -> None:
        self._backend, self._points, self._nominate = backend, points, nominate
        self.library = library

    def query(self, queries: Array, k: int) -> tuple[Array, Array]:
        xp = self._backend.xp
        if not 1 <= k <= len(self._points):
            raise ValueError(f"Cannot find {k} neighbours among {len(self._points)} points.")
        if not len(queries):
            return xp.empty((0, k), dtype=xp.int32), xp.empty((0, k), dtype=xp.float32)
        queries = queries.astype(self._points.dtype, copy=False)
        # Trust is judged by the farthest candidate, since the k-th can be at a distance of zero.
        width = min(k + _SPARE + int(_SPARE_SHARE * k), len(self._points))
        ids, squared = self._query_around(None, queries, width)
        pending = xp.flatnonzero(_too_far(self._backend, queries, squared[:, -1]))
        while len(pending):
            origin = queries[pending[:1]]
            offsets = queries[pending] - origin
            far = _too_far(self._backend, offsets, squared[pending, -1])
            rows = pending[~far]
            ids[rows], squared[rows] = self._query_around(origin, queries[rows], width)
            pending = pending[far | _too_far(self._backend, offsets, squared[pending, -1])]
        return ids[:, :k].copy(), squared[:, :k].copy()

    def _query_around(self, origin: Array | None, queries: Array, k: int) -> tuple[Array, Array]:
        xp = self._backend.xp
        points, moved = (
            xp.ascontiguousarray(rows if origin is None else rows - origin, dtype=xp.float32)
            for rows in (self._points, queries)
        )
        return rank(self._backend, self._points, queries, self._nominate(points, moved, k))


def _too_far(backend: Backend, offsets: Array, squared_radii: Array) -> Array:
    return backend.xp.einsum("ij,ij->i", offsets, offsets) / _TRUSTED_RADII**2 > squared_radii


def rank(backend: Backend, points: Array, queries: Array, candidates: Array) -> tuple[Array, Array]:
    """Each query's candidates and squared distances, sorted by direct differences and then by id."""
    xp = backend.xp
    keys = xp.empty(candidates.shape, dtype=xp.int64)
    for rows in batches(backend, len(queries), 8 * candidates.shape[1] * points.shape[1]):
        steps = points.take(candidates[rows], axis=0)
        steps -= queries[rows, None]
        bits = (
            xp.einsum("ijk,ijk->ij", steps, steps).astype(xp.float32).view(xp.int32)
        )  # they sort as the distances do
        keys[rows] = xp.sort(bits.astype(xp.int64) << 32 | candidates[rows], axis=1)
    return keys.astype(xp.int32), (keys >> 32).astype(xp.int32).view(xp.float32)


def nominate_by_products(backend: Backend, points: Array, queries: Array, k: int) -> Array:
    """The points with the largest q.p - |p|^2 / 2, which are the nearest."""
    xp = backend.xp
    n = len(points)
    half_norms = xp.empty(n, dtype=xp.float32)
    for rows in batches(backend, n, 4 * points.shape[1]):
        half_norms[rows] = 0.5 * (points[rows] * points[rows]).sum(axis=1)
    ids = xp.empty((len(queries), k), dtype=xp.int32)
    fewest = max(1, min(_PRODUCT_ROWS, int(backend.free_bytes() * _PRODUCT_SHARE) // (4 * n)))
    step = max(fewest, next(batches(backend, len(queries), 16 * n)).stop)
    for start in range(0, len(queries), step):
        scores = queries[start : start + step] @ points.T
        scores -= half_norms
        ids[start : start + step] = _largest_by_groups(backend, scores, k)
    return ids


def _largest_by_groups(backend: Backend, scores: Array, k: int) -> Array:
    """The columns of each row's `k` largest scores, which lie in the `k` groups with the largest maxima.

    Group g is columns g, g + groups, ..., so that maxima are taken along contiguous memory. The few columns
    left over go straight to the final.
    """
    xp = backend.xp
    count, n = scores.shape
    size = math.isqrt(n // k)
    groups = n // size
    maxima = scores[:, : size * groups].reshape(count, size, groups).max(axis=1)
    members = _largest(backend, maxima, k)[:, :, None] + groups * xp.arange(size)
    left_over = xp.broadcast_to(xp.arange(size * groups, n), (count, n - size * groups))
    finalists = xp.concatenate([members.reshape(count, -1), left_over], axis=1)
    best = _largest(backend, xp.take_along_axis(scores, finalists, axis=1), k)
    return xp.take_along_axis(finalists, best, axis=1)


def _largest(backend: Backend, scores: Array, k: int) -> Array:
    return backend.xp.argpartition(-scores, k - 1, axis=1)[:, :k]
