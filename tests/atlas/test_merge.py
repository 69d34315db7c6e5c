"""The merge loop's bids."""

from itertools import combinations, permutations

import numpy as np
import pytest

from mmc_gpu._arrays.phases import NO_KEY
from mmc_gpu._atlas.merge import bid
from mmc_gpu._atlas.segments import Segments
from mmc_gpu.kernels.programs import items, program


@program
def bid_on(team, segments, pairs):
    for row in items(team, len(pairs)):
        bid(segments, pairs[row, 0], pairs[row, 1], 0.0)


@pytest.mark.parametrize("apart", [0, 7e-8, 7e-6, 0.1])
def test_of_nearly_equal_segments_one_stays_put(backend, apart):
    """If each joined another, they would have no host to be found."""
    xp, segments = backend.xp, Segments.empty(backend, 3, 3)
    segments.rows.column("size")[:] = 5
    for ranks in permutations(range(3)):
        segments.rows.column("noise")[:], segments.bids[:] = xp.asarray(1 + apart * np.array(ranks)), NO_KEY
        backend.run(bid_on, segments, xp.asarray(np.array([*combinations(range(3), 2)], np.int32)))
        assert np.sum(backend.to_host(segments.bids) == NO_KEY) == 1
