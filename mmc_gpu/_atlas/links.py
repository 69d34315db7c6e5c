"""Link patches by the paper's graph, and weigh the links by tangent agreement."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.groups import distinct_pairs
from mmc_gpu._arrays.tables import Table
from mmc_gpu._atlas.charts import axes_of
from mmc_gpu._atlas.patches import Patches
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.graph import PathRule, annular_edges
from mmc_gpu.kernels import seams

MAX_GAP = 4.0  # the empty stretch that a link may span, in patch radii
TURN = 1.2  # the angle at which agreement halves, over the patches' own ratio of thickness to width
STEP = 2.0  # the same for a step between two charts, in standard deviations of the noise
ROUGH = 0.2  # terrain counts as this thick for its width,
ROUGH_LIMIT = 8.0  # but no more than this many times its noise, so that exact data keeps shallow angles


@dataclass
class Links(Table):
    pairs: Array  # (l, 2) patches of equal dimension
    closeness: Array  # (l,) 1 for patches that touch, falling with the gap


def link(backend: Backend, patches: Patches, rivals: Array, rule: PathRule) -> Links:
    """Rival patches, and those that a straight path through the centres joins across a crossing."""
    xp = backend.xp
    heads, tails = annular_edges(backend, patches.extents.centres, rule, "exact")
    pairs = distinct_pairs(
        backend, xp.concatenate([rivals[:, 0], heads]), xp.concatenate([rivals[:, 1], tails])
    )
    gaps = gaps_between(backend, patches, pairs)
    kept = (patches.dimensions[pairs[:, 0]] == patches.dimensions[pairs[:, 1]]) & (gaps <= MAX_GAP)
    return Links(pairs, 1 / xp.square(xp.square(1 + 2 * gaps)))[kept]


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
    """The `wide` charts' squared mismatch over the patches' thickness: (l, 2), as faces and as terrain."""
    xp, (first, second) = backend.xp, pairs.T
    step, turn = mismatch(backend, wide, pairs)
    thickness = (patches.charts.flat_noises + patches.floors) * (
        patches.extents.centres.shape[1] - patches.dimensions
    )
    noise = (thickness[first] + thickness[second]) / 2
    width = (patches.extents.variances[first, 0] + patches.extents.variances[second, 0]) / 2
    terrain = xp.clip(ROUGH**2 * width * (patches.dimensions[first] > 1), noise, ROUGH_LIMIT**2 * noise)
    tolerances = xp.stack([noise, terrain], axis=1)
    return (step / STEP**2 + turn * width / TURN**2)[:, None] / tolerances
