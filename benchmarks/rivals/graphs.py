"""What the rivals share: neighbourhoods, and the spectral step of the published method."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from mmc_gpu._backends.select import select_backend
from mmc_gpu._spectral.spectral import spectral_labels


def nearest(X: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances and ids, both (n, k), of each point's nearest others. The points must be distinct."""
    distances, ids = KDTree(X).query(X, min(k + 1, len(X)))
    return distances[:, 1:], ids[:, 1:]


def local_axes(X: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Variances (n, d), rising, and axes as columns (n, d, d) of each point's neighbourhood."""
    around = X[KDTree(X).query(X, min(k + 1, len(X)))[1]]
    around = around - around.mean(axis=1, keepdims=True)
    return np.linalg.eigh(around.mT @ around / around.shape[1])


def symmetric(ids: np.ndarray, weights: np.ndarray | float = 1.0) -> sparse.csr_matrix:
    """The graph in which i and ids[i, j] are joined by the larger of the weights they give each other."""
    n, k = ids.shape
    values = np.broadcast_to(weights, ids.shape).astype(float).ravel()
    graph = sparse.csr_matrix((values, (np.repeat(np.arange(n), k), ids.ravel())), shape=(n, n))
    return graph.maximum(graph.T)


def annulus(ids: np.ndarray, k_minus: int, accepted: np.ndarray) -> sparse.csr_matrix:
    """The accepted pairs in which neither point is among the other's `k_minus` nearest."""
    graph = symmetric(ids, accepted)
    return graph - graph.multiply(symmetric(ids[:, :k_minus]))


def neighbor_graph(X: np.ndarray, k: int) -> sparse.csr_matrix:
    return symmetric(nearest(X, k)[1])


def graph_labels(graph: sparse.csr_matrix, X: np.ndarray, n_clusters: int) -> np.ndarray:
    """Eigenvectors and k-means exactly as under affinity="path", so that only the graphs are compared."""
    with select_backend("cpu", X) as backend:
        return spectral_labels(backend, graph, np.ascontiguousarray(X), n_clusters, "normalized", 0)
