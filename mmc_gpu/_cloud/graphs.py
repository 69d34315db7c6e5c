"""Check a graph that the user brings in place of points."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from mmc_gpu._backends import Array, Backend
from mmc_gpu._backends.arrays import as_numbers, is_sparse, to_host

ASYMMETRY = 1e-5  # of the largest weight; float32 leaves about a hundredth of this


def checked_edges(backend: Backend, X: Any) -> tuple[int, Array, Array, Array]:
    """The number of nodes, and the heads, tails and weights of the edges, each once. Loops are ignored."""
    X = to_host(X if is_sparse(X) else as_numbers(X))
    if X.ndim != 2 or X.shape[0] != X.shape[1] or not X.shape[0]:
        raise ValueError(
            f"affinity='precomputed' needs a square matrix of weights, not shape {X.shape}. "
            "For points, leave affinity out."
        )
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: the weights of a graph are real.")
    graph = scipy.sparse.csr_matrix(X, dtype=np.float64)
    if not (np.isfinite(graph.data) & (graph.data >= 0)).all():
        raise ValueError("X has weights that are negative, NaN or infinite. Set those to 0.")
    if abs(graph - graph.T).max() > ASYMMETRY * graph.max():
        raise ValueError(
            "X is not symmetric. Pass X + X.T for a directed graph. It must hold weights that are high "
            "between alike nodes, such as scanpy's connectivities, and not distances."
        )
    edges = scipy.sparse.triu(graph, 1)
    weights = edges.data / (edges.data.max(initial=0) or 1)
    return (
        X.shape[0],
        backend.xp.asarray(edges.row),
        backend.xp.asarray(edges.col),
        backend.xp.asarray(weights),
    )
