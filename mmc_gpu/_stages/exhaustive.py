"""Exact search in any dimension, by matrix products.

Products give |q|^2 - 2 q.p + |p|^2 in float32, which cancels badly far from the origin. So they only
nominate candidates, which are ranked by direct differences, and a query that lies too far out for the
size of its neighbourhood is asked again with the origin moved next to it.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from mmc_gpu._backends import Array, Backend
from mmc_gpu._stages.batches import batches

# (float32 points, float32 queries, k) -> (q, k) ids of about the nearest points, in any order
Nominate = Callable[[Array, Array, int], Array]

# This many neighbourhood radii from the origin, rounding is a thousandth of the squared radius.
_TRUSTED_RADII = 64
# Candidates beyond k, as a number and as a share of k, which take up that rounding.
_SPARE, _SPARE_SHARE = 8, 0.05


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
        ids, squared = self._query_around(None, queries, k)
        pending = xp.flatnonzero(~_trusted(queries, squared[:, -1]))
        while len(pending):
            origin = queries[pending[:1]]
            offsets = queries[pending] - origin
            near = _trusted(offsets, squared[pending, -1])
            rows = pending[near]
            ids[rows], squared[rows] = self._query_around(origin, queries[rows], k)
            pending = pending[~(near & _trusted(offsets, squared[pending, -1]))]
        return ids, squared

    def _query_around(self, origin: Array | None, queries: Array, k: int) -> tuple[Array, Array]:
        xp = self._backend.xp
        points, moved = (
            xp.ascontiguousarray(rows if origin is None else rows - origin, dtype=xp.float32)
            for rows in (self._points, queries)
        )
        candidates = self._nominate(points, moved, min(k + _SPARE + int(_SPARE_SHARE * k), len(points)))
        return rank(self._backend, self._points, queries, candidates, k)


def _trusted(offsets: Array, squared_radii: Array) -> Array:
    return (offsets * offsets).sum(axis=1) / _TRUSTED_RADII**2 <= squared_radii


def rank(backend: Backend, points: Array, queries: Array, candidates: Array, k: int) -> tuple[Array, Array]:
    """The `k` nearest of each query's candidates, by direct differences. Ties go to the lower id."""
    xp = backend.xp
    keys = xp.empty((len(queries), k), dtype=xp.int64)
    for rows in batches(backend, len(queries), 8 * candidates.shape[1] * points.shape[1]):
        steps = points.take(candidates[rows], axis=0)
        steps -= queries[rows, None]
        steps *= steps
        bits = steps.sum(axis=2).astype(xp.float32).view(xp.int32)  # they sort as the distances do
        keys[rows] = xp.sort(bits.astype(xp.int64) << 32 | candidates[rows], axis=1)[:, :k]
    return keys.astype(xp.int32), (keys >> 32).astype(xp.int32).view(xp.float32)


def nominate_by_products(backend: Backend, points: Array, queries: Array, k: int) -> Array:
    """Select in two steps, since the k best scores lie in the k groups with the best maxima."""
    xp = backend.xp
    n = len(points)
    group_size = math.isqrt(n // k)
    groups = -(-n // group_size)
    half_norms = xp.empty(n, dtype=xp.float32)
    for rows in batches(backend, n, 4 * points.shape[1]):
        half_norms[rows] = 0.5 * (points[rows] * points[rows]).sum(axis=1)
    ids = xp.empty((len(queries), k), dtype=xp.int32)
    for rows in batches(backend, len(queries), 4 * n, at_least=64):
        scores = queries[rows] @ points.T
        scores -= half_norms
        count = len(scores)
        # Group g is points g, g + groups, ..., so that maxima are taken along contiguous memory.
        maxima = xp.full((count, groups), -xp.inf, dtype=xp.float32)
        for start in range(0, n, groups):
            part = scores[:, start : start + groups]
            xp.maximum(maxima[:, : part.shape[1]], part, out=maxima[:, : part.shape[1]])
        members = (_largest(backend, maxima, k)[:, :, None] + groups * xp.arange(group_size)).reshape(
            count, -1
        )
        finalists = xp.take_along_axis(scores, xp.minimum(members, n - 1), axis=1)
        best = _largest(backend, xp.where(members < n, finalists, -xp.inf), k)
        ids[rows] = xp.take_along_axis(members, best, axis=1)
    return ids


def _largest(backend: Backend, scores: Array, k: int) -> Array:
    return backend.xp.argpartition(-scores, k - 1, axis=1)[:, :k]
