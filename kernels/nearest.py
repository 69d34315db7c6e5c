"""Exact nearest neighbours in a tree of boxes.

`WIDTH` consecutive queries walk the tree together, one in each lane of a vector, nearest box first.
Each keeps its best keys in a sorted column, into which a candidate sinks without a branch.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mmc_gpu.kernels._cache import helper
from mmc_gpu.kernels._kernel import Count, kernel
from mmc_gpu.kernels._lanes import WIDTH, any_less, least, load, maximum, minimum, sort_keys, spread, store

POSITION = 2**32 - 1  # the low half of a key
NO_KEY = 2**63 - 1
INFINITY = 0x7F800000  # as the bits of a float32
MOST_CHILDREN = 32  # of a node


@helper(nogil=True)
def _table(rows: int) -> np.ndarray:
    """An int64 (rows, WIDTH) table that starts on a cache line, so that no load straddles two."""
    memory = np.empty(rows * WIDTH + 8, np.int64)
    skip = (64 - np.int64(memory.ctypes.data) % 64) // 8
    return memory[skip : skip + rows * WIDTH].reshape(rows, WIDTH)


@helper(inline="always")
def _point_distances(packet: np.ndarray, points: np.ndarray, position: int, axes: tuple[int, ...]) -> Any:
    squared = spread(0.0)
    for axis in range(len(axes)):
        step = load(packet, axis) - spread(points[position, axis])
        squared = squared + step * step
    return squared


@helper(inline="always")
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


@helper(inline="always")
def _push(heap: np.ndarray, size: int, entry: int) -> None:
    while size > 0 and heap[(size - 1) >> 1] > entry:
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = entry


@helper(inline="always")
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


@helper(inline="always")
def _insert(best: np.ndarray, filled: int, offers: np.ndarray, offered: int) -> int:
    """Sink the offers into the sorted columns, four per pass, and return how many rows are now filled."""
    for row in range(offered, offered + 3):
        store(offers, row, spread(NO_KEY))
    for row in range(0, offered, 4):
        a, b, c, d = load(offers, row), load(offers, row + 1), load(offers, row + 2), load(offers, row + 3)
        filled = min(filled + 4, len(best))
        for rank in range(filled):
            held = load(best, rank)
            held, a = minimum(held, a), maximum(held, a)
            held, b = minimum(held, b), maximum(held, b)
            held, c = minimum(held, c), maximum(held, c)
            held, d = minimum(held, d), maximum(held, d)
            store(best, rank, held)
    return filled


@helper(nogil=True)
def _search(
    packet: np.ndarray,
    limit: Any,
    points: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    links: np.ndarray,
    leaves: int,
    root: int,
    axes: tuple[int, ...],
    heap: np.ndarray,
    best: np.ndarray,
    offers: np.ndarray,
) -> None:
    """Fill each column of `best` with its query's least keys, all known to be below `limit`."""
    for rank in range(len(best)):
        store(best, rank, spread(NO_KEY))
    filled = 0
    heap[0] = root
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
        offered = 0
        for position in range(links[node, 0], links[node, 1]):
            keys = sort_keys(_point_distances(packet, points, position, axes), position)
            store(offers, offered, keys)
            offered += any_less(keys, limit)  # kept if any query wants it; a branch would be mispredicted
        filled = _insert(best, filled, offers, offered)
        limit = minimum(limit, load(best, len(best) - 1))


@kernel
def nearest_in_tree(
    count: Count,
    queries: np.ndarray,
    points: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    links: np.ndarray,
    leaves: int,
    root: int,
    order: np.ndarray,
    has_order: bool,
    within: float,
    absent: float,
    only_missing: bool,
    axes: tuple[int, ...],
    k: int,
    ids: np.ndarray,
    squared: np.ndarray,
    has_squared: bool,
) -> None:
    """Write each query's `k` nearest points, ranked by float32 squared distance and then by position.

    The tree is a `boxes.Tree`. Ids are positions in it, unless `order` gives others. Beyond the squared
    distance `within` they are -1, as are all those of a query whose last coordinate is `absent`.
    If `only_missing`, a query whose first id is not -1 already is left alone.
    """
    query, stop = count
    packet, rows = _table(len(axes)).view(np.float64), np.empty(WIDTH, np.int64)
    best, offers = _table(k), _table(MOST_CHILDREN + 3)
    heap = np.empty(len(links), np.int64)
    bits, bound = squared.view(np.int32), sort_keys(spread(within), POSITION)
    last_key, best[k - 1, WIDTH - 1] = least(bound), NO_KEY
    while query < stop:
        lanes = 0
        while query < stop and lanes < WIDTH:
            is_due = not only_missing or ids[query, 0] < 0
            if is_due and queries[query, len(axes) - 1] == absent:
                for rank in range(k):
                    ids[query, rank] = -1
                    if has_squared:
                        squared[query, rank] = np.inf
            elif is_due:
                rows[lanes], lanes = query, lanes + 1
            query += 1
        if not lanes:
            return
        for lane in range(WIDTH):
            for axis in range(len(axes)):
                packet[axis, lane] = queries[rows[min(lane, lanes - 1)], axis]
        limit = bound
        if best[k - 1, WIDTH - 1] != NO_KEY:  # any k points bound the search, and the last ones are close
            limit = spread(0)
            for rank in range(k):
                position = best[rank, WIDTH - 1] & POSITION
                limit = maximum(limit, sort_keys(_point_distances(packet, points, position, axes), POSITION))
        _search(
            packet, minimum(limit, bound), points, lower, upper, links, leaves, root, axes, heap, best, offers
        )
        for lane in range(lanes):
            row = rows[lane]
            for rank in range(k):
                key = best[rank, lane]
                position = order[key & POSITION] if has_order and key < last_key else key & POSITION
                ids[row, rank] = position if key < last_key else -1
                if has_squared:
                    bits[row, rank] = key >> 32 if key < last_key else INFINITY
