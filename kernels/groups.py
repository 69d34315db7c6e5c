"""Sums over groups, in a fixed order so that results repeat. The twin of groups.cu."""

import numpy as np

from mmc_gpu.kernels._kernel import Count, kernel, my_items, my_rows


@kernel
def group_sums(
    count: Count, offsets: np.ndarray, order: np.ndarray, values: np.ndarray, width: int, sums: np.ndarray
) -> None:
    """Add up the rows `values[order[offsets[g] : offsets[g + 1]]]` of each group g.

    An item is one entry of `sums`.
    """
    for group in my_rows(count, width):
        for column in range(width):
            sums[group, column] = 0.0
        for at in range(offsets[group], offsets[group + 1]):
            for column in range(width):
                sums[group, column] += values[order[at], column]


@kernel
def group_samples(
    count: Count, offsets: np.ndarray, order: np.ndarray, width: int, samples: np.ndarray
) -> None:
    """Take `width` evenly spaced members of each group, or all of them and then -1."""
    for group in my_items(count):
        size = offsets[group + 1] - offsets[group]
        for slot in range(width):
            step = slot if size <= width else slot * size // width
            samples[group, slot] = order[offsets[group] + step] if step < size else -1
