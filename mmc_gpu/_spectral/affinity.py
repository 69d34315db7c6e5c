"""Weighted graphs: from a list of edges, or from the neighbours of data with no thin structure."""

from __future__ import annotations

import math

from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral import weighted
from mmc_gpu.kernels.shared_neighbors import compare_lists

WEIGHT_BITS = 22  # leaves 31 of float64's 53 bits for exact sums of many weights
FEWEST_NEIGHBORS = 3  # with fewer, even a curve falls apart
MOST_NEIGHBORS = 32  # comparing lists costs the cube of this per point
REACHES = 4  # weights fall by e per reach of ranks, so later neighbours would add under 2%
POINTS_PER_REACH = 12  # with no count, lists are as long as they may be, up to a third of the cloud
ONE_WAY = 0.2  # the weight left to a link that is not returned; it holds outliers to their cluster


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


def neighbor_count(n: int, cluster_size: float | None) -> tuple[int, float]:
    """How many neighbours suit clusters of this size, and the ranks over which their weights fall by e."""
    if cluster_size is None:
        reach, most = min(max(1.0, n / POINTS_PER_REACH), MOST_NEIGHBORS / REACHES), float(n)
    else:  # a sample needs about ln n neighbours to hold together
        reach, most = max(1.0, math.log(cluster_size)), cluster_size / 2
    return min(n - 1, MOST_NEIGHBORS, max(FEWEST_NEIGHBORS, round(min(REACHES * reach, most)))), reach


def neighbor_graph(backend: Backend, ids: Array, squared: Array, k: int, reach: float) -> Sparse:
    """The graph of the first `k` in each point's list of nearest others."""
    xp, n = backend.xp, len(ids)
    if not k:
        return backend.sparse.csr_matrix((n, n), dtype=xp.float64)
    ids = xp.ascontiguousarray(ids[:, :k])
    weights = _agreement(backend, ids, squared[:, :k], reach)
    return symmetric_graph(
        backend, n, xp.repeat(xp.arange(n, dtype=xp.int32), k), ids.ravel(), weights.ravel()
    )


def _agreement(backend: Backend, ids: Array, squared: Array, reach: float) -> Array:
    """Weights (n, k) that are high between points which rank each other high and share their neighbours.

    Ranks need no unit and no density, and they keep hubs in many dimensions from linking every class.
    """
    xp, k = backend.xp, ids.shape[1]
    back_ranks, shared = xp.empty_like(ids), xp.empty_like(ids)
    backend.launch(compare_lists, ids.size, ids, k, back_ranks, shared)
    is_mutual = back_ranks < k
    forth = xp.exp(-xp.arange(k) / reach)
    both_ways = xp.sqrt(forth * xp.exp(-back_ranks / reach)) * is_mutual
    overlap = (shared + 1 + is_mutual) / (k + 1)  # each point counts as a member of its own list
    # Ranks are blind to a gap, so a link also fades once it is longer than the spacing at both ends.
    lengths = xp.maximum(squared, xp.finfo(xp.float32).tiny).astype(xp.float64)
    spacing = lengths[:, : min(FEWEST_NEIGHBORS, (k + 1) // 3 or 1)].mean(axis=1)
    nearness = xp.minimum(1.0, xp.maximum(spacing[:, None], spacing[ids]) / lengths)
    return (both_ways + ONE_WAY * forth) * overlap**2 * nearness
