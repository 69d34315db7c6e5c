"""Link patches by the paper's graph, weigh the links by tangent agreement, and join along them."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._backends import Array, Backend
from mmc_gpu._stages.charts import Table, evaluate
from mmc_gpu._stages.graph import PathRule, annular_edges
from mmc_gpu._stages.groups import Groups, contract, distinct_pairs, pair_sums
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
GW=4


@dataclass
class Links(Table):
    pairs: Array  # (l, 2) patches of equal dimension
    closeness: Array  # (l,) 1 for patches that touch, falling with the gap
    agreement: Array  # (l,) 1 where one chart continues the other, 0 at a crease or crossing


def link(backend: Backend, patches: Patches, rule: PathRule) -> Links:
    """Neighbouring patches, and those that a straight path through the centres joins across a crossing."""
    xp = backend.xp
    first, second = rival_pairs(backend, patches).T
    heads, tails = annular_edges(backend, patches.extents.centres, rule, "exact") if USEPATH else (first, second)
    pairs = distinct_pairs(backend, xp.concatenate([first, heads]), xp.concatenate([second, tails]))
    pairs = pairs[patches.dimensions[pairs[:, 0]] == patches.dimensions[pairs[:, 1]]]
    gaps = gaps_between(backend, patches, pairs)
    links = Links(pairs, (1 + 2 * gaps) ** -GW, xp.ones(len(pairs)))
    return links[gaps <= MAX_GAP]


def gaps_between(backend: Backend, patches: Patches, pairs: Array) -> Array:
    """The empty stretch between two patches, over the sum of their standard deviations."""
    xp, extents = backend.xp, patches.extents
    chords = extents.centres[pairs[:, 1]] - extents.centres[pairs[:, 0]]
    lengths = xp.sqrt((chords**2).sum(axis=1)) + 1e-300
    spreads = xp.einsum("pa,psab,pb->ps", chords, extents.covariances[pairs], chords)
    filled = 2 * xp.sqrt(xp.maximum(spreads, 0)).sum(axis=1) / lengths
    return xp.maximum(lengths - filled, 0) / xp.sqrt(extents.variances[:, 0])[pairs].sum(axis=1)


def agreement(backend: Backend, patches: Patches, wide: Patches, pairs: Array) -> Array:
    """Extend the `wide` charts of each pair to the middle, and compare their heights and tangents there."""
    xp = backend.xp
    dimensions, middles = patches.dimensions[pairs[:, 0]], patches.extents.centres[pairs].mean(axis=1)
    foot, tangent = evaluate(backend, wide.charts[pairs[:, 0]], dimensions, middles)
    other_foot, other_tangent = evaluate(backend, wide.charts[pairs[:, 1]], dimensions, middles)
    chord = foot - other_foot
    step = ((chord - ((tangent + other_tangent) / 2 * chord[:, None, :]).sum(axis=2)) ** 2).sum(axis=1)
    turn = ((tangent - other_tangent) ** 2).sum(axis=(1, 2)) / 2
    width = patches.extents.variances[:, 0][pairs].mean(axis=1)
    noise = (patches.charts.flat_noises + patches.floors())[pairs].mean(axis=1) * (middles.shape[1] - dimensions)
    noise = xp.clip(ROUGH**2 * width, noise, ROUGH_LIMIT**2 * noise) * xp.where(dimensions == 1, CURVE_SLACK**2, 1)
    return 1 / (1 + ((step / STEP**2 + turn * width / TURN**2) / noise) ** 3)


def seam_sums(backend: Backend, links: Links, labels: Array) -> tuple[Array, Array]:
    """The pairs of labels that links join, with the weight of each seam and its agreeing part."""
    weights = backend.xp.stack([links.closeness, links.closeness * links.agreement], axis=1)
    return pair_sums(backend, labels[links.pairs], weights)


def mean_agreement(sums: Array) -> Array:
    return sums[:, 1] / (sums[:, 0] + DOUBT)


def join(backend: Backend, links: Links, labels: Array, sizes: Array) -> tuple[int, Array]:
    """Merge groups of patches while a whole seam agrees: one false link must not fuse two manifolds."""
    seams, sums = seam_sums(backend, links, labels)
    while bool((smooth := mean_agreement(sums) >= MIN_AGREEMENT).any()):
        count, numbers = contract(backend, seams[smooth], -mean_agreement(sums)[smooth], sizes)
        labels, sizes = numbers[labels], Groups(backend, numbers, count).sum(sizes)
        seams, sums = pair_sums(backend, numbers[seams], sums)
    return len(sizes), labels
