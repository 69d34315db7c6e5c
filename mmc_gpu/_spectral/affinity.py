"""Weighted graphs: from a list of edges, or from the neighbours of data with no thin structure."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.draws import draw
from mmc_gpu._arrays.phases import LOW, accumulate, sort_run
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._search.neighbors import nearest_others
from mmc_gpu._spectral import weighted
from mmc_gpu.kernels.programs import Team, atomic_add, items, program, width
from mmc_gpu.kernels.shared_neighbors import compare_lists

WEIGHT_BITS = 22  # leaves 31 of float64's 53 bits for exact sums of many weights
STEPS = 2.0 ** (WEIGHT_BITS - 1)  # of that grid in 1, for weights below 2
SHARED = 256  # more than the ids that two lists can share
TINY = 1e-37  # the least squared distance that float32 tells from 0
FEWEST_NEIGHBORS = 3  # with fewer, even a curve falls apart
MOST_NEIGHBORS = 32  # comparing lists costs the cube of this per point
REACHES = 4  # weights fall by e per reach of ranks, so later neighbours would add under 2%
POINTS_PER_REACH = 12  # with no count, lists are as long as they may be, up to a third of the cloud
MOST_ONE_WAY = 1000  # such links that a hub keeps, since one thread walks its row in every later pass
ONE_WAY = 0.2  # the weight left to a link that is not returned; it holds outliers to their cluster


def symmetric_graph(backend: Backend, n: int, heads: Array, tails: Array, weights: Array) -> Sparse:
    """The undirected graph of these edges. Repeats add up; loops and edges of weight 0 are dropped.

    Weights are rounded up to a binary grid, so that their sums do not depend on the order of adding.
    """
    xp = backend.xp
    kept = xp.flatnonzero((weights > 0) & (heads != tails))
    heads, tails, weights = heads[kept], tails[kept], weights[kept].astype(xp.float64)
    if len(kept):
        weights = on_grid(backend, weights, float(weights.max()))
    return weighted.undirected(backend, n, [heads, tails, weights])


def on_grid(backend: Backend, weights: Array, largest: float) -> Array:
    grid = 2.0 ** (math.frexp(largest)[1] - WEIGHT_BITS)
    return backend.xp.ceil(weights / grid) * grid


def neighbor_count(n: int, cluster_size: float | None) -> tuple[int, float]:
    """How many neighbours suit clusters of this size, and the ranks over which their weights fall by e."""
    if cluster_size is None:
        reach, most = min(max(1.0, n / POINTS_PER_REACH), MOST_NEIGHBORS / REACHES), float(n)
    else:  # a sample needs about ln n neighbours to hold together
        reach, most = max(1.0, math.log(cluster_size)), cluster_size / 2
    return min(n - 1, MOST_NEIGHBORS, max(FEWEST_NEIGHBORS, round(min(REACHES * reach, most)))), reach


def neighbor_graph(
    backend: Backend, ids: Array, squared: Array, k: int, reach: float, gap: float = 1.0
) -> tuple[Sparse, Array]:
    """The graph of the first `k` in each point's list of nearest others, and the overlap of each entry.

    That is the share of their lists that its two ends have in common. From `gap` squared spacings on, a link
    fades by that power of its squared length.
    """
    xp, n = backend.xp, len(ids)
    if not k:
        return backend.sparse.csr_matrix((n, n), dtype=xp.float64), xp.empty(0, xp.float32)
    ids = xp.ascontiguousarray(ids[:, :k])
    lists = _Lists(ids, xp.ascontiguousarray(squared), xp.empty_like(ids), xp.empty_like(ids))
    backend.launch(compare_lists, ids.size, ids, k, lists.back_ranks, lists.steps)
    offsets, fading = xp.zeros(n + 1, xp.int64), xp.exp(-xp.arange(k) / reach)
    backend.run(_weigh, lists, fading, gap, xp.empty(n), xp.zeros(n, xp.int32), offsets)
    size = int(offsets[n])
    graph = weighted.Rows(offsets, xp.empty(size, xp.int32), xp.empty(size))
    overlaps = xp.empty(size, xp.float32)
    backend.run(_fill_rows, lists, xp.zeros(n, xp.int32), graph.weights.view(xp.int64), graph, overlaps)
    return backend.sparse.csr_matrix((graph.weights, graph.columns, offsets), shape=(n, n)), overlaps


def graph_of_points(
    backend: Backend, points: Array, size: float | None = None, method: str = "auto"
) -> Sparse:
    """The same from the points themselves, for clusters of this size."""
    k, reach = neighbor_count(len(points), size)
    return neighbor_graph(backend, *nearest_others(backend, points, k, method), k, reach)[0]


class _Lists(NamedTuple):
    ids: Array
    squared: Array
    back_ranks: Array  # of each point in its neighbours' lists, or k
    steps: Array  # how many ids two lists share; then, in the bits above, the link's weight on the grid, or 0


@program
def _weigh(
    team: Team, lists: _Lists, fading: Array, gap: float, spacings: Array, listers: Array, offsets: Array
) -> None:
    """Weights are high between points which rank each other high and share their neighbours.

    Ranks need no unit and no density, and they keep hubs in many dimensions from linking every class.
    """
    k = len(fading)
    closest = max(min(FEWEST_NEIGHBORS, (k + 1) // 3), 1)
    for point in items(team, len(spacings)):
        spacings[point] = 0.0
        for rank in range(closest):
            spacings[point] += max(lists.squared[point, rank], TINY) / closest
        for rank in range(k):
            if lists.back_ranks[point, rank] == k:
                atomic_add(listers, lists.ids[point, rank], 1)
    for point in items(team, len(spacings)):
        for rank in range(k):
            other, back = lists.ids[point, rank], lists.back_ranks[point, rank]
            both_ways = math.sqrt(fading[rank] * fading[back]) if back < k else 0.0
            overlap = (lists.steps[point, rank] + 1 + (back < k)) / (k + 1)  # each point is in its own list
            # Ranks are blind to a gap, so a link also fades if it is longer than the spacing at both ends.
            nearness = gap * max(spacings[point], spacings[other]) / max(lists.squared[point, rank], TINY)
            weight = (both_ways + ONE_WAY * fading[rank]) * overlap**2 * min(nearness, 1.0) ** gap
            lists.steps[point, rank] += SHARED * (int(weight * STEPS) + 1)
            if back == k and draw(other, point) * listers[other] > MOST_ONE_WAY:
                lists.steps[point, rank] = 0
            else:
                atomic_add(offsets, point + 1, 1)
                atomic_add(offsets, other + 1, back == k)
    accumulate(team, offsets)


@program
def _fill_rows(
    team: Team, lists: _Lists, added: Array, keys: Array, graph: weighted.Rows, overlaps: Array
) -> None:
    """`keys` are the weights' own memory, in which each row is sorted by column."""
    k = width(lists.ids)
    for point in items(team, len(added)):
        for rank in range(k):
            other, back, steps = (
                lists.ids[point, rank],
                lists.back_ranks[point, rank],
                lists.steps[point, rank],
            )
            if steps:
                steps += lists.steps[other, back] & -SHARED if back < k else 0
                keys[graph.offsets[point] + atomic_add(added, point, 1)] = other << 32 | steps
            if steps > 0 and back == k:
                keys[graph.offsets[other] + atomic_add(added, other, 1)] = point << 32 | steps
    for point in items(team, len(added)):
        sort_run(keys, graph.offsets[point], graph.offsets[point + 1])
    for entry in items(team, len(keys)):
        key = keys[entry]
        graph.columns[entry], overlaps[entry] = key >> 32, key % SHARED / k
        graph.weights[entry] = (key & LOW) // SHARED / STEPS
