"""Sparse Manifold Clustering and Embedding (Elhamifar and Vidal, 2011)."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from benchmarks.rivals.graphs import nearest, symmetric

ROUNDS = 150  # of ADMM


def smce_graph(X: np.ndarray, k: int, sparsity: float) -> sparse.csr_matrix:
    """Join each point to the few of its `k` nearest that span a flat through it, preferring near ones."""
    distances, ids = nearest(X, k)
    directions = (X[ids] - X[:, None]) / distances[..., None]
    prices = sparsity * distances / distances.sum(axis=1, keepdims=True)
    weights = np.abs(affine_lasso(directions, prices) / distances)
    return symmetric(ids, weights / weights.max(axis=1, keepdims=True))


def affine_lasso(directions: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """For each point, minimise |c @ directions|² / 2 + prices @ |c| over the c that sum to 1, by ADMM."""
    step = prices.sum(axis=1, keepdims=True) / 4  # shrinks by a few times the starting value, 1 / k
    inverse = np.linalg.inv(directions @ directions.mT / step[..., None] + np.eye(prices.shape[1]))
    toward_sum = inverse.sum(axis=2) / inverse.sum(axis=(1, 2))[:, None]
    shrunk, dual = np.zeros((2, *prices.shape))
    for _ in range(ROUNDS):
        smooth = (inverse @ (shrunk - dual)[..., None])[..., 0]
        smooth += (1 - smooth.sum(axis=1, keepdims=True)) * toward_sum
        target = smooth + dual
        dual = np.clip(target, -prices / step, prices / step)
        shrunk = target - dual
    return shrunk
