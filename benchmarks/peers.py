"""The methods that the benchmarks compare, each as `(X, n_clusters) -> labels` on its default settings."""

from __future__ import annotations

import warnings
from importlib.util import find_spec

import numpy as np

from mmc_gpu._backends.select import describe

DIRECT_SOLVER_POINTS = 20_000  # above it scikit-learn's default solver takes minutes, and multigrid does not


def spectral(X: np.ndarray, count: int) -> np.ndarray:
    from sklearn.cluster import SpectralClustering

    solver = "amg" if len(X) > DIRECT_SOLVER_POINTS and find_spec("pyamg") else None
    model = SpectralClustering(
        count, affinity="nearest_neighbors", eigen_solver=solver, n_jobs=-1, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):
        return model.fit_predict(X)


def hdbscan(X: np.ndarray, count: int | None = None) -> np.ndarray:
    """It takes no count."""
    from sklearn.cluster import HDBSCAN

    return HDBSCAN(min_cluster_size=15, n_jobs=-1, copy=True).fit_predict(X)


def umap_hdbscan(X: np.ndarray, count: int | None = None) -> np.ndarray:
    """As BERTopic sets them up. It takes no count."""
    from hdbscan import HDBSCAN
    from umap import UMAP

    with warnings.catch_warnings(action="ignore"):
        if X.shape[1] > 5:
            X = UMAP(15, 5, "cosine", min_dist=0.0, random_state=0).fit_transform(X.astype(np.float32))
        return HDBSCAN(min_cluster_size=10).fit_predict(X)


def evoc(X: np.ndarray, count: int | None = None) -> np.ndarray:
    """It takes no count, and compares directions."""
    from evoc import EVoC

    X = X.astype(np.float32)
    return EVoC(random_state=0).fit_predict(X / np.linalg.norm(X, axis=1, keepdims=True))


def leiden(X: np.ndarray, count: int | None = None) -> np.ndarray:
    """On scanpy's graph, at its default resolution. It takes no count."""
    import scanpy

    cells = scanpy.AnnData(X.astype(np.float32))
    with warnings.catch_warnings(action="ignore"):
        scanpy.pp.neighbors(cells, use_rep="X", transformer="sklearn")
        scanpy.tl.leiden(cells, flavor="leidenalg")
    return cells.obs["leiden"].to_numpy(int)


def subspaces(X: np.ndarray, count: int) -> np.ndarray:
    """Sparse subspace clustering by orthogonal matching pursuit (You, Robinson and Vidal), with ten atoms."""
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import laplacian
    from scipy.sparse.linalg import eigsh
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize

    X, n = X / np.linalg.norm(X.astype(float), axis=1, keepdims=True), len(X)
    atoms, left = np.arange(n)[:, None], X
    for _ in range(min(10, X.shape[1])):
        matches = abs(left @ X.T)
        np.put_along_axis(matches, atoms, -1, axis=1)
        atoms = np.c_[atoms, matches.argmax(axis=1)]
        chosen = X[atoms[:, 1:]]
        weights = X[:, None] @ np.linalg.pinv(chosen)
        left = X - (weights @ chosen)[:, 0]
    graph = csr_matrix(
        (abs(weights).ravel(), (np.repeat(np.arange(n), chosen.shape[1]), atoms[:, 1:].ravel())), (n, n)
    )
    vectors = eigsh(laplacian(graph + graph.T, normed=True), count, which="SA", tol=1e-4, v0=np.ones(n))[1]
    return KMeans(count, n_init=5, random_state=0).fit_predict(normalize(vectors))


def cuml_spectral(X: np.ndarray, count: int) -> np.ndarray:
    from cuml.cluster import SpectralClustering

    return SpectralClustering(count, random_state=0, output_type="numpy").fit_predict(X.astype(np.float32))


def machine() -> str:
    facts = describe()
    return "; ".join(f"{name} {value}" for name, value in facts.items() if value != "not installed")
