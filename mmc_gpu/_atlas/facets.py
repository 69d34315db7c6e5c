"""Merge neighbouring patches for as long as one flat explains them all."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.groups import Groups, contract, distinct_pairs
from mmc_gpu._atlas.charts import Table, axes_of, principal_axes
from mmc_gpu._atlas.patches import Patches
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels import flats

ROUGHNESS = 1.4  # variance about a shared flat that is allowed, over the variance within patches
ROUNDS = 20  # enough for a face of any ordinary size; seams join what is left
HOPELESS = 1.5  # a pair that misfits by more is not tried again
PATIENT_ROUNDS = 4  # in which a patch waits for its best facet; by then those at a crease have chosen
BEND = 4.0  # an arc turns through 4 times its thickness from its middle to its end, in radians
PATCH_POINTS = 50  # in a part no larger than a patch, noise and bend cannot be told apart
KINK = 0.1  # the sine of an angle that flat stretches of one terrain may still have between them
LUCK = 10.0  # ... and this over the number of points, since a few points fit their own flat too well


@dataclass
class Facets(Table):
    dimensions: Array
    sizes: Array
    centres: Array
    covariances: Array
    noises: Array


def facets_of(patches: Patches) -> Facets:
    extents, noises = patches.extents, patches.charts.flat_noises + patches.floors
    return Facets(
        patches.dimensions, patches.sizes.astype(float), extents.centres, extents.covariances, noises
    )


def pool(backend: Backend, parts: Facets, labels: Array, count: int) -> Facets:
    """The moments of the union of the parts with each label."""
    xp, groups = backend.xp, Groups(backend, labels, count)
    sizes = groups.sum(parts.sizes)
    shares = parts.sizes / sizes[labels]
    centres = groups.sum(shares[:, None] * parts.centres)
    shifts = parts.centres - centres[labels]
    covariances = groups.sum(
        shares[:, None, None] * (parts.covariances + shifts[:, :, None] * shifts[:, None, :])
    )
    dimensions = xp.zeros(count, xp.int32)
    xp.maximum.at(dimensions, labels, parts.dimensions)
    return Facets(dimensions, sizes, centres, covariances, groups.sum(shares * parts.noises))


def flat_misfits(backend: Backend, facets: Facets, pairs: Array) -> Array:
    """How badly one flat explains each pair: up to 1 is within the noise."""
    xp = backend.xp
    misfits = xp.empty((len(pairs), 2))
    backend.launch(
        flats.joint_misfits,
        len(pairs),
        axes_of(facets.centres),
        pairs,
        facets.dimensions,
        facets.sizes,
        facets.centres,
        facets.covariances,
        misfits,
    )
    misfits /= ((ROUGHNESS + LUCK / facets.sizes) * facets.noises)[pairs]
    return xp.maximum(misfits[:, 0], misfits[:, 1])


def meet_at_crease(backend: Backend, parts: Facets, pairs: Array) -> Array:
    """Whether two surfaces are too flat for the angle between them to be a bend, however round their seam."""
    xp, rows, (first, second) = backend.xp, backend.xp.arange(len(parts)), pairs.T
    variances, frames = principal_axes(backend, parts.covariances)
    # The larger a part, the surer we are of how much of its relief is mere noise.
    relief = variances[rows, parts.dimensions] - parts.noises * xp.maximum(
        1 - xp.sqrt(PATCH_POINTS / parts.sizes), 0
    )
    thickness = xp.sqrt(xp.maximum(relief, 0) / (variances[rows, parts.dimensions - 1] + 1e-300))
    tangents = frames * (xp.arange(frames.shape[1]) < parts.dimensions[:, None])[:, :, None]
    overlap = xp.square(tangents[first] @ tangents[second].transpose(0, 2, 1)).sum(axis=(1, 2))
    bend = xp.maximum(BEND * (thickness[first] + thickness[second]), KINK)
    return (parts.dimensions[first] > 1) & (parts.dimensions[first] - overlap > bend**2)


def merge_flat(backend: Backend, patches: Patches, pairs: Array) -> tuple[Facets, Array]:
    """Returns the facets, and the facet of each patch."""
    xp = backend.xp
    facets, labels = facets_of(patches), xp.arange(len(patches), dtype=xp.int32)
    for turn in range(ROUNDS):
        misfits = flat_misfits(backend, facets, pairs)
        fitting = xp.flatnonzero(misfits <= 1)
        if not len(fitting):
            break
        count, numbers = contract(
            backend, pairs[fitting], misfits[fitting], facets.sizes, turn >= PATIENT_ROUNDS
        )
        facets, labels = pool(backend, facets, numbers, count), numbers[labels]
        pairs = distinct_pairs(backend, *numbers[pairs[misfits <= HOPELESS]].T)
    return facets, labels
