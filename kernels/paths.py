"""The straight-path test."""

from __future__ import annotations

import numpy as np

from mmc_gpu.kernels._cache import helper
from mmc_gpu.kernels._kernel import Count, kernel, my_items


@helper(inline="always")
def _inner(table: np.ndarray, is_gram: int, a: int, b: int) -> float:
    if is_gram:
        return table[a, b]
    total = 0.0
    for axis in range(len(table)):
        total += table[axis, a] * table[axis, b]
    return total


@helper(inline="always")
def _follows_chord(advance: float, squared: float, slope: float) -> bool:
    """Whether a step is in the cone, given its inner product with the chord and its squared length."""
    return (advance > 0.0) & (advance * advance > slope * squared)


@helper(nogil=True)
def _test_point(
    table: np.ndarray,
    is_gram: int,
    hops: np.ndarray,
    squared_cosine: float,
    pairs: np.ndarray,
    scratch: tuple[np.ndarray, ...],
) -> None:
    width, (lengths, along, in_cones, stops) = len(pairs), scratch
    for stop in range(width):
        lengths[stop] = _inner(table, is_gram, stop, stop)
    for end in range(width):
        if not pairs[end]:
            continue
        for stop in range(end + 1):
            along[stop] = table[end, stop] if is_gram else 0.0
        for axis in range(0 if is_gram else len(table)):
            component = table[axis, end]
            for stop in range(end + 1):
                along[stop] += component * table[axis, stop]

        # A straight path stays inside the cone at its start and the mirror cone at its end.
        chord, slope = lengths[end], squared_cosine * lengths[end]
        for stop in range(end):
            leaves = _follows_chord(along[stop], lengths[stop], slope)
            arrives = _follows_chord(chord - along[stop], chord + lengths[stop] - 2.0 * along[stop], slope)
            in_cones[stop] = leaves & arrives
        stops[0], stops[1], total = 0, end, 2
        for stop in range(1, end):
            stops[total] = stop
            total += in_cones[stop]

        # stops[:reached] have been reached, and stops[:expanded] have had their hops tried.
        expanded, reached, arrived = 0, 1, False
        while expanded < reached and not arrived:
            here = stops[expanded]
            expanded += 1
            for slot in range(reached, total):
                there = stops[slot]
                squared = lengths[here] + lengths[there] - 2.0 * _inner(table, is_gram, here, there)
                is_hop = squared <= max(hops[here], hops[there])
                if is_hop & _follows_chord(along[there] - along[here], squared, slope):
                    arrived |= there == end
                    stops[slot], stops[reached] = stops[reached], there
                    reached += 1
        pairs[end] = arrived


@kernel
def straight_paths(
    count: Count,
    tables: np.ndarray,
    depth: int,
    width: int,
    is_gram: int,
    hops: np.ndarray,
    squared_cosine: float,
    pairs: np.ndarray,
) -> None:
    """Clear `pairs[point, j]` unless a straight path leads from the point to its neighbour j.

    A point's `width` neighbours are sorted by distance, itself first. `tables[point]`, (depth, width),
    holds their offsets from it as columns, or the Gram matrix of those offsets if `is_gram`.
    `hops[point]` holds their squared hop radii.
    """
    scratch = np.empty(width), np.empty(width), np.empty(width, np.bool_), np.empty(width + 1, np.int64)
    for point in my_items(count):
        if pairs[point].any():
            _test_point(tables[point], is_gram, hops[point], squared_cosine, pairs[point], scratch)
