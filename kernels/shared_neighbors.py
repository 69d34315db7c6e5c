"""How far two neighbours agree on their other neighbours. The twin of shared_neighbors.cu."""

import numpy as np

from mmc_gpu.kernels._kernel import Count, kernel, my_rows


@kernel
def compare_lists(count: Count, ids: np.ndarray, k: int, back_ranks: np.ndarray, shared: np.ndarray) -> None:
    """For each entry of `ids` (n, k), from a point to its neighbour: the point's rank in the neighbour's
    list, or k if it is not there, and the number of ids that the two lists have in common."""
    times = np.zeros(len(ids), np.uint8)  # that each id is in the point's list
    for point in my_rows(count, k):
        for rank in range(k):
            times[ids[point, rank]] += 1
        for rank in range(k):
            theirs, back_rank, common = ids[ids[point, rank]], k, 0
            for place in range(k):
                back_rank = place if theirs[place] == point else back_rank
                common += times[theirs[place]]
            back_ranks[point, rank], shared[point, rank] = back_rank, common
        for rank in range(k):
            times[ids[point, rank]] = 0
