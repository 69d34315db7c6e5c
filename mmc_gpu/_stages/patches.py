"""Patches: small charts that compete for the points, as in k-means."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._backends import Array, Backend
from mmc_gpu._stages.charts import Charts, Flats, Table, axes_of, fit_charts, fit_flats, term_count
from mmc_gpu._stages.groups import Groups, distinct_pairs, renumber
from mmc_gpu._stages.neighbors import build_index
from mmc_gpu._stages.seeds import EXACT
from mmc_gpu.kernels import charts

SAMPLE = 96  # points that a patch is fitted to
RIVALS = 10  # nearest patches that a point may move to in one round
INLIER = 3.5  # standard deviations off the chart within which a point shapes its patch
BLOATED = 0.6  # thickness over width at which a patch has swallowed clutter and is no chart
OG = 40
HALVABLE = 0.15
REACH = 4.5  # standard deviations from the centre; a patch's own points lie within about 2


@dataclass
class Patches(Table):
    dimensions: Array
    sizes: Array
    extents: Flats  # where the patch's points lie
    charts: Charts  # the shape they lie on

    def floors(self) -> Array:
        """The least noise variance we believe: rounding and higher-order terms live below it."""
        return EXACT**2 * self.extents.variances[:, 0]


@dataclass
class Assignment(Table):
    homes: Array  # (n,) the likeliest patch of each point
    heights: Array  # (n,) squared distance from its chart over the noise variance
    reaches: Array  # (n,) squared distance from its centre in standard deviations

    def within(self, patches: Patches, deviations: float, reach: float = REACH) -> Array:
        normals = patches.extents.centres.shape[1] - patches.dimensions
        limits = (deviations + normals**0.5 - 1) ** 2
        return (self.heights <= limits[self.homes]) & (self.reaches <= reach**2)


def fit_patches(backend: Backend, points: Array, members: Array, dimensions: Array, sizes: Array) -> Patches:
    extents = fit_flats(backend, points, members)
    return Patches(dimensions, sizes, extents, fit_charts(backend, points, members, dimensions, extents))


def nearest_patches(backend: Backend, patches: Patches, queries: Array, k: int) -> Array:
    return build_index(backend, patches.extents.centres, "exact").query(queries, min(k, len(patches)))[0]


def rival_pairs(backend: Backend, patches: Patches) -> Array:
    xp = backend.xp
    near = nearest_patches(backend, patches, patches.extents.centres, RIVALS + 1)
    return distinct_pairs(backend, xp.repeat(xp.arange(len(patches)), near.shape[1]), near.ravel())


def choose(backend: Backend, points: Array, homes: Array, patches: Patches, heads: Array, tails: Array) -> Assignment:
    """Move each point to the likeliest of the tails whose head is its home."""
    xp, count, d = backend.xp, len(points), points.shape[1]
    options = Groups(backend, heads, len(patches))
    extents, shapes = patches.extents, patches.charts
    noises = shapes.noises + patches.floors()
    along = xp.arange(d) < patches.dimensions[:, None]
    spreads = xp.where(along, extents.variances + 0.05 * extents.variances[:, :1], noises[:, None])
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
    return result


def assign(backend: Backend, points: Array, homes: Array, patches: Patches) -> Assignment:
    """Move each point to the likeliest patch around its home. A home of -1 means the nearest patch."""
    xp = backend.xp
    lost = xp.flatnonzero(homes < 0)
    if len(lost):
        homes = homes.copy()
        homes[lost] = nearest_patches(backend, patches, points[lost], 1)[:, 0]
    own, (first, second) = xp.arange(len(patches), dtype=xp.int32), rival_pairs(backend, patches).T
    return choose(backend, points, homes, patches, xp.concatenate([own, first, second]), xp.concatenate([own, second, first]))


def refit(backend: Backend, points: Array, assignment: Assignment, patches: Patches) -> tuple[Patches, Array, Array]:
    """Fit patches to their inliers. Returns those that last, their samples, and each point's new home."""
    xp = backend.xp
    homes, dimensions = _halve_overgrown(backend, points, assignment.homes, patches)
    groups = Groups(backend, xp.where(assignment.within(patches, INLIER), homes, -1), len(dimensions))
    members = groups.sample(SAMPLE)
    patches = fit_patches(backend, points, members, dimensions, groups.sizes)
    widths = patches.extents.variances[xp.arange(len(patches)), dimensions - 1]
    kept = (groups.sizes >= term_count(dimensions) + 3) & (patches.charts.noises < BLOATED**2 * widths)
    return patches[kept], members[kept], renumber(backend, kept)[homes]


def _halve_overgrown(backend: Backend, points: Array, homes: Array, patches: Patches) -> tuple[Array, Array]:
    """Cut large patches across, if the halves would still be thin: a quadratic follows a curve only so far."""
    xp, extents = backend.xp, patches.extents
    overgrown = (patches.sizes >= OG * patches.dimensions) & (patches.charts.noises < HALVABLE**2 * extents.variances[:, 0])
    inside = xp.flatnonzero(overgrown[homes])
    owners = homes[inside]
    beyond = ((points[inside] - extents.centres[owners]) * extents.frames[:, 0][owners]).sum(axis=1) > 0
    homes = homes.copy()
    homes[inside[beyond]] = len(patches) + renumber(backend, overgrown)[owners[beyond]]
    return homes, xp.concatenate([patches.dimensions, patches.dimensions[overgrown]])


def widen(backend: Backend, points: Array, patches: Patches, members: Array, pieces: Array) -> Patches:
    """Refit each chart over the nearest patches of its piece too, wherever one chart can cover them."""
    xp = backend.xp
    near = nearest_patches(backend, patches, patches.extents.centres, RIVALS + 1)
    same = pieces[near] == pieces[:, None]
    same &= xp.cumsum(same, axis=1) < 4 * patches.dimensions[:, None]
    wide_members = xp.where(same[:, :, None], members[near], -1).reshape(len(patches), -1)
    wide = fit_charts(backend, points, wide_members, patches.dimensions)
    own = patches.charts
    typical = (own.noises[near] * same).sum(axis=1) / xp.maximum(same.sum(axis=1), 1)
    covers = wide.noises <= 2 * typical + patches.floors()
    for name in ("origins", "frames", "bends", "noises"):
        getattr(wide, name)[~covers] = getattr(own, name)[~covers]
    return Patches(patches.dimensions, patches.sizes, patches.extents, wide)
