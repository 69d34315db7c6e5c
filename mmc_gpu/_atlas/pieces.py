"""Pieces: groups of patches, known by their pooled moments."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._arrays.tables import Table
from mmc_gpu._atlas.charts import axes_of, principal_axes
from mmc_gpu._atlas.patches import Patches
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels import flats

ROUGHNESS = 1.4  # variance about a shared flat that is allowed, over the variance within patches
LUCK = 10.0  # ... and this over the number of points, since a few points fit their own flat too well
SHADOW = 0.6  # on the scale of two pieces, the empty space between them that may be a mere shadow
BEND = 5.0  # an arc turns through 4 times its thickness from its middle to its end, in radians


@dataclass
class Pieces(Table):
    dimensions: Array
    sizes: Array
    centres: Array
    covariances: Array
    noises: Array  # variance per normal axis about the flats of the patches
    bent_noises: Array  # the same about their charts


def pieces_of(patches: Patches) -> Pieces:
    """Each patch as a piece of its own."""
    extents, charts = patches.extents, patches.charts
    noises = charts.flat_noises + patches.floors, charts.noises + patches.floors
    return Pieces(
        patches.dimensions, patches.sizes.astype(float), extents.centres, extents.covariances, *noises
    )


def pool(backend: Backend, pieces: Pieces, labels: Array, count: int) -> Pieces:
    """The moments of the union of the pieces with each label."""
    xp, groups = backend.xp, Groups(backend, labels, count)
    sizes = groups.sum(pieces.sizes)
    shares = pieces.sizes / sizes[labels]
    centres = groups.sum(shares[:, None] * pieces.centres)
    shifts = pieces.centres - centres[labels]
    covariances = groups.sum(
        shares[:, None, None] * (pieces.covariances + shifts[:, :, None] * shifts[:, None, :])
    )
    dimensions = (groups.sum(shares * pieces.dimensions) + 0.5).astype(xp.int32)
    noises = groups.sum((shares * xp.stack([pieces.noises, pieces.bent_noises])).T).T
    return Pieces(dimensions, sizes, centres, covariances, noises[0], noises[1])


def compare(backend: Backend, pieces: Pieces, pairs: Array) -> tuple[Array, Array]:
    """How badly one flat explains each pair, where up to 1 is within the noise, and the gap between them.

    The gap is measured along that flat, on the scale of the pieces: 1 leaves room for another like them.
    """
    xp = backend.xp
    misfits, gaps = xp.empty((len(pairs), 2)), xp.empty(len(pairs))
    moments = pieces.dimensions, pieces.sizes, pieces.centres, pieces.covariances
    backend.launch(flats.joint_misfits, len(pairs), axes_of(pieces.centres), pairs, *moments, misfits, gaps)
    misfits /= ((ROUGHNESS + LUCK / pieces.sizes) * pieces.noises)[pairs]
    return xp.maximum(misfits[:, 0], misfits[:, 1]), gaps


def relief(backend: Backend, pieces: Pieces) -> Array:
    """Each piece's largest variance across its own flat."""
    return principal_axes(backend, pieces.covariances)[0][backend.xp.arange(len(pieces)), pieces.dimensions]


def meet_at_crease(backend: Backend, pieces: Pieces, pairs: Array) -> Array:
    """Whether two surfaces are too flat for the angle between them to be a bend, however round their seam."""
    xp, rows, (first, second) = backend.xp, backend.xp.arange(len(pieces)), pairs.T
    variances, frames = principal_axes(backend, pieces.covariances)
    relief = variances[rows, pieces.dimensions] - pieces.bent_noises
    thickness = xp.sqrt(xp.maximum(relief, 0) / (variances[rows, pieces.dimensions - 1] + 1e-300))
    tangents = frames * (xp.arange(frames.shape[1]) < pieces.dimensions[:, None])[:, :, None]
    overlap = xp.square(tangents[first] @ tangents[second].transpose(0, 2, 1)).sum(axis=(1, 2))
    bend = BEND * (thickness[first] + thickness[second])
    return (pieces.dimensions[first] > 1) & (pieces.dimensions[first] - overlap > bend**2)
