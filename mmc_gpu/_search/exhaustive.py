"""Exact search by FAISS's matrix products.

Products give |q|^2 - 2 q.p + |p|^2 in float32, which cancels badly far from the origin. So they only
nominate candidates, which are ranked by direct differences, and a query that lies too far out for the
size of its neighbourhood is asked again with the origin moved next to it.
"""

from __future__ import annotations

from collections.abc import Callable

from mmc_gpu._arrays.batches import batches
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.sweep import check_request, unpack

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
        check_request(len(self._points), k)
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
    return unpack(keys)
