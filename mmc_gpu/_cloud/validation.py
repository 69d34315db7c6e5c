"""Refuse input that is not a table of finite real numbers. The wording follows scikit-learn's."""

from __future__ import annotations

import math
from typing import Any

from mmc_gpu._backends import Array, Backend

MAX_POINTS = 2**31 - 1  # ids are int32


def checked_points(backend: Backend, X: Any, metric: str) -> Array:
    """X as an (n, d) array of the back end, not copied where that can be avoided."""
    X = backend.ingest(X)
    _check_shape(X.shape)
    _check_values(backend, X, metric)
    return X


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D array with one row per point, got shape {shape}. Reshape your data, "
            "for example with X.reshape(-1, 3) for points in space."
        )
    for size, name in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"X is empty: 0 {name}(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[0] > MAX_POINTS:
        raise ValueError(f"X has {shape[0]:,} points and the limit is {MAX_POINTS:,}. Cluster it in tiles.")


def _check_values(backend: Backend, X: Array, metric: str) -> None:
    xp = backend.xp
    if not (math.isfinite(float(X.min())) and math.isfinite(float(X.max()))):
        rows = xp.flatnonzero(~xp.isfinite(X.astype(xp.float64)).all(axis=1))
        raise ValueError(
            f"X contains NaN or infinity in {len(rows):,} row(s), first in row {int(rows[0])}. "
            "Drop them with X[np.isfinite(X).all(axis=1)]."
        )
    if metric == "cosine" and len(rows := xp.flatnonzero(~X.any(axis=1))):
        raise ValueError(
            f"X contains {len(rows):,} zero vector(s), first in row {int(rows[0])}, and the cosine metric "
            "needs a direction. Drop them, or use metric='euclidean'."
        )
