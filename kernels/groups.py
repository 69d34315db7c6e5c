"""Sums over groups, in a fixed order so that results repeat. The twin of groups.cu."""

import numpy as np
from numba import njit, prange


@njit(parallel=True, cache=True)
def group_sums(
    count: int, offsets: np.ndarray, order: np.ndarray, values: np.ndarray, width: int, sums: np.ndarray
) -> None:
    """Add up the rows `values[order[offsets[g] : offsets[g + 1]]]` of each group g.

    An item is one entry of `sums`.
    """
    for group in prange(count // width):
        for column in range(width):
            sums[group, column] = 0.0
        for at in range(offsets[group], offsets[group + 1]):
            for column in range(width):
                sums[group, column] += values[order[at], column]


@njit(parallel=True, cache=True)
def group_samples(
    count: int, offsets: np.ndarray, order: np.ndarray, width: int, samples: np.ndarray
) -> None:
    """Take `width` evenly spaced members of each group, or all of them and then -1."""
    for group in prange(count):
        size = offsets[group + 1] - offsets[group]
        for slot in range(width):
            step = slot if size <= width else slot * size // width
            samples[group, slot] = order[offsets[group] + step] if step < size else -1
