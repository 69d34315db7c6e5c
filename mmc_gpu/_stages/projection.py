"""The few principal axes in which curves and surfaces are looked for."""

from __future__ import annotations

import numpy as np

from mmc_gpu._backends import Array, Backend

MAX_AXES = 8  # room for manifolds of three dimensions to stay apart; small enough for d × d moments
SAMPLE = 2048
NULL = 1e-12  # share of the largest variance below which an axis holds only rounding
NOISE_GAP = 30.0  # a drop in variance this large, down to a level tail, is where isotropic noise begins


def leading_axes(backend: Backend, points: Array) -> Array | None:
    """A (d, a) orthonormal basis of the axes that hold more than noise, or None if all of them do."""
    xp, d = backend.xp, points.shape[1]
    sample = points[:: -(-len(points) // SAMPLE)].astype(xp.float64)
    sample -= sample[xp.argmin((sample**2).sum(axis=1))].copy()  # a point of the cloud keeps its flat exact
    lengths = xp.sqrt((sample**2).sum(axis=1))
    sample /= xp.maximum(lengths, 4 * xp.median(lengths) + 1e-100)[:, None]  # or an outlier owns an axis
    basis = xp.asarray(np.random.default_rng(0).standard_normal((d, min(d, 2 * MAX_AXES))))
    sample -= sample.mean(axis=0)
    for _ in range(4):
        basis = xp.linalg.qr(sample.T @ (sample @ basis))[0]
    variances, turn = xp.linalg.eigh((sample @ basis).T @ (sample @ basis))
    count = _signal_axes(backend.to_host(variances)[::-1], float((sample**2).sum()), d)
    return None if count == d else xp.ascontiguousarray((basis @ turn)[:, ::-1][:, :count])


def _signal_axes(variances: np.ndarray, total: float, d: int) -> int:
    for count in range(1, min(d, MAX_AXES)):
        tail = (total - variances[:count].sum()) / min(d - count, SAMPLE)
        is_noise = d > 3 and d - count > 1 and NOISE_GAP * variances[count] <= min(variances[count - 1], 8 * NOISE_GAP * tail)
        if is_noise or variances[count] <= NULL * variances[0]:
            return count
    return min(d, MAX_AXES)


def project(backend: Backend, points: Array, basis: Array | None) -> Array:
    if basis is None:
        return points
    return backend.xp.ascontiguousarray(points @ basis.astype(points.dtype), dtype=backend.xp.float64)
