"""Exact nearest neighbours in a tree of boxes.

`WIDTH` consecutive queries walk the tree together, one in each lane of a vector, nearest box first.
Each keeps its best keys in a sorted column, into which a candidate sinks without a branch.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit, prange

from mmc_gpu.kernels._lanes import WIDTH, any_less, least, load, maximum, minimum, sort_keys, spread, store

POSITION = 2**32 - 1  # the low half of a key
TASKS = 256  # shares of the queries, each with its own scratch: enough for any number of threads


@njit(inline="always")
def _point_distances(packet: np.ndarray, points: np.ndarray, position: int, axes: tuple[int, ...]) -> Any:
    squared = spread(0.0)
    for axis in range(len(axes)):
        step = load(packet, axis) - spread(points[position, axis])
        squared = squared + step * step
    return squared


@njit(inline="always")
def _box_keys(
    packet: np.ndarray, lower: np.ndarray, upper: np.ndarray, node: int, first: int, axes: tuple[int, ...]
) -> Any:
    """Keys that no point of the node undercuts, `first` being its first position."""
    squared = spread(0.0)
    for axis in range(len(axes)):
        query = load(packet, axis)
        step = query - minimum(maximum(query, spread(lower[node, axis])), spread(upper[node, axis]))
        squared = squared + step * step
    return sort_keys(squared, first)


@njit(inline="always")
def _push(heap: np.ndarray, size: int, entry: int) -> None:
    while size > 0 and heap[(size - 1) >> 1] > entry:
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = entry


@njit(inline="always")
def _pop(heap: np.ndarray, size: int) -> int:
    """Remove the least entry, leaving `size`."""
    top, entry, hole = heap[0], heap[size], 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += heap[child + 1] < heap[child]
        if heap[child] >= entry:
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = entry
    return top


@njit(nogil=True, _nrt=False)
def _search(
    packet: np.ndarray,
    limit: Any,
    points: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    links: np.ndarray,
    leaves: int,
    axes: tuple[int, ...],
    heap: np.ndarray,
    best: np.ndarray,
) -> None:
    """Fill each column of `best` with its query's least keys, all known to be below `limit`."""
    k = len(best)
    filled = 0
    heap[0] = len(links) - 1
    size = 1
    while size:
        size -= 1
        node = _pop(heap, size) & POSITION
        if not any_less(_box_keys(packet, lower, upper, node, links[node, 2], axes), limit):
            continue
        if node >= leaves:
            for child in range(links[node, 0], links[node, 1]):
                keys = _box_keys(packet, lower, upper, child, links[child, 2], axes)
                if any_less(keys, limit):
                    _push(heap, size, least(keys) & ~POSITION | child)
                    size += 1
            continue
        for position in range(links[node, 0], links[node, 1]):
            keys = sort_keys(_point_distances(packet, points, position, axes), position)
            if any_less(keys, limit):
                for rank in range(filled):
                    held = load(best, rank)
                    store(best, rank, minimum(held, keys))
                    keys = maximum(held, keys)
                if filled < k:
                    store(best, filled, keys)
                    filled += 1
                if filled == k:
                    limit = minimum(limit, load(best, k - 1))


@njit(nogil=True)
def _search_range(
    start: int,
    stop: int,
    queries: np.ndarray,
    points: np.ndarray,
    order: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    links: np.ndarray,
    leaves: int,
    axes: tuple[int, ...],
    k: int,
    ids: np.ndarray,
    squared: np.ndarray,
) -> None:
    packet = np.empty((len(axes), WIDTH))
    best = np.empty((k, WIDTH), np.int64)
    heap = np.empty(len(links), np.int64)
    bits = squared.view(np.int32)
    for first in range(start, stop, WIDTH):
        for lane in range(WIDTH):
            for axis in range(len(axes)):
                packet[axis, lane] = queries[min(first + lane, stop - 1), axis]
        # Any k points bound the search, and the last query's neighbours are probably close.
        limit = spread(0)
        for rank in range(k):
            position = best[rank, WIDTH - 1] & POSITION if first > start else rank
            limit = maximum(limit, sort_keys(_point_distances(packet, points, position, axes), POSITION))
        _search(packet, limit, points, lower, upper, links, leaves, axes, heap, best)
        for lane in range(min(WIDTH, stop - first)):
            for rank in range(k):
                ids[first + lane, rank] = order[best[rank, lane] & POSITION]
                bits[first + lane, rank] = best[rank, lane] >> 32


@njit(cache=True, nogil=True, parallel=True)
def nearest_in_tree(
    count: int,
    queries: np.ndarray,
    points: np.ndarray,
    order: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    links: np.ndarray,
    leaves: int,
    root: int,
    axes: tuple[int, ...],
    k: int,
    ids: np.ndarray,
    squared: np.ndarray,
) -> None:
    """Write each query's `k` nearest points, ranked by float32 squared distance and then by position.

    `points` are in tree order, and `order` gives their ids. A node's `links` are the start and the stop of
    its children, and the position of its first point. The children of the first `leaves` nodes are points.
    """
    share = WIDTH * (count // (WIDTH * TASKS) + 4)
    for task in prange((count + share - 1) // share):
        start, stop = task * share, min((task + 1) * share, count)
        _search_range(start, stop, queries, points, order, lower, upper, links, leaves, axes, k, ids, squared)
