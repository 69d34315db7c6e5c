"""Refuse input that is not a table of finite real numbers. The wording follows scikit-learn's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mmc_gpu._backends import Array, Backend

WEIGHT_STEPS = 2.0**16  # in a weight of 1; on this grid sums are exact, in any order
MAX_POINTS = 2**31 - 1  # ids are int32


def checked_points(backend: Backend, X: Any, metric: str) -> Array:
    """X as an (n, d) array of the back end, not copied where that can be avoided."""
    X = backend.ingest(X)
    _check_shape(X.shape)
    _check_values(backend, X, metric)
    return X


def checked_weights(backend: Backend, sample_weight: Any, n: int) -> Array:
    """One float64 for each row. Shares, whose mean is under 1, are scaled up to be counted as rows."""
    if sample_weight is None:
        return None
    xp, weights = backend.xp, backend.ingest(sample_weight).astype("float64")
    weights = xp.full(n, float(weights)) if weights.ndim == 0 else weights
    if weights.shape != (n,):
        raise ValueError(
            f"sample_weight needs one number for each of the {n:,} rows, not shape {weights.shape}."
        )
    if not (float(weights.min()) >= 0 and math.isfinite(total := float(weights.sum()))):
        raise ValueError("sample_weight has values that are negative, NaN or infinite.")
    if not total:
        raise ValueError("sample_weight is zero for every row: at least one weight must be non-zero.")
    steps = weights * (WEIGHT_STEPS / min(total / int((weights > 0).sum()), 1.0))
    return xp.maximum(xp.rint(steps), weights > 0) / WEIGHT_STEPS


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
    with np.errstate(all="ignore"):
        is_suspect = not math.isfinite(float(X.sum()))
    if is_suspect and len(rows := xp.flatnonzero(~xp.isfinite(X).all(axis=1))):  # or the sum only overflowed
        raise ValueError(
            f"X contains NaN or infinity in {len(rows):,} row(s), first in row {int(rows[0])}. "
            "Drop them with X[np.isfinite(X).all(axis=1)]."
        )
    if metric == "cosine" and len(rows := xp.flatnonzero(~X.any(axis=1))):
        raise ValueError(
            f"X contains {len(rows):,} zero vector(s), first in row {int(rows[0])}, and the cosine metric "
            "needs a direction. Drop them, or use metric='euclidean'."
        )
