"""Who belongs to the clusters of a graph of points: how firmly, and who is a stray."""

from __future__ import annotations

from mmc_gpu._arrays.groups import Groups, renumber
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral import weighted
from mmc_gpu._themes import constants as c
from mmc_gpu.kernels.programs import Team, items, program


def adopt(backend: Backend, graph: Sparse, labels: Array) -> Array:
    """Give nodes labelled -1 the label that most of their weight leads to. Sealed groups keep -1."""
    xp, count = backend.xp, int(labels.max()) + 1
    is_free = labels < 0
    if not (count and is_free.any()):
        return labels
    free, names, labels = xp.flatnonzero(is_free), renumber(backend, is_free), labels.copy()
    rows, columns, weights = weighted.crossings(backend, graph, names, xp.arange(len(labels)), is_once=False)
    least = c.ADOPTING * weighted.degrees(backend, graph)[free]
    for _ in range(c.ADOPTIONS):
        known = labels[columns]
        votes = weighted.from_entries(
            backend, rows, xp.maximum(known, 0), weights * (known >= 0), (len(free), count)
        )
        best, top = weighted.best_columns(backend, votes, xp.ones(count))
        labels[free] = xp.where(top >= least, best, -1)
    return labels


def are_strays(backend: Backend, graph: Sparse, labels: Array) -> Array:
    degrees, links = weighted.degrees(backend, graph), backend.xp.diff(graph.indptr)
    return (degrees < c.WEAK * degrees.mean()) & (_inside(backend, graph, labels)[1] < c.TORN * links)


def firmness(backend: Backend, graph: Sparse, labels: Array) -> Array:
    """The weight of each node's links within its cluster, over the mean there, and at most 1."""
    own = _inside(backend, graph, labels)[0]
    usual = Groups(backend, labels + 1, int(labels.max()) + 2).mean(own)[labels + 1]
    return backend.xp.where(own < usual, own / (usual + 1e-300), 1.0)


def weight_inside(backend: Backend, graph: Sparse, labels: Array) -> Array:
    return _inside(backend, graph, labels)[0]


def worst_leak(backend: Backend, graph: Sparse, labels: Array, count: int) -> float:
    """The largest share of a cluster's weight that leads out of it."""
    clusters = Groups(backend, labels, count)
    inside, every = (
        clusters.sum(_inside(backend, graph, labels)[0]),
        clusters.sum(weighted.degrees(backend, graph)),
    )
    return float(((every - inside) / (every + 1e-300)).max())


def _inside(backend: Backend, graph: Sparse, labels: Array) -> Array:
    """The weight and the number of each node's links within its cluster."""
    sums = backend.xp.empty((2, len(labels)))
    backend.run(_sum_inside, weighted.Rows.of(backend, graph), labels.astype("int32", copy=False), sums)
    return sums


@program
def _sum_inside(team: Team, graph: weighted.Rows, labels: Array, sums: Array) -> None:
    for node in items(team, len(labels)):
        weight, links = 0.0, 0
        for entry in range(graph.offsets[node], graph.offsets[node + 1]):
            if labels[graph.columns[entry]] == labels[node]:
                weight, links = weight + graph.weights[entry], links + 1
        sums[0, node], sums[1, node] = weight, links
