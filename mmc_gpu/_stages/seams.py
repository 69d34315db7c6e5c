"""Link patches by the paper's graph, weigh the links by tangent agreement, and join along them."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._backends import Array, Backend
from mmc_gpu._stages.charts import Table, evaluate
from mmc_gpu._stages.graph import PathRule, annular_edges
from mmc_gpu._stages.groups import Groups, cheapest, contract, distinct_pairs, pair_sums
from mmc_gpu._stages.patches import Patches, rival_pairs

MAX_GAP = 4.0  # patch diameters of empty space that a link may span
TURN = 1.2  # the angle at which agreement halves, over the patches' own thickness-to-width ratio
STEP = 2.0  # the same for a step between two charts, in standard deviations of the noise
ROUGH = 0.15  # measured surfaces are rougher than their noise: count them this thick for their width,
ROUGH_LIMIT = 8.0  # but no more than this many times the noise, so that exact data keeps shallow angles
CURVE_SLACK = 2.0  # one failed link cuts a curve, where a surface has many to spare
MIN_AGREEMENT = 0.35  # mean agreement along a seam at which its two sides are one manifold
DOUBT = 0.1  # weight of an imagined link that disagrees, so that a short or distant seam must be better
USEPATH=1
GP=0.1
CAP=0.1
NEAR=0.05
ROUGH_FACETS=4
GW=4


@dataclass
class Links(Table):
    pairs: Array  # (l, 2) patches of equal dimension
    closeness: Array  # (l,) 1 for patches that touch, falling with the gap
    misfits: Array  # (l, 2) squared disagreement of the charts over its tolerance: strict, then rough


def link(backend: Backend, patches: Patches, rule: PathRule) -> Links:
    """Neighbouring patches, and those that a straight path through the centres joins across a crossing."""
    xp = backend.xp
    first, second = rival_pairs(backend, patches).T
    heads, tails = annular_edges(backend, patches.extents.centres, rule, "exact") if USEPATH else (first, second)
    pairs = distinct_pairs(backend, xp.concatenate([first, heads]), xp.concatenate([second, tails]))
    pairs = pairs[patches.dimensions[pairs[:, 0]] == patches.dimensions[pairs[:, 1]]]
    gaps = gaps_between(backend, patches, pairs)
    links = Links(pairs, (1 + 2 * gaps) ** -GW, xp.zeros((len(pairs), 2)))
    return links[gaps <= MAX_GAP]


def gaps_between(backend: Backend, patches: Patches, pairs: Array) -> Array:
    """The empty stretch between two patches, over the sum of their standard deviations."""
    xp, extents = backend.xp, patches.extents
    chords = extents.centres[pairs[:, 1]] - extents.centres[pairs[:, 0]]
    lengths = xp.sqrt((chords**2).sum(axis=1)) + 1e-300
    spreads = xp.einsum("pa,psab,pb->ps", chords, extents.covariances[pairs], chords)
    filled = 2 * xp.sqrt(xp.maximum(spreads, 0)).sum(axis=1) / lengths
    return xp.maximum(lengths - filled, 0) / xp.sqrt(extents.variances[:, 0])[pairs].sum(axis=1)


def mismatch(backend: Backend, patches: Patches, pairs: Array) -> tuple[Array, Array]:
    """Extend each pair's charts to the middle: the squared step between them, and the squared sine of the turn."""
    dimensions, pulls = patches.dimensions[pairs[:, 0]], patches.extents.variances[:, :1][pairs] ** -0.5
    middles = (pulls * patches.extents.centres[pairs]).sum(axis=1) / pulls.sum(axis=1)
    foot, tangent = evaluate(backend, patches.charts[pairs[:, 0]], dimensions, middles)
    other_foot, other_tangent = evaluate(backend, patches.charts[pairs[:, 1]], dimensions, middles)
    chord = foot - other_foot
    step = ((chord - ((tangent + other_tangent) / 2 * chord[:, None, :]).sum(axis=2)) ** 2).sum(axis=1)
    return step, ((tangent - other_tangent) ** 2).sum(axis=(1, 2)) / 2


def seam_misfits(backend: Backend, patches: Patches, wide: Patches, pairs: Array) -> Array:
    """The mismatch of the `wide` charts, over what the patches' own thickness would explain."""
    xp, dimensions = backend.xp, patches.dimensions[pairs[:, 0]]
    step, turn = mismatch(backend, wide, pairs)
    width = patches.extents.variances[:, 0][pairs].mean(axis=1)
    noise = (patches.charts.flat_noises + patches.floors())[pairs].mean(axis=1) * (patches.extents.centres.shape[1] - dimensions)
    rough = xp.clip(ROUGH**2 * width, noise, ROUGH_LIMIT**2 * noise)
    tolerances = xp.where(dimensions[:, None] == 1, xp.minimum(CURVE_SLACK**2 * noise, CAP**2 * width)[:, None], xp.stack([noise, rough], axis=1))
    return (step / STEP**2 + turn * width / TURN**2)[:, None] / tolerances


def join(backend: Backend, links: Links, facet_of: Array, sizes: Array) -> tuple[int, Array]:
    """Merge facets while a whole seam agrees: one false link must not fuse two manifolds."""
    xp, weights = backend.xp, links.closeness[:, None]
    seams, sums = pair_sums(backend, facet_of[links.pairs], xp.concatenate([weights, weights / (1 + links.misfits**3)], axis=1))
    labels, facets = facet_of, xp.ones(len(sizes))
    while True:
        is_rough = facets[seams].max(axis=1) >= ROUGH_FACETS
        agreement = xp.where(is_rough, sums[:, 2], sums[:, 1]) / (sums[:, 0] + DOUBT)
        smooth = agreement >= MIN_AGREEMENT
        if not bool(smooth.any()):
            return len(sizes), labels
        count, numbers = contract(backend, seams[smooth], -agreement[smooth], sizes)
        groups = Groups(backend, numbers, count)
        labels, sizes, facets = numbers[labels], groups.sum(sizes), groups.sum(facets)
        seams, sums = pair_sums(backend, numbers[seams], sums)
