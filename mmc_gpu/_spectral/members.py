"""Who belongs to the clusters of a graph of points: how firmly, and who is a stray."""

from __future__ import annotations

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral import weighted

ADOPTING = 0.02  # the share of its weight that must lead to a cluster for a node to join it
ADOPTIONS = 6  # rounds; a group that was passed over is seldom more links deep
# A stray has under this share of the mean degree, and under this share of its links in its own cluster. The
# fringe of a lone cluster has only the first, and a border between two only the second.
WEAK, TORN = 0.2, 0.5


def adopt(backend: Backend, graph: Sparse, labels: Array) -> Array:
    """Give nodes labelled -1 the label that most of their weight leads to. Sealed groups keep -1."""
    xp, count = backend.xp, int(labels.max()) + 1
    rows, columns, weights = weighted.entries(graph)
    asked = xp.flatnonzero(labels[rows] < 0)
    if not (count and len(asked)):
        return labels
    rows, columns, weights, labels = rows[asked], columns[asked], weights[asked], labels.copy()
    free, rows = xp.unique(rows, return_inverse=True)
    least = ADOPTING * xp.bincount(rows, weights)
    for _ in range(ADOPTIONS):
        known = labels[columns]
        votes = weighted.from_entries(
            backend, rows, xp.maximum(known, 0), weights * (known >= 0), (len(free), count)
        )
        best, top = weighted.best_columns(backend, votes, votes.data)
        labels[free] = xp.where(top >= least, best, -1)
    return labels


def are_strays(backend: Backend, graph: Sparse, labels: Array) -> Array:
    rows, columns, _ = weighted.entries(graph)
    degrees = weighted.degrees(backend, graph)
    lean = _row_sums(backend, graph, (labels[rows] == labels[columns]) - TORN)
    return (degrees < WEAK * degrees.mean()) & (lean < 0)


def firmness(backend: Backend, graph: Sparse, labels: Array) -> Array:
    """The weight of each node's links within its cluster, over the mean there, and at most 1."""
    xp, (rows, columns, weights) = backend.xp, weighted.entries(graph)
    own = _row_sums(backend, graph, weights * (labels[rows] == labels[columns]))
    usual = Groups(backend, labels + 1, int(labels.max()) + 2).mean(own)[labels + 1]
    return xp.where(own < usual, own / (usual + 1e-300), 1.0)


def _row_sums(backend: Backend, graph: Sparse, values: Array) -> Array:
    return weighted.degrees(
        backend, backend.sparse.csr_matrix((values, graph.indices, graph.indptr), shape=graph.shape)
    )
