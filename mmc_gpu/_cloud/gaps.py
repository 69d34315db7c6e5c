"""Part clusters at gaps wider than a given length."""

from __future__ import annotations

from mmc_gpu._arrays.components import components
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import build_index

NEIGHBORS = 16
THINNING = 2  # from one sample to the next, whose neighbours reach further


def part_at_gaps(backend: Backend, points: Array, labels: Array, widest: float) -> Array:
    """New labels, each for points of one old label that hops up to `widest` join. Clutter stays.

    Neighbours in ever thinner samples find the hops, so dense scan lines cost no more than sparse ones.
    """
    xp = backend.xp
    inside = xp.flatnonzero(labels >= 0).astype(xp.int32)
    count, parts, sample = len(points), xp.arange(len(points), dtype=xp.int32), inside
    while len(sample) > 1:
        near, squared = build_index(backend, points[sample]).query(
            points[sample], min(NEIGHBORS, len(sample))
        )
        near, is_near = sample[near], squared <= widest**2
        rows, columns = xp.nonzero(
            is_near & (labels[near] == labels[sample, None]) & (parts[near] != parts[sample, None])
        )
        count, numbers = components(backend, count, parts[sample[rows]], parts[near[rows, columns]])
        parts = numbers[parts]
        if not bool(is_near[:, -1].any()):  # every hop has been seen
            break
        sample = sample[::THINNING]
    return xp.where(labels >= 0, parts, -1)
