"""Lloyd's k-means iterations in array code, for a GPU without cuML."""

from __future__ import annotations

from typing import Any

import numpy as np

from mmc_gpu._backends.base import Array

# The stopping rule of scikit-learn, which serves the CPU back end.
MAX_ITERATIONS = 300
RELATIVE_SHIFT = 1e-4
# Entries of one rows-by-centres block. Fixed, since the order of the sums must not depend on free memory.
BLOCK_ENTRIES = 2**24


def lloyd(xp: Any, rows: Array, centres: Array) -> Array:
    """The int32 labels that k-means reaches from `centres`. A centre that wins no row stays where it is."""
    mean = rows.mean(axis=0)
    rows, centres = rows - mean, (centres - mean).astype(rows.dtype)  # the expanded distance cancels far out
    tolerance = RELATIVE_SHIFT * rows.var(axis=0).mean()
    for _ in range(MAX_ITERATIONS):
        _, means = _step(xp, rows, centres)
        shift = ((means - centres) ** 2).sum()
        centres = means
        if shift <= tolerance:
            break
    return _step(xp, rows, centres)[0]


def _step(xp: Any, rows: Array, centres: Array) -> tuple[Array, Array]:
    """Each row's nearest centre, and the mean of each centre's rows."""
    labels = xp.empty(len(rows), np.int32)
    sums, counts = xp.zeros(centres.shape), xp.zeros(len(centres), np.int64)
    half_norms, ids = (centres**2).sum(axis=1) / 2, xp.arange(len(centres))
    step = max(1, BLOCK_ENTRIES // len(centres))
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        labels[start : start + step] = nearest = (half_norms - block @ centres.T).argmin(axis=1)
        members = ids[:, None] == nearest
        sums += members.astype(rows.dtype) @ block  # a product repeats bit for bit; atomic sums do not
        counts += members.sum(axis=1)
    means = xp.where(counts[:, None] > 0, sums / xp.maximum(counts, 1)[:, None], centres)
    return labels, means.astype(rows.dtype)
