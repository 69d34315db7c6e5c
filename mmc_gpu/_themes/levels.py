"""Coarser and finer clusters than the given ones, each level nested in the one above."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral import weighted
from mmc_gpu._spectral.hierarchy import grow_hierarchy
from mmc_gpu._spectral.partition import Network
from mmc_gpu._themes import constants as c
from mmc_gpu._themes.atoms import price_for
from mmc_gpu._themes.communities import Communities


def coarser(backend: Backend, graph: Sparse) -> Iterator[Array]:
    """Ever coarser labels for the nodes of a graph of clusters. Each level stops before a leap in height."""
    n, degrees = graph.shape[0], weighted.degrees(backend, graph)
    hierarchy = grow_hierarchy(Network(backend, graph, degrees, 0), price_for(n, float(degrees.sum()) or 1.0))
    tree, heights = hierarchy.in_order(backend)
    heights = np.log(backend.to_host(heights))
    leaps = np.r_[np.zeros(n - len(heights)), np.diff(heights, append=np.inf)[::-1], 0]  # by count
    while (most := n // c.FANS[0]) > 1:
        fewest = max(-(-n // c.FANS[1]), 2)
        n = most - int(leaps[fewest : most + 1][::-1].argmax())
        if not leaps[n]:  # nothing links what is left
            return
        yield tree.cut(backend, n)


def finer(
    backend: Backend,
    graph: Sparse,
    overlaps: Array,
    labels: Array,
    sizes: Array,
    smallest: int,
    resolution: float,
) -> Iterator[Array]:
    """Ever finer labels, from the links within the last ones. A level that adds little is left out."""
    xp = backend.xp
    while (resolution := resolution * c.FANS[1] / c.FANS[0]) < c.ATOMS:
        heads, tails, weights = weighted.entries(graph)
        kept = xp.flatnonzero((labels[heads] == labels[tails]) & (labels[heads] >= 0))
        graph = weighted.from_entries(backend, heads[kept], tails[kept], weights[kept], graph.shape)
        overlaps = overlaps[kept]
        found = Communities.of(backend, graph, overlaps).labels(backend, sizes, smallest, resolution)
        # What is too small to be parted stays as it is.
        found = xp.where(labels < 0, -1, xp.where(found < 0, len(labels) + labels, found))
        if len(xp.unique(found)) >= c.WORTH_A_LEVEL * len(xp.unique(labels)):
            yield (labels := found)
