"""Patches: small charts that compete for the points, as the centres of k-means do."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from mmc_gpu._arrays.batches import batches
from mmc_gpu._arrays.groups import Groups, distinct_pairs, renumber
from mmc_gpu._arrays.tables import Table
from mmc_gpu._atlas.charts import Charts, Flats, axes_of, fit_charts, fit_flats, term_count
from mmc_gpu._atlas.seeds import EXACT, SIZE
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import build_index
from mmc_gpu.kernels import charts

SAMPLE = 96  # the most points that a patch is fitted to
WIDE_SAMPLE = 160  # the same for a patch with the ring around it
RIVALS = 10  # nearest patches that a point may move to in one round
INLIER = 3.5  # standard deviations off the chart within which a point shapes its patch
REACH = 4.5  # the same from the centre; a patch's own points lie within about 2
CURVE_END = 3.0  # squared standard deviations from the centre to the end of an evenly filled curve
NARROWEST = 0.05  # share of a patch's largest variance added to the others, so that a sliver can grow
FITTING = 1.5  # the most noise variance that a patch of curve may have, over that of its neighbours
OVERGROWN = 40  # points per dimension from which a patch is halved: a quadratic follows a curve only so far
WIDENING = 2.0  # a chart may cover its neighbours if the noise variance grows no more than this


@dataclass
class Patches(Table):
    dimensions: Array
    sizes: Array
    floors: Array  # the least noise variance we believe: rounding and higher-order terms live below it
    extents: Flats  # where the patch's points lie
    charts: Charts  # the shape they lie on

    @property
    def widths(self) -> Array:
        """The standard deviation along the longest axis: half the radius of a round patch."""
        return self.extents.variances[:, 0] ** 0.5


@dataclass
class Assignment:
    homes: Array  # (n,) the likeliest patch of each point
    heights: Array  # (n,) squared distance from its chart over the noise variance
    reaches: Array  # (n,) squared distance from its centre in standard deviations

    def within(self, patches: Patches, deviations: float, reach: float = REACH) -> Array:
        normals = patches.extents.centres.shape[1] - patches.dimensions
        limits = (deviations + normals**0.5 - 1) ** 2  # noise in q axes lies about √q from the chart
        return (self.heights <= limits.take(self.homes)) & (self.reaches <= reach**2)


def fit_patches(
    backend: Backend, points: Array, members: Array, dimensions: Array, sizes: Array, floor: float
) -> Patches:
    extents = fit_flats(backend, points, members)
    floors = EXACT**2 * extents.variances[:, 0] + floor
    return Patches(
        dimensions, sizes, floors, extents, fit_charts(backend, points, members, dimensions, extents)
    )


def spacings(backend: Backend, patches: Patches) -> Array:
    """How far apart each patch's points would be if they filled it evenly."""
    xp, variances, dimensions = backend.xp, patches.extents.variances, patches.dimensions
    sides = xp.where(xp.arange(variances.shape[1]) < dimensions[:, None], xp.sqrt(12 * variances), 1)
    return (sides.prod(axis=1) / xp.maximum(patches.sizes, 1)) ** (1 / dimensions) + 1e-300


def roughness(backend: Backend, patches: Patches) -> Array:
    """The noise of each patch over the spacing of its points."""
    return backend.xp.sqrt(patches.charts.noises) / spacings(backend, patches)


def nearest_patches(backend: Backend, patches: Patches) -> Array:
    """For each patch, itself and its nearest rivals."""
    centres = patches.extents.centres
    return build_index(backend, centres, "exact").query(centres, min(RIVALS + 1, len(patches)))[0]


def rival_pairs(backend: Backend, near: Array) -> Array:
    xp = backend.xp
    return distinct_pairs(backend, xp.repeat(xp.arange(len(near)), near.shape[1]), near.ravel())


def assign(
    backend: Backend, points: Array, homes: Array, patches: Patches, rivals: Array | None = None
) -> Assignment:
    """Move each point to the likeliest patch around its home. A home of -1 means the nearest patch."""
    xp = backend.xp
    lost = xp.flatnonzero(homes < 0)
    if len(lost):
        homes = homes.copy()
        homes[lost] = build_index(backend, patches.extents.centres, "exact").query(points[lost], 1)[0][:, 0]
    if rivals is None:
        rivals = rival_pairs(backend, nearest_patches(backend, patches))
    own, (first, second) = xp.arange(len(patches), dtype=xp.int32), rivals.T
    return choose(
        backend,
        points,
        homes,
        patches,
        xp.concatenate([own, first, second]),
        xp.concatenate([own, second, first]),
    )


