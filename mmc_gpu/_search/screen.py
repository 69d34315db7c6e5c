"""Exact search on a GPU, screened by products in half precision, which its tensor cores make very fast.

The products only nominate candidates, which are ranked by direct differences. Where rounding could have
hidden a nearer point, the query is swept.
"""

from __future__ import annotations

import functools

import numpy as np

from mmc_gpu._arrays.batches import batches
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.exhaustive import rank
from mmc_gpu._search.sweep import SweepIndex, check_request
from mmc_gpu.kernels.sweeps import least_in_rows

SPARE = 31  # candidates beyond k, or half of k if that is more
SAMPLE = 256  # points that give the origin and the unit
USUAL, FARTHEST = 4.0, 170.0  # lengths: that of a typical row, and the most whose products fit a float16
ROUNDING, SUMMING = 2.0**-10, 2.0**-18  # twice the error of a float16, and more than that of 256 sums
SCORES = 2**30  # in one product, at most
FEWEST_ROWS = 512  # of a product. cuBLAS may split a small one, and add its parts in float16.


class ScreenedIndex:
    library = "half-precision products"

    def __init__(self, backend: Backend, points: Array) -> None:
        self._backend, self._points, self._sweep = backend, points, SweepIndex(backend, points)
        sample = backend.to_host(points[:: -(-len(points) // SAMPLE)]).astype(np.float64)
        centre = np.median(sample, axis=0)
        self._unit = float(np.median(np.linalg.norm(sample - centre, axis=1))) / USUAL or 1.0
        self._centre = backend.xp.asarray(centre, points.dtype)

    def query(self, queries: Array, k: int) -> tuple[Array, Array]:
        ids, squared, unsure = self.screen(queries, k)
        if len(unsure):
            ids[unsure], squared[unsure] = self._sweep.query(queries[unsure], k)
        return ids, squared

    def screen(self, queries: Array, k: int) -> tuple[Array, Array, Array]:
        """Also the queries whose answers are in doubt."""
        backend, xp, (n, d) = self._backend, self._backend.xp, self._points.shape
        check_request(n, k)
        queries, count = queries.astype(self._points.dtype, copy=False), min(k + max(SPARE, k // 2), n)
        rows, lengths = self._rounded(queries, len(queries) + FEWEST_ROWS, is_query=True)
        keys, columns = xp.empty((len(queries), count), xp.int64), self._columns
        step = max(FEWEST_ROWS, min(SCORES, backend.free_bytes() // 16) // len(columns))
        for start in range(0, len(queries), step):
            scores, left = (rows[start : start + step] @ columns.T).view(xp.int64), len(queries) - start
            backend.launch(least_in_rows, min(step, left), scores, scores.shape[1], count, keys[start:])
        ids, squared = (
            each[:, :k].copy() for each in rank(backend, self._points, queries, keys.astype(xp.int32))
        )
        # Every other point scored at least this. It must be more than the k-th could have, at worst.
        others = 2 * (keys[:, -1] >> 32).astype(xp.int16).view(xp.float16).astype(xp.float64)
        radii = xp.sqrt(squared[:, -1].astype(xp.float64)) / self._unit
        summing = SUMMING * max(d / 256, 1) * ((2 * lengths + radii) ** 2 + 1)
        worst = (radii + ROUNDING * (lengths + radii)) ** 2 + summing
        return ids, squared, xp.flatnonzero((worst * (1 + ROUNDING) >= others) & (count < n))

    @functools.cached_property
    def _columns(self) -> Array:
        n = len(self._points)
        columns = self._rounded(self._points, n + -n % 8, is_query=False)[0]
        columns[n:, -4] = np.finfo(np.float16).max  # the padding scores more than any point
        return columns

    def _rounded(self, given: Array, count: int, is_query: bool) -> tuple[Array, Array]:
        """Rows whose products are half their squared distances, and their lengths.

        Each ends with its own half square, in two parts. A far row is drawn in, which lengthens no distance.
        """
        backend, xp, (n, d) = self._backend, self._backend.xp, given.shape
        rows, lengths = xp.zeros((count, d + 4 + -(d + 4) % 8), xp.float16), xp.empty(n)
        for batch in batches(backend, n, 32 * d):
            moved = (given[batch] - self._centre).astype(xp.float64) / self._unit
            lengths[batch] = xp.sqrt((moved * moved).sum(axis=1))
            rounded = (moved * (FARTHEST / xp.maximum(lengths[batch], FARTHEST))[:, None]).astype(xp.float16)
            halves, own = (
                xp.square(rounded.astype(xp.float32)).sum(axis=1, dtype=xp.float64) / 2,
                -2 if is_query else -4,
            )
            rows[batch, :d], rows[batch, -4:] = -rounded if is_query else rounded, 1
            rows[batch, own] = high = halves.astype(xp.float16)
            rows[batch, own + 1] = halves - high
        return rows, lengths
