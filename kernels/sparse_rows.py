"""Passes over the rows of a CSR matrix. Each row is read in order, so results repeat bit for bit."""

import numpy as np

from mmc_gpu.kernels._kernel import Count, kernel, my_rows


@kernel
def multiply_rows(
    count: Count,
    offsets: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    block: np.ndarray,
    width: int,
    product: np.ndarray,
) -> None:
    """Fill `product` (rows, width) with the matrix times `block`. An item is one entry of the product."""
    for row in my_rows(count, width):
        product[row] = 0.0
        for entry in range(offsets[row], offsets[row + 1]):
            weight, source = weights[entry], columns[entry]
            for column in range(width):
                product[row, column] += weight * block[source, column]
