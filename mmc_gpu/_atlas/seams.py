"""Link patches by the paper's graph, weigh the links by tangent agreement, and join along them."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.groups import Groups, contract, distinct_pairs, pair_sums
from mmc_gpu._atlas.charts import Table, axes_of
from mmc_gpu._atlas.facets import Facets, meet_at_crease, pool
from mmc_gpu._atlas.patches import Patches
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.graph import PathRule, annular_edges
from mmc_gpu.kernels import seams

MAX_GAP = 4.0  # the empty stretch that a link may span, in patch radii
TURN = 1.2  # the angle at which agreement halves, over the patches' own ratio of thickness to width
STEP = 2.0  # the same for a step between two charts, in standard deviations of the noise
ROUGH_FACETS = 4  # a piece of this many facets is terrain, not a face, and its kinks are no creases:
ROUGH = 0.2  # it counts as this thick for its width,
ROUGH_LIMIT = 8.0  # but no more than this many times its noise, so that exact data keeps shallow angles
CURVE_THICKNESS = 0.1  # curves count as at most this thick; splicing mends what that leaves apart
# The mean agreement along a seam at which its sides are one manifold. Sure seams go first, so that a
# doubtful one is judged over the whole length of two grown pieces.
BARS = (0.8, 0.65, 0.5, 0.35)
DOUBT = 0.1  # weight of an imagined link that disagrees, so that a short or distant seam must be better


@dataclass
class Links(Table):
    pairs: Array  # (l, 2) patches of equal dimension
    closeness: Array  # (l,) 1 for patches that touch, falling with the gap
    misfits: Array  # (l, 2) squared mismatch of the charts over its tolerance: for faces, then for terrain


def link(backend: Backend, patches: Patches, rivals: Array, rule: PathRule) -> Links:
    """Rival patches, and those that a straight path through the centres joins across a crossing."""
    xp = backend.xp
    heads, tails = annular_edges(backend, patches.extents.centres, rule, "exact")
    pairs = distinct_pairs(
        backend, xp.concatenate([rivals[:, 0], heads]), xp.concatenate([rivals[:, 1], tails])
    )
    gaps = gaps_between(backend, patches, pairs)
    kept = (patches.dimensions[pairs[:, 0]] == patches.dimensions[pairs[:, 1]]) & (gaps <= MAX_GAP)
    return Links(pairs, 1 / xp.square(xp.square(1 + 2 * gaps)), xp.zeros((len(pairs), 2)))[kept]


def gaps_between(backend: Backend, patches: Patches, pairs: Array) -> Array:
    """The empty stretch between the patches of each pair, in patch radii."""
    extents, gaps = patches.extents, backend.xp.empty(len(pairs))
    arguments = pairs, extents.centres, extents.covariances, patches.widths, gaps
    backend.launch(seams.pair_gaps, len(pairs), axes_of(extents.centres), *arguments)
    return gaps


def mismatch(backend: Backend, patches: Patches, pairs: Array) -> tuple[Array, Array]:
    """The squared step between each pair's charts where they meet, and the squared sine of the turn."""
    centres, charts = patches.extents.centres, patches.charts
    steps, turns = backend.xp.empty((2, len(pairs)))
    shapes = patches.dimensions, charts.origins, charts.frames, charts.bends
    backend.launch(
        seams.pair_mismatches,
        len(pairs),
        axes_of(centres),
        pairs,
        centres,
        patches.widths,
        *shapes,
        steps,
        turns,
    )
    return steps, turns


def seam_misfits(backend: Backend, patches: Patches, wide: Patches, pairs: Array) -> Array:
    """The mismatch of the `wide` charts, over what the patches' own thickness would explain."""
    xp, (first, second) = backend.xp, pairs.T
    step, turn = mismatch(backend, wide, pairs)
    thickness = (patches.charts.flat_noises + patches.floors) * (
        patches.extents.centres.shape[1] - patches.dimensions
    )
    noise = (thickness[first] + thickness[second]) / 2
    width = (patches.extents.variances[first, 0] + patches.extents.variances[second, 0]) / 2
    surface = xp.stack([noise, xp.clip(ROUGH**2 * width, noise, ROUGH_LIMIT**2 * noise)], axis=1)
    curve = xp.minimum(noise, CURVE_THICKNESS**2 * width)
    tolerances = xp.where((patches.dimensions[first] == 1)[:, None], curve[:, None], surface)
    return (step / STEP**2 + turn * width / TURN**2)[:, None] / tolerances


def join(backend: Backend, links: Links, facet_of: Array, parts: Facets) -> tuple[int, Array]:
    """Merge facets while a whole seam agrees: one false link must not fuse two manifolds."""
    xp, weights = backend.xp, links.closeness[:, None]
    agreeing = weights / (1 + links.misfits * xp.square(links.misfits))
    pairs, sums = pair_sums(backend, facet_of[links.pairs], xp.concatenate([weights, agreeing], axis=1))
    pieces, facets = xp.arange(len(parts), dtype=xp.int32), xp.ones(len(parts))
    for bar in BARS:
        while True:
            is_terrain = xp.maximum(facets[pairs[:, 0]], facets[pairs[:, 1]]) >= ROUGH_FACETS
            agreement = xp.where(is_terrain, sums[:, 2], sums[:, 1]) / (sums[:, 0] + DOUBT)
            smooth = xp.flatnonzero(agreement >= bar)
            smooth = smooth[~meet_at_crease(backend, parts, pairs[smooth])]
            if not len(smooth):
                break
            count, numbers = contract(backend, pairs[smooth], -agreement[smooth], parts.sizes)
            pieces, parts = numbers[pieces], pool(backend, parts, numbers, count)
            facets = Groups(backend, numbers, count).sum(facets)
            pairs, sums = pair_sums(backend, numbers[pairs], sums)
    return len(parts), pieces[facet_of]
