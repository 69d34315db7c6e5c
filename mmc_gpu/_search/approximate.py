"""Approximate search in many dimensions, through an inverted file: FAISS's, or our own."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.exhaustive import rank

_CELLS_PER_ROOT = 4  # cells per sqrt(n), which balances the search for cells against the search in them
_TRAINING_PER_CELL = 40  # FAISS asks for at least 39
_TARGET_RECALL = 0.95
_FEWEST_PROBES, _MOST_PROBES = 3, 48  # the cap holds the cost to n ** 1.5 on data with no structure
TRIAL_QUERIES, TRIAL_K = 256, 32  # they measure recall to about 0.01


class ApproximateIndex:
    """Probes as many cells as a trial against exact search shows to be needed."""

    def __init__(self, backend: Backend, points: Array, make_file: Callable[..., Any], exact: Any) -> None:
        """`make_file` takes the points, a sample to train on, and the number of cells."""
        xp = backend.xp
        n = len(points)
        self._backend, self._exact = backend, exact
        self._points = xp.ascontiguousarray(points, dtype=xp.float32)
        self._cells = max(1, min(_CELLS_PER_ROOT * math.isqrt(n), n // _TRAINING_PER_CELL))
        sample = self._spread(_TRAINING_PER_CELL * self._cells)
        self.file = make_file(self._points, sample, self._cells)
        self.probes = _FEWEST_PROBES
        self.recall = self._raise_probes()
        self.library = f"{self.file.name} (recall {self.recall:.2f})"

    def query(self, queries: Array, k: int) -> tuple[Array, Array]:
        xp = self._backend.xp
        queries = xp.ascontiguousarray(queries, dtype=xp.float32)
        if not len(queries) or not 1 <= k <= len(self._points):
            return self._exact.query(queries, k)
        probes = math.ceil(self.probes * math.sqrt(max(1, k / TRIAL_K)))  # more neighbours span more cells
        ids, squared = self.file.search(queries, k, min(probes, self._cells))
        unfilled = xp.flatnonzero(ids[:, -1] < 0)  # the probed cells held fewer than k points
        if len(unfilled):
            ids[unfilled], squared[unfilled] = self._exact.query(queries[unfilled], k)
        return ids, squared

    def narrow(self, points: Array, exact: Any) -> None:
        """Once the file holds only these points. Their lists reach further, and may need more probes."""
        self._points, self._exact = points, exact
        if self.probes < _MOST_PROBES:
            self._raise_probes()

    def _spread(self, count: int) -> Array:
        n = len(self._points)
        return self._points[(2 * self._backend.xp.arange(count) + 1) * n // (2 * count)]

    def _raise_probes(self) -> float:
        """Double the probes until recall meets the target or they reach their cap, and return the recall."""
        queries, k = self._spread(TRIAL_QUERIES), min(TRIAL_K, len(self._points))
        radii = self._exact.query(queries, k)[1][:, -1:]
        while True:
            recall = float((self.query(queries, k)[1][:, 1:] <= radii).mean())  # the first is the query
            if recall >= _TARGET_RECALL or self.probes >= _MOST_PROBES:
                return recall
            self.probes *= 2


class RankedFile:
    """FAISS's inverted file, with the distances of direct differences."""

    def __init__(
        self, backend: Backend, make_file: Callable[..., Any], points: Array, *training: Any
    ) -> None:
        self._backend, self._points, self._file = backend, points, make_file(points, *training)
        self.name = self._file.name

    def search(self, queries: Array, k: int, probes: int) -> tuple[Array, Array]:
        xp, found = self._backend.xp, self._file.search(queries, k, probes)
        ids, squared = rank(self._backend, self._points, queries, xp.maximum(found, 0))
        ids[:, -1] = xp.where(found.min(axis=1) < 0, -1, ids[:, -1])
        return ids, squared
