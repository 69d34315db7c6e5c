"""How far two neighbours agree on their other neighbours. The twin of shared_neighbors.cu."""

import numpy as np

from mmc_gpu.kernels._kernel import Count, kernel, my_rows


@kernel
def compare_lists(count: Count, ids: np.ndarray, k: int, back_ranks: np.ndarray, shared: np.ndarray) -> None:
    """For each entry of `ids` (n, k), from a point to its neighbour: the point's rank in the neighbour's
    list, or k if it is not there, and the number of ids that the two lists have in common."""
    for point in my_rows(count, k):
        for rank in range(k):
            neighbor = ids[point, rank]
            back_rank, common = k, 0
            for place in range(k):
                theirs = ids[neighbor, place]
                if theirs == point:
                    back_rank = place
                for own in range(k):
                    common += ids[point, own] == theirs
            back_ranks[point, rank] = back_rank
            shared[point, rank] = common
