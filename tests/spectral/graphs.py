"""Small weighted graphs for the tests of the spectral stages."""

import numpy as np
from scipy.spatial import cKDTree

from mmc_gpu._spectral.affinity import symmetric_graph


def graph_of(backend, n, edges, weights=None):
    edges = np.asarray(edges, dtype=np.int32).reshape(-1, 2)
    weights = np.ones(len(edges)) if weights is None else np.asarray(weights)
    return symmetric_graph(
        backend, n, *map(backend.xp.asarray, (edges[:, 0].copy(), edges[:, 1].copy(), weights))
    )


def chain(start, stop):
    return np.c_[np.arange(start, stop - 1), np.arange(start + 1, stop)]


def grid(side, first=0):
    nodes = first + np.arange(side * side).reshape(side, side)
    return np.r_[
        np.c_[nodes[1:].ravel(), nodes[:-1].ravel()], np.c_[nodes[:, 1:].ravel(), nodes[:, :-1].ravel()]
    ]


def knn_graph(backend, points, k):
    ids = cKDTree(points).query(points, k + 1)[1][:, 1:]
    return graph_of(backend, len(points), np.c_[np.repeat(np.arange(len(points)), k), ids.ravel()])


def dense(backend, graph):
    return backend.to_host(graph.toarray())
