"""A graph of even cells within each segment, for its spectrum and for cutting it further.

The fits would not do as its nodes: one can cover a whole face.
"""

from __future__ import annotations

from mmc_gpu._arrays.groups import cheapest
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.atlas import Atlas
from mmc_gpu._atlas.links import strain
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._search.boxes import APART
from mmc_gpu._search.tree import nearest, tree_over
from mmc_gpu._spectral.affinity import symmetric_graph
from mmc_gpu.kernels.programs import Team, blank, items, program, width


def cell_graph(
    backend: Backend, points: Array, sites: Array, atlas: Atlas, choices: Array
) -> tuple[Array, Array, Sparse]:
    """Each point's node, each node's site, and the graph. Every segment has a site."""
    xp, labels = backend.xp, atlas.labels.take(choices)
    firsts = cheapest(backend, labels, xp.zeros(len(labels)), int(labels.max()) + 1)
    sites = xp.unique(xp.concatenate([sites, firsts[firsts >= 0]]))
    sites = sites[xp.argsort(labels[sites], kind="stable")]
    rows = xp.concatenate([points, APART * labels[:, None]], axis=1)
    tree = tree_over(backend, rows[sites])
    near = nearest(backend, tree, tree.points, c.SUPPORT)[0]
    backend.run(_weigh, atlas, points[sites], choices[sites], near, weights := xp.empty(near.shape))
    weights /= weights.mean(axis=1, keepdims=True)  # a fit that suits none around it is no cut of its own
    heads = xp.repeat(xp.arange(len(sites), dtype=xp.int32), c.SUPPORT)
    graph = symmetric_graph(backend, len(sites), heads, near.ravel(), weights.ravel())
    return nearest(backend, tree, rows, 1)[0][:, 0], points[sites], graph


@program
def _weigh(team: Team, atlas: Atlas, sites: Array, choices: Array, near: Array, weights: Array) -> None:
    for slot in items(team, len(near) * width(near)):
        node, rank = slot // width(near), slot % width(near)
        weights[node, rank] = 0.0
        if near[node, rank] >= 0:
            this, that = atlas.fits[choices[node]], atlas.fits[choices[near[node, rank]]]
            meeting = blank(this.chart.origin)
            for a in range(len(meeting)):
                meeting[a] = (sites[node, a] + sites[near[node, rank], a]) / 2
            strained = strain(this, that, meeting) if this.dimension == that.dimension else 1.0
            weights[node, rank] = 1 / (1 + c.CREASE * min(strained, 1.0))
