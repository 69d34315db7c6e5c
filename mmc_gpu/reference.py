"""The published method, written to be read: slow, on the CPU, and sharing no code with the pipeline.

García Trillos, He and Li, "Large sample spectral analysis of graph-based multi-manifold clustering",
arXiv 2107.13610. Time grows with the square of the number of points, so keep to some thousands.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.csgraph import laplacian as graph_laplacian
from scipy.spatial.distance import cdist

TIE = 1e-6  # lengths and angles that agree this closely are equal


def annular_graph(
    X: Any,
    *,
    alpha: float,
    k_plus: int | None = None,
    k_minus: int | None = None,
    kappa: int | None = None,
    eps_plus: float | None = None,
    eps_minus: float | None = None,
    r: float | None = None,
) -> scipy.sparse.csr_matrix:
    """The graph that `mmc_gpu.annular_graph` documents, with no limit on the size of a neighbourhood."""
    points, inverse = np.unique(np.asarray(X, dtype=float), axis=0, return_inverse=True)
    distances = cdist(points, points)
    if k_plus is not None and k_minus is not None and kappa is not None:
        annulus = _either_among_nearest(distances, k_plus) & ~_either_among_nearest(distances, k_minus)
        hops = _either_among_nearest(distances, kappa)
    elif eps_plus is not None and eps_minus is not None and r is not None:
        annulus = (distances > eps_minus * (1 + TIE)) & (distances * (1 + TIE) < eps_plus)
        hops = distances * (1 + TIE) < r
    else:
        raise ValueError("Give either k_plus, k_minus and kappa, or eps_plus, eps_minus and r.")

    hops_from = [np.flatnonzero(row) for row in hops]
    edges = np.zeros_like(annulus)
    for start, end in np.argwhere(np.triu(annulus, 1)):
        edges[start, end] = edges[end, start] = _has_straight_path(points, hops_from, start, end, alpha)
    inverse = inverse.ravel()
    return scipy.sparse.csr_matrix(edges, dtype=np.float32)[inverse][:, inverse]


def _either_among_nearest(distances: np.ndarray, k: int) -> np.ndarray:
    kth = np.sort(distances, axis=1)[:, min(k, len(distances) - 1)]  # column 0 is the point itself
    among = distances <= kth[:, None] * (1 + TIE)
    return among | among.T


def _has_straight_path(
    points: np.ndarray, hops_from: list[np.ndarray], start: int, end: int, alpha: float
) -> bool:
    """Search from the start along hops that make an angle below alpha with the chord."""
    chord = points[end] - points[start]
    chord /= np.linalg.norm(chord)
    cosine = np.cos(np.radians(alpha) / (1 + TIE))
    reached, frontier = {start}, [start]
    while frontier and end not in reached:
        here = frontier.pop()
        steps = points[hops_from[here]] - points[here]
        straight = steps @ chord > cosine * np.linalg.norm(steps, axis=1)
        for there in set(hops_from[here][straight]) - reached:
            reached.add(there)
            if (points[end] - points[there]) @ chord > 0:  # hops only advance, so none returns from beyond
                frontier.append(there)
    return end in reached


def cluster(
    X: Any, n_clusters: int, *, laplacian: str = "normalized", random_state: int = 0, **graph_options: Any
) -> np.ndarray:
    """Run k-means on the lowest eigenvectors of the graph's Laplacian. Returns (n,) int32 labels.

    `graph_options` go to `annular_graph`. A point without edges takes the label of the nearest that has some.
    """
    from sklearn.cluster import KMeans

    if laplacian not in ("normalized", "unnormalized"):
        raise ValueError(f"laplacian must be 'normalized' or 'unnormalized', not {laplacian!r}.")
    points, inverse = np.unique(np.asarray(X, dtype=float), axis=0, return_inverse=True)
    weights = annular_graph(points, **graph_options).toarray().astype(float)
    joined = weights.any(axis=1)
    if joined.sum() < n_clusters:
        raise ValueError(f"Only {joined.sum()} points have edges. Widen the annulus or the angle.")
    weights = weights[joined][:, joined]

    mass = np.diag(weights.sum(axis=1)) if laplacian == "normalized" else None
    _, vectors = scipy.linalg.eigh(graph_laplacian(weights), mass, subset_by_index=(0, n_clusters - 1))
    labels = KMeans(n_clusters, n_init=10, random_state=random_state).fit_predict(vectors)
    labels = labels[cdist(points, points[joined]).argmin(axis=1)][inverse.ravel()]
    by_falling_size = np.argsort(-np.bincount(labels), kind="stable")
    return np.argsort(by_falling_size)[labels].astype(np.int32)
