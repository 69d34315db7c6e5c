"""Sparse rows, such as TF-IDF, as dense ones on their leading axes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_array
from sklearn.utils.extmath import randomized_svd, row_norms

from mmc_gpu._backends.arrays import is_sparse_matrix, to_host

AXES = 256
MOST_COLUMNS = 100_000  # the commonest, which bounds the axes' memory; rarer words link few rows
LEAST = 1e-9  # of a row's length along one more axis, so that a row off all the others keeps a direction


@dataclass
class Reduction:
    width: int
    columns: np.ndarray
    axes: np.ndarray  # (columns, up to 256)

    @classmethod
    def of(cls, X: Any) -> Reduction | None:
        """None for dense X, and for a sparse one that is narrow as it is."""
        if not is_sparse_matrix(X) or X.ndim != 2 or X.shape[1] <= AXES:
            return None
        rows = _rows(X)
        used, counts = np.unique(np.r_[0, rows.indices], return_counts=True)
        columns = np.sort(used[np.argsort(-counts, kind="stable")[:MOST_COLUMNS]])
        return cls(X.shape[1], columns, randomized_svd(rows[:, columns], AXES, random_state=0)[2].T)

    def apply(self, X: Any) -> np.ndarray:
        """Each row keeps its length, or those that the axes miss would crowd at the origin."""
        rows = _rows(X)
        if rows.shape[1] != self.width:
            raise ValueError(
                f"X has {rows.shape[1]} features, but MultiManifoldClustering is expecting "
                f"{self.width} features as input."
            )
        lengths = row_norms(rows)
        reduced = np.column_stack([rows[:, self.columns] @ self.axes, LEAST * lengths])
        return reduced * (lengths / (row_norms(reduced) + np.finfo(np.float32).tiny))[:, None]


def as_dense(X: Any, reduction: Reduction | None) -> Any:
    if reduction:
        return reduction.apply(X)
    return to_host(X).toarray() if is_sparse_matrix(X) else X


def _rows(X: Any) -> scipy.sparse.csr_matrix:
    return scipy.sparse.csr_matrix(
        check_array(to_host(X), accept_sparse="csr", dtype=np.float32, input_name="X")
    )
