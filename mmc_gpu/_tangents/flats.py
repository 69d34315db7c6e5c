"""Local flats in many dimensions: a few principal axes, and noise that is the same along all the others."""

from __future__ import annotations

from collections.abc import Iterator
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
    return Flats.concatenate(backend, [_fit(backend, *each) for each in _samples(backend, points, members)])


def find_drops(backend: Backend, points: Array, members: Array) -> Array:
    """Only the `drops` of those flats, which need no axes."""
    xp, found = backend.xp, []
    for sizes, _, offsets in _samples(backend, points, members):
        found.append(_drops(backend, xp.linalg.eigvalsh(_gram(offsets))[:, ::-1], sizes)[1])
    return xp.concatenate(found)


def _samples(backend: Backend, points: Array, members: Array) -> Iterator[tuple[Array, Array, Array]]:
    """By batches: their sizes, their centres, and the offsets from those."""
    for rows in batches(
        backend, len(members), 32 * members.shape[1] * max(points.shape[1], members.shape[1])
    ):
        used = (members[rows] >= 0).astype("float64")[:, :, None]
        sizes, offsets = used.sum(axis=(1, 2)), points[members[rows]].astype("float64")
        centres = (used.transpose(0, 2, 1) @ offsets)[:, 0] / sizes[:, None]
        offsets -= centres[:, None]
        offsets *= used
        yield sizes, centres, offsets


def _gram(offsets: Array) -> Array:
    """The smaller of the two Gram matrices."""
    across = offsets.transpose(0, 2, 1)
    return across @ offsets if offsets.shape[2] <= offsets.shape[1] else offsets @ across


def _drops(backend: Backend, squares: Array, sizes: Array) -> tuple[Array, Array]:
    """The falling sums of squares above a floor, and their ratios."""
    xp, floored = backend.xp, squares + (FLOOR * squares[:, :1] + 1e-60)
    is_told = xp.arange(4, squares.shape[1] + 3) <= sizes[:, None]
    return floored, xp.where(is_told, floored[:, 1:] / floored[:, :-1], 1)


def _fit(backend: Backend, sizes: Array, centres: Array, offsets: Array) -> Flats:
    xp, d, (squares, bases) = backend.xp, centres.shape[1], _principal_axes(backend, offsets)
    most, axes, (floored, drops) = (
        bases.shape[1],
        xp.arange(1, squares.shape[1]),
        _drops(backend, squares, sizes),
    )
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
    """Falling sums of squares and the leading axes."""
    xp, (_, width, d) = backend.xp, offsets.shape
    squares, vectors = xp.linalg.eigh(_gram(offsets))
    bases = vectors.transpose(0, 2, 1)[:, ::-1][:, : min(MOST_AXES, d - 1, width - 1)]
    if d > width:
        bases = bases @ offsets
        bases = bases / (xp.sqrt(xp.square(bases).sum(axis=2, keepdims=True)) + 1e-100)
    return xp.maximum(squares[:, ::-1], 0), xp.ascontiguousarray(bases)