def choose(
    backend: Backend, points: Array, homes: Array, patches: Patches, heads: Array, tails: Array
) -> Assignment:
    """Move each point to the likeliest of the tails whose head is its home."""
    xp, (count, d) = backend.xp, points.shape
    options, extents, shapes = Groups(backend, heads, len(patches)), patches.extents, patches.charts
    noises = shapes.noises + patches.floors
    along = xp.arange(d) < patches.dimensions[:, None]
    spreads = xp.where(along, extents.variances + NARROWEST * extents.variances[:, :1], noises[:, None])
    scaled = extents.frames * xp.sqrt(along / spreads)[:, :, None]
    precisions = xp.ascontiguousarray(scaled.transpose(0, 2, 1) @ scaled)
    peaks = patches.sizes / xp.sqrt(spreads).prod(axis=1)
    result = Assignment(xp.empty(count, xp.int32), xp.empty(count), xp.empty(count))
    backend.launch(
        charts.choose_patches,
        count,
        *(axes_of(points), points, homes, options.offsets, tails[options.order]),
        *(extents.centres, precisions, peaks),
        *(patches.dimensions, shapes.origins, shapes.frames, shapes.bends, noises),
        *(result.homes, result.heights, result.reaches),
    )
    # A curve grows only at its ends, where its quadratic soon drifts off: allow more the further out it is.
    beyond = xp.flatnonzero(
        (patches.dimensions == 1).take(result.homes) & (result.reaches > CURVE_END) & (result.homes >= 0)
    )
    result.heights[beyond] /= 1 + (result.reaches[beyond] / CURVE_END - 1) ** 2
    return result


def refit(
    backend: Backend,
    points: Array,
    inliers: Array,
    homes: Array,
    dimensions: Array,
    floor: float,
    roughest: float = math.inf,
) -> tuple[Patches, Array, Array, Array]:
    """Fit patches to `inliers`, which are the homes of the points that shape them, and else -1.

    Returns those that last, a sample of each for `widen`, the points' new homes, and which lasted.
    `roughest` limits the thickness that a patch would have if it were the size of a seed.
    """
    xp, groups = backend.xp, Groups(backend, inliers, len(dimensions))
    patches = fit_patches(backend, points, groups.sample(SAMPLE), dimensions, groups.sizes, floor)
    kept = groups.sizes >= term_count(dimensions) + 3
    kept &= roughness(backend, patches) < roughest * SIZE ** (1 / dimensions) / 12**0.5
    samples = groups.sample(WIDE_SAMPLE // _ring(int(dimensions.max())))
    return patches[kept], samples[kept], xp.where(homes < 0, -1, renumber(backend, kept).take(homes)), kept


def halve(
    backend: Backend, points: Array, homes: Array, patches: Patches, chosen: Array, axis: int
) -> tuple[Array, Array]:
    """Cut the chosen patches across a principal axis. Returns the homes and dimensions, new halves last."""
    xp, extents = backend.xp, patches.extents
    inside = xp.flatnonzero(chosen.take(homes) & (homes >= 0))
    owners = homes[inside]
    beyond = ((points[inside] - extents.centres[owners]) * extents.frames[:, axis][owners]).sum(axis=1) > 0
    homes = homes.copy()
    homes[inside[beyond]] = len(patches) + renumber(backend, chosen)[owners[beyond]]
    return homes, xp.concatenate([patches.dimensions, patches.dimensions[chosen]])


def widen(
    backend: Backend, points: Array, patches: Patches, samples: Array, near: Array, labels: Array
) -> Patches:
    """Refit each chart over the ring of `near` patches with its label too, where one chart can cover them."""
    xp, own = backend.xp, patches.charts
    same = labels[near] == labels[:, None]
    ring = same & (xp.arange(near.shape[1]) > 0)
    places = xp.cumsum(same, axis=1)
    same &= places <= _ring(patches.dimensions)[:, None]
    rows, columns = xp.nonzero(same)
    rings = xp.full((len(patches), _ring(int(patches.dimensions.max()))), len(patches), xp.int32)
    rings[rows, places[rows, columns] - 1] = near[rows, columns]
    padded = xp.concatenate([samples, xp.full((1, samples.shape[1]), -1, xp.int32)])
    parts = [
        fit_charts(
            backend,
            points,
            padded.take(rings[batch], axis=0).reshape(len(rings[batch]), -1),
            patches.dimensions[batch],
        )
        for batch in batches(backend, len(patches), 8 * WIDE_SAMPLE)
    ]
    wide = Charts.concatenate(backend, parts)
    usual = (own.noises[near] * same).sum(axis=1) / xp.maximum(same.sum(axis=1), 1)
    narrow = xp.flatnonzero((wide.noises > WIDENING * usual + patches.floors) | (places[:, -1] < 2))
    wide[narrow] = own[narrow]
    typical = xp.exp(
        (xp.log(own.noises + patches.floors + 1e-300)[near] * ring).sum(axis=1)
        / xp.maximum(ring.sum(axis=1), 1)
    )
    wide.noises = xp.where(
        (patches.dimensions == 1) & ring.any(axis=1), xp.minimum(wide.noises, FITTING * typical), wide.noises
    )
    return replace(patches, charts=wide)


def _ring(dimensions: Array) -> Array:
    """How many patches make up one with those that touch it: 3 on a curve, 7 on a surface."""
    return 4 * dimensions - 1
