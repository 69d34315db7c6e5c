"""Sparse rows, such as TF-IDF, as dense ones on their leading axes."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_array
from sklearn.utils.extmath import randomized_svd, row_norms

from mmc_gpu._backends.arrays import is_sparse_matrix, to_host

AXES = 256
LEAST = 1e-9  # of a row's length along the first axis, so that a row off every axis keeps a direction


def axes_of(X: Any) -> np.ndarray | None:
    """The (d, 256) leading axes of a sparse matrix. None for dense X, and for one that is narrow as it is."""
    if not is_sparse_matrix(X) or X.ndim != 2 or X.shape[1] <= AXES or not X.shape[0]:
        return None
    return randomized_svd(_rows(X), AXES, random_state=0)[2].T


def on_axes(X: Any, axes: np.ndarray | None) -> Any:
    """Each row keeps its length, or those that the axes miss would crowd at the origin."""
    if axes is None:
        return to_host(X).toarray() if is_sparse_matrix(X) else X
    rows = _rows(X)
    if rows.shape[1] != len(axes):
        raise ValueError(
            f"X has {rows.shape[1]} features, but MultiManifoldClustering is expecting "
            f"{len(axes)} features as input."
        )
    lengths, reduced = row_norms(rows), rows @ axes
    reduced[:, 0] += LEAST * lengths
    return reduced * (lengths / (row_norms(reduced) + np.finfo(np.float32).tiny))[:, None]


def _rows(X: Any) -> scipy.sparse.csr_matrix:
    return scipy.sparse.csr_matrix(
        check_array(to_host(X), accept_sparse="csr", dtype=np.float32, input_name="X")
    )
