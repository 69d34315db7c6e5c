"""Nearest neighbours in many dimensions, by sweeping through the candidates. The twins of sweeps.cu.

Both write each query's `k` least keys in order, and then NO_KEY. A key is a distance's bits above an id.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mmc_gpu.kernels._cache import helper
from mmc_gpu.kernels._kernel import Count, kernel, my_items
from mmc_gpu.kernels._lanes import WIDTH, add_square, any_less, load, spread, store

NO_KEY = 2**63 - 1
PACKET, CREW = 4096, 8  # queries that are sorted by the cells they visit, and that read a block together
STRETCH = 2**16  # coordinates that all of a cell's visitors read before the next, while they are in the cache


@helper(inline="always")
def _sink(heap: np.ndarray, size: int, key: int) -> None:
    """Put a key in place of the largest, which is on top."""
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += heap[min(child + 1, size - 1)] > heap[child]
        if heap[child] <= key:
            break
        heap[hole], hole = heap[child], child
    heap[hole] = key


@helper(nogil=True)
def _sort_heap(heap: np.ndarray) -> None:
    for size in range(len(heap) - 1, 0, -1):
        largest = heap[0]
        _sink(heap, size, heap[size])
        heap[size] = largest


@helper(inline="always")
def _add(total: Any, column: Any, coordinate: float) -> Any:
    return add_square(total, column - spread(coordinate))


@helper(inline="always")
def _measure(crew: np.ndarray, block: np.ndarray, squared: np.ndarray) -> None:
    a = b = c = d = e = f = g = h = load(squared, CREW)  # zeros
    for axis in range(len(block)):
        column = load(block, axis)
        a, b = _add(a, column, crew[0, axis]), _add(b, column, crew[1, axis])
        c, d = _add(c, column, crew[2, axis]), _add(d, column, crew[3, axis])
        e, f = _add(e, column, crew[4, axis]), _add(f, column, crew[5, axis])
        g, h = _add(g, column, crew[6, axis]), _add(h, column, crew[7, axis])
    for seat, totals in enumerate((a, b, c, d, e, f, g, h)):
        store(squared, seat, totals)


@helper(nogil=True)
def _visit(
    queries: np.ndarray,
    visitors: np.ndarray,
    blocks: np.ndarray,
    members: np.ndarray,
    first: int,
    last: int,
    limits: np.ndarray,
    keys: np.ndarray,
) -> None:
    """`limits` are a little above the squared distances on top of the heaps."""
    crew, squared = (
        np.empty((CREW, queries.shape[1]), blocks.dtype),
        np.zeros((CREW + 1, WIDTH), blocks.dtype),
    )
    for start in range(0, len(visitors), CREW):
        seats = min(CREW, len(visitors) - start)
        for seat in range(CREW):
            given, own = queries[visitors[start + min(seat, seats - 1)]], crew[seat]
            for axis in range(len(own)):
                own[axis] = given[axis]
        for block in range(first, last):
            _measure(crew, blocks[block], squared)
            for seat in range(seats):
                row = visitors[start + seat]
                if not any_less(load(squared, seat), spread(limits[row])):
                    continue
                heap = keys[row]
                for lane in range(WIDTH):
                    member = members[block * WIDTH + lane]
                    key = np.int64(np.float32(squared[seat, lane]).view(np.int32)) << 32 | member
                    if 0 <= key < heap[0]:
                        _sink(heap, len(heap), key)
                if heap[0] != NO_KEY:
                    limits[row] = np.int32((heap[0] >> 32) + 1).view(np.float32)


@kernel
def nearest_in_cells(
    count: Count,
    queries: np.ndarray,
    dim: int,
    blocks: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    probes: np.ndarray,
    probed: int,
    k: int,
    keys: np.ndarray,
) -> None:
    """Among the points of the `probed` cells in each query's row of `probes`, by direct differences.

    `blocks` (b, dim, WIDTH) hold the points as columns, and `members` their ids, or -1. Cell c has the
    blocks from `starts[c]` on. Queries that follow each other should probe the same cells.
    """
    cells, step = len(starts) - 1, max(STRETCH // (dim * WIDTH), 1)
    for low in range(count[0], count[1], PACKET):
        size = min(PACKET, count[1] - low)
        own, limits = keys[low : low + size], np.full(size, np.inf, blocks.dtype)
        ends, visitors = np.zeros(2 * cells + 1, np.int64), np.empty(size * probed, np.int64)
        own.fill(NO_KEY)
        for slot in range(size * probed):  # a query's nearest cell goes first, so that few others get in
            ends[probes[low + slot // probed, slot % probed] + cells * (slot % probed > 0) + 1] += 1
        for turn in range(2 * cells):
            ends[turn + 1] += ends[turn]
        for slot in range(size * probed):
            turn = probes[low + slot // probed, slot % probed] + cells * (slot % probed > 0)
            visitors[ends[turn]] = slot // probed
            ends[turn] += 1
        for turn in range(2 * cells):
            begin, stop = ends[turn - 1] if turn else 0, starts[turn % cells + 1]
            for first in range(starts[turn % cells], stop if ends[turn] > begin else 0, step):
                some = visitors[begin : ends[turn]]
                _visit(queries[low:], some, blocks, members, first, min(first + step, stop), limits, own)
        for row in range(size):
            _sort_heap(own[row])


@kernel
def least_in_rows(count: Count, scores: np.ndarray, words: int, k: int, keys: np.ndarray) -> None:
    """Among the float16 in each row of `scores`, four to a word. One that is negative counts as 0."""
    for row in my_items(count):
        heap = keys[row]
        heap.fill(NO_KEY)
        for column in range(4 * words):
            bits = scores[row, column // 4] >> 16 * (column % 4) & 0xFFFF
            key = bits * (bits < 0x8000) << 32 | column
            if key < heap[0]:
                _sink(heap, k, key)
        _sort_heap(heap)
