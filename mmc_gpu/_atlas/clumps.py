"""Blobs among the curves and surfaces, which may be clusters of a given count too."""

from __future__ import annotations

from mmc_gpu._arrays.components import components
from mmc_gpu._arrays.groups import renumber, tally
from mmc_gpu._atlas import constants as c
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import build_index, nearest_others

SPACING_PROBES = 1000


def find_clumps(backend: Backend, points: Array, explained: Array) -> tuple[int, Array]:
    """Dense groups among the points that no fit explains, such as blobs: their count, and labels or -1."""
    xp = backend.xp
    clumps, left = xp.full(len(points), -1, xp.int32), xp.flatnonzero(~explained)
    if len(left) < c.SMALLEST:
        return 0, clumps
    probes = xp.ascontiguousarray(points[:: -(-len(points) // SPACING_PROBES)])
    usual = xp.median(build_index(backend, points, "exact").query(probes, c.COVER + 1)[1][:, -1])
    near, squared = nearest_others(backend, points[left], c.COVER, "exact")
    dense = xp.flatnonzero(squared[:, -1] <= c.REACH**2 * usual).astype(xp.int32)
    count, labels = components(backend, len(left), xp.repeat(dense, c.COVER), near[dense].ravel())
    large = tally(backend, labels, count) >= c.SMALLEST
    labels = renumber(backend, large)[labels]
    # The sparse fringe of a blob goes with the blob, not with a distant fit.
    fringe = labels[near[xp.arange(len(left)), xp.argmax(labels[near] >= 0, axis=1)]]
    clumps[left] = xp.where(labels >= 0, labels, fringe)
    return int(large.sum()), clumps
