"""Local flats in many dimensions: a few principal axes, and noise that is the same along all the others."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.batches import batches
from mmc_gpu._arrays.tables import Table
from mmc_gpu._backends import Array, Backend

MOST_AXES = 12  # a manifold of dimension 10, with room to bend
CLEAR = 0.3  # variance along an axis over that along the one before, from which it is no part of the flat
FLOOR = 1e-5  # of the largest variance; float32's rounding lies below it


@dataclass
class Flats(Table):
    centres: Array  # (g, d) float32
    bases: Array  # (g, r, d) float32, one principal axis per row
    ranks: Array  # how many of those span the flat, bends included
    variances: Array  # (g, r)
    noises: Array  # variance along each of the other axes
    sizes: Array  # of the sample
    beyond: Array  # (g, w) the variance along each axis from the second on
    drops: Array  # (g, w) each variance over the one before, and 1 where the sample is too small to tell


def fit_flats(backend: Backend, points: Array, members: Array) -> Flats:
    """Probabilistic PCA (Tipping and Bishop) of each row of `members`, point ids padded with -1."""
    rows = batches(backend, len(members), 32 * members.shape[1] * max(points.shape[1], members.shape[1]))
    return Flats.concatenate(backend, [_fit(backend, points, members[batch]) for batch in rows])


def _fit(backend: Backend, points: Array, members: Array) -> Flats:
    xp, d, used = backend.xp, points.shape[1], (members >= 0)[:, :, None]
    sizes = used.sum(axis=(1, 2)).astype(xp.float64)
    offsets = points[members].astype(xp.float64) * used
    centres = offsets.sum(axis=1) / sizes[:, None]
    offsets = (offsets - centres[:, None]) * used
    squares, bases = _principal_axes(backend, offsets)
    most, floored = bases.shape[1], squares + FLOOR * squares[:, :1] + 1e-60

    axes = xp.arange(1, squares.shape[1])
    drops = xp.where(axes + 3 <= sizes[:, None], floored[:, 1:] / floored[:, :-1], 1)
    # A flat takes the axes before its last clear drop, or else all that its sample can support.
    allowed = xp.clip((sizes - 2) // 2, 1, most)
    ranks = (axes * ((drops < CLEAR) & (axes <= allowed[:, None]))).max(axis=1)
    ranks = xp.where(ranks > 0, ranks, allowed).astype(xp.int32)
    rest = (squares[:, 1:] * (axes >= ranks[:, None])).sum(axis=1) / xp.maximum(sizes - 1 - ranks, 1)
    noises = (rest + FLOOR * floored[:, 0] / sizes) / (d - ranks)
    variances = floored[:, :most] / sizes[:, None]
    return Flats(
        centres.astype(xp.float32),
        bases.astype(xp.float32),
        ranks,
        variances,
        noises,
        sizes,
        squares[:, 1:] / sizes[:, None],
        drops,
    )


def _principal_axes(backend: Backend, offsets: Array) -> tuple[Array, Array]:
    """Falling sums of squares and the leading axes, from the smaller of the two Gram matrices."""
    xp, (_, width, d), across = backend.xp, offsets.shape, offsets.transpose(0, 2, 1)
    squares, vectors = xp.linalg.eigh(across @ offsets if d <= width else offsets @ across)
    bases = vectors.transpose(0, 2, 1)[:, ::-1][:, : min(MOST_AXES, d - 1, width - 1)]
    if d > width:
        bases = bases @ offsets
        bases = bases / (xp.sqrt(xp.square(bases).sum(axis=2, keepdims=True)) + 1e-100)
    return xp.maximum(squares[:, ::-1], 0), xp.ascontiguousarray(bases)
