"""The few principal axes in which curves and surfaces are looked for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mmc_gpu._arrays.batches import batches
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.prepare import SAMPLE, Cloud
from mmc_gpu._search.ordering import spatial_order

MAX_AXES = 8  # room for manifolds of three dimensions to stay apart; small enough for d × d moments
PROBE = 20_000  # points that answer a yes-or-no question about a large cloud
NULL = 1e-12  # share of the largest variance below which an axis holds only rounding
LEVEL = 0.01  # of the spacing; more than rounding to float32 leaves, and less than any relief
OUTLYING = 8.0  # median steps between points in turn
NOISE_GAP = 30.0  # a drop in variance this large, down to a level tail, is where isotropic noise begins


@dataclass
class Space:
    points: Array  # (m, a) float64, in space-filling order
    rows: Array  # where each of the cloud's points went
    basis: np.ndarray | None
    scale: float
    room: int  # the highest dimension that would be a find
    dropped: float = 0.0  # the cloud's variance off the basis
    outliers: Array = None  # the points that are far from their neighbours only along other axes


def _probe(points: Array) -> slice:
    return slice(None, None, -(-len(points) // PROBE))


def space_of(backend: Backend, cloud: Cloud, basis: np.ndarray | None, is_probe: bool = False) -> Space:
    """The cloud, or a probe of it, on the axes of `basis`."""
    chosen = cloud.points[_probe(cloud.points)] if is_probe else cloud.points
    points = project(backend, chosen, basis)
    if basis is None:
        room = points.shape[1] - 1 - (cloud.metric == "cosine")  # where all points lie on the unit sphere
        return Space(points, slice(None), None, cloud.scale, room)
    order = spatial_order(backend, points)
    sample = cloud.sample.astype(np.float64)
    dropped = max(float(sample.var(axis=0).sum() - (sample @ basis).var(axis=0).sum()), 0.0)
    rows, room = backend.xp.argsort(order), points.shape[1] - 1
    outliers = _off_the_basis(backend, chosen, order, basis) if len(basis) > 3 and not is_probe else None
    return Space(points[order], rows, basis, cloud.scale, room, dropped, outliers)


def _off_the_basis(backend: Backend, points: Array, order: Array, basis: np.ndarray) -> Array:
    """The places in `order` of the points whose steps to the last and the next both leave it by far."""
    xp = backend.xp
    off, whole = xp.zeros((2, len(order) + 1))
    for rows in batches(backend, len(order) - 1, 32 * len(basis)):
        steps = (points[order[1:][rows]] - points[order[rows]]).astype(xp.float64)
        whole[1:][rows] = (steps * steps).sum(axis=1)
        off[1:][rows] = whole[1:][rows] - (project(backend, steps, basis) ** 2).sum(axis=1)
    off[0], off[-1] = off[1], off[-2]
    return xp.flatnonzero(xp.minimum(off[:-1], off[1:]) > OUTLYING**2 * xp.median(whole))


def leading_axes(backend: Backend, cloud: Cloud) -> np.ndarray | None:
    """A (d, a) orthonormal basis of the axes that hold more than noise, or None if all of them do."""
    points, sample, d = cloud.points, cloud.sample.astype(np.float64), cloud.points.shape[1]
    sample -= sample[np.argmin((sample**2).sum(axis=1))].copy()  # a point of the cloud keeps its flat exact
    lengths = np.sqrt((sample**2).sum(axis=1))
    sample /= np.maximum(lengths, 4 * np.median(lengths) + 1e-100)[:, None]  # or an outlier owns an axis
    basis = np.random.default_rng(0).standard_normal((d, min(d, 2 * MAX_AXES)))
    sample -= sample.mean(axis=0)
    for _ in range(4):
        basis = np.linalg.qr(sample.T @ (sample @ basis))[0]
    variances, turn = np.linalg.eigh((sample @ basis).T @ (sample @ basis))
    count = _signal_axes(variances[::-1], float((sample**2).sum()), d)
    axes = (basis @ turn)[:, ::-1]
    if count == d or (d <= 3 and not _is_level(backend, points, backend.xp.asarray(axes[:, count:]))):
        return None
    return np.ascontiguousarray(axes[:, :count])


def _is_level(backend: Backend, points: Array, normals: Array) -> bool:
    """Whether no point leaves the flat. The sample can miss a small part, or flatten two distant ones."""
    heights = points @ normals
    steps = backend.xp.abs(points[1:][_probe(points)] - points[:-1][_probe(points)]).max(axis=1)
    return len(points) < 3 or float((heights.max(axis=0) - heights.min(axis=0)).max()) <= LEVEL * float(
        backend.xp.median(steps)
    )


def _signal_axes(variances: np.ndarray, total: float, d: int) -> int:
    for count in range(1, min(d, MAX_AXES)):
        tail = (total - variances[:count].sum()) / min(d - count, SAMPLE)
        is_noise = (
            d > 3
            and d - count > 1
            and NOISE_GAP * variances[count] <= min(variances[count - 1], 8 * NOISE_GAP * tail)
        )
        if is_noise or variances[count] <= NULL * variances[0]:
            return count
    return min(d, MAX_AXES)


def project(backend: Backend, points: Array, basis: np.ndarray | None) -> Array:
    projected = points if basis is None else points @ backend.xp.asarray(basis, points.dtype)
    return backend.xp.ascontiguousarray(projected, dtype=backend.xp.float64)
