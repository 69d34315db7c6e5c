"""Weighted graphs: from a list of edges, or from the neighbours of data with no thin structure."""

from __future__ import annotations

import math
from typing import Any

from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._stages import weighted
from mmc_gpu._stages.neighbors import nearest_others

WEIGHT_BITS = 22  # leaves 31 of float64's 53 bits for exact sums of many weights


def symmetric_graph(backend: Backend, n: int, heads: Array, tails: Array, weights: Array) -> Sparse:
    """The undirected graph of these edges. Repeats add up; loops and edges of weight 0 are dropped.

    Weights are rounded up to a binary grid, so that their sums do not depend on the order of adding.
    """
    xp = backend.xp
    kept = xp.flatnonzero((weights > 0) & (heads != tails))
    heads, tails, weights = heads[kept], tails[kept], weights[kept].astype(xp.float64)
    if len(kept):
        grid = 2.0 ** (math.frexp(float(weights.max()))[1] - WEIGHT_BITS)
        weights = xp.ceil(weights / grid) * grid
    rows, columns = xp.concatenate([heads, tails]), xp.concatenate([tails, heads])
    return weighted.from_entries(backend, rows, columns, xp.concatenate([weights, weights]), (n, n))


def neighbor_graph(
    backend: Backend, points: Array, n_clusters: int | None, method: str = "auto"
) -> tuple[Sparse, dict[str, Any]]:
    """A graph of near neighbours, and the settings chosen for it."""
    xp, n = backend.xp, len(points)
    k = min(10, n - 1)
    ids, _ = nearest_others(backend, points, k, method)
    heads = xp.arange(n * k) // k
    return symmetric_graph(backend, n, heads, ids.ravel(), xp.ones(n * k)), {"n_neighbors": k}
