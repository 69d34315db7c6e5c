"""Bounding boxes of runs of rows, and Morton codes inside them."""

from __future__ import annotations

import numpy as np

from mmc_gpu.kernels._kernel import Count, kernel, my_items

# Just under 1 and near no simple fraction, so that the points of a regular grid do not fall on the walls
# between cells, where rounding would pick their side.
FILL = 0.9973205080756888


@kernel
def bound_runs(
    count: Count,
    starts: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    dim: int,
    run_lower: np.ndarray,
    run_upper: np.ndarray,
) -> None:
    """Write the box around boxes `starts[run]` to `starts[run + 1]`, for each run. No run is empty."""
    for run in my_items(count):
        for axis in range(dim):
            low, high = np.inf, -np.inf
            for row in range(starts[run], starts[run + 1]):
                low = min(low, lower[row, axis])
                high = max(high, upper[row, axis])
            run_lower[run, axis] = low
            run_upper[run, axis] = high


@kernel
def morton_codes(
    count: Count,
    points: np.ndarray,
    box_of: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    dim: int,
    dilated: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Write each point's place on the Z-order curve through the cube on its own box.

    `dilated[byte]` holds the bits of `byte`, `dim` places apart. Coordinates are halved so that no
    difference overflows.
    """
    bits = min(63 // dim, 32)
    for point in my_items(count):
        box = box_of[point]
        side = 5e-324
        for axis in range(dim):
            side = max(side, 0.5 * upper[box, axis] - 0.5 * lower[box, axis])
        code = 0
        for axis in range(dim):
            fraction = (0.5 * points[point, axis] - 0.5 * lower[box, axis]) / side
            cell = np.int64(fraction * FILL * (1 << bits))
            for bit in range(0, bits, 8):
                code |= dilated[(cell >> bit) & 255] << (bit * dim + axis)
        codes[point] = code
