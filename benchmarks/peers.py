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


def cuml_spectral(X: np.ndarray, count: int) -> np.ndarray:
    from cuml.cluster import SpectralClustering

    return SpectralClustering(count, random_state=0, output_type="numpy").fit_predict(X.astype(np.float32))


def machine() -> str:
    facts = describe()
    return "; ".join(f"{name} {value}" for name, value in facts.items() if value != "not installed")
