"""Annulus pairs whose tangent planes agree: the local-PCA graph of the paper's section 3.2."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from benchmarks.rivals.graphs import annulus, local_axes, nearest

FLAT = 0.02  # an axis with less than this share of the first one's variance is not tangent: lines stay lines


def local_pca_graph(
    X: np.ndarray, k_plus: int, k_minus: int, kappa: int, alpha: float, dimension: int = 2
) -> sparse.csr_matrix:
    """Tangents of at most `dimension` come from `kappa` neighbours and may differ by `alpha` degrees."""
    variances, axes = local_axes(X, kappa)
    is_tangent = variances[:, -dimension:] > FLAT * variances[:, -1:]
    tangents = axes[:, :, -dimension:] * is_tangent[:, None]
    projectors = (tangents @ tangents.mT).reshape(len(X), -1)
    ids = nearest(X, k_plus)[1]
    # Half the squared distance between two projectors is the sum of their principal angles' squared sines.
    sines = np.column_stack([((projectors - projectors[column]) ** 2).sum(axis=1) / 2 for column in ids.T])
    return annulus(ids, k_minus, sines < np.sin(np.radians(alpha)) ** 2)
