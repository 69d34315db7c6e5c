"""Turn an atlas's pieces into clusters: as many as there are, or as many as were asked for."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._stages.affinity import symmetric_graph
from mmc_gpu._stages.atlas import Atlas
from mmc_gpu._stages.charts import fit_flats
from mmc_gpu._stages.components import components
from mmc_gpu._stages.cuts import cut_labels
from mmc_gpu._stages.facets import Facets, facets_of, flat_misfits, pool
from mmc_gpu._stages.groups import Groups, cheapest, contract, pair_sums, renumber
from mmc_gpu._stages.neighbors import build_index, nearest_others
from mmc_gpu._stages.patches import SAMPLE

FOLIAGE_NOISE = 4.0  # times the cloud's usual noise, and
FOLIAGE_THICKNESS = 0.07  # this thick for its whole width: a hedge or a crown, not a face
CLUMP_NEIGHBORS = 6
CLUMP_SPACING = 2.0  # times the cloud's usual spacing; stray returns are sparser than that
MIN_CLUMP = 10
SCRAP_POINTS, SCRAP_SHARE = 50, 0.02
CP=1
MP=4
CM=0.5
CONTACTS = 12  # nearest pieces that a piece may merge with, beside those it touches
CONTINUING = 0.1  # the cost of merging pieces that continue each other, over that of others


@dataclass
class Clusters:
    labels: Array  # (n,)
    patch_labels: Array
    strain: float = 0.0  # share of the points that were merged or split against the geometry


def natural_clusters(backend: Backend, atlas: Atlas) -> Clusters:
    """One cluster per piece, and -1 for what is no curve or surface."""
    xp = backend.xp
    pieces = pool(backend, facets_of(atlas.patches), atlas.pieces, atlas.count)
    widths = xp.linalg.eigvalsh(pieces.covariances)[xp.arange(atlas.count), -pieces.dimensions]
    usual = xp.median(atlas.patches.charts.flat_noises + atlas.patches.floors())
    foliage = (pieces.noises > FOLIAGE_NOISE**2 * usual) & (pieces.noises > FOLIAGE_THICKNESS**2 * widths)
    patch_labels = xp.where(foliage[atlas.pieces], -1, atlas.pieces)
    return Clusters(xp.where(atlas.explained, patch_labels[atlas.homes], -1), patch_labels)


def patch_graph(backend: Backend, atlas: Atlas) -> Sparse:
    """The links within pieces, so that its components are the pieces."""
    links = atlas.links[atlas.pieces[atlas.links.pairs[:, 0]] == atlas.pieces[atlas.links.pairs[:, 1]]]
    return symmetric_graph(backend, len(atlas.patches), *links.pairs.T, links.closeness**CP / (1 + MP * links.misfits[:, 0])**2)


def exact_clusters(backend: Backend, points: Array, atlas: Atlas, count: int, laplacian: str, seed: int) -> Clusters | None:
    """`count` clusters that hold every point, or None if there are too few patches to make them from."""
    xp = backend.xp
    clump_count, clumps = _clumps(backend, points, atlas)
    sizes = Groups(backend, atlas.pieces, atlas.count).sum(atlas.patches.sizes)
    scraps = int((sizes < min(SCRAP_POINTS, SCRAP_SHARE * len(points) / count)).sum())
    if atlas.count - scraps + clump_count >= count:
        merged, strain = _merge(backend, points, atlas, clumps, clump_count, count)
        patch_labels, clump_labels = merged[atlas.pieces], merged[atlas.count + clumps]
    elif count - clump_count <= len(atlas.patches):
        graph, centres = patch_graph(backend, atlas), atlas.patches.extents.centres
        patch_labels = cut_labels(backend, graph, centres, count - clump_count, laplacian, seed)
        clump_labels, strain = count - 1 - clumps, 1.0
    else:
        return None
    labels = xp.where(clumps >= 0, clump_labels, patch_labels[atlas.homes]).astype(xp.int32)
    return Clusters(labels, patch_labels, strain) if bool(xp.bincount(labels, minlength=count).all()) else None


def _clumps(backend: Backend, points: Array, atlas: Atlas) -> tuple[int, Array]:
    """Dense groups of points that no patch explains, such as blobs. They may be clusters too."""
    xp = backend.xp
    clumps, left = xp.full(len(points), -1, xp.int32), xp.flatnonzero(~atlas.explained)
    if len(left) < MIN_CLUMP:
        return 0, clumps
    probes = points[:: max(1, len(points) // 1000)]
    usual = xp.median(build_index(backend, points, "exact").query(probes, CLUMP_NEIGHBORS + 1)[1][:, -1])
    near, squared = nearest_others(backend, points[left], CLUMP_NEIGHBORS, "exact")
    dense = squared[:, -1] <= CLUMP_SPACING**2 * usual
    core = xp.flatnonzero(dense).astype(xp.int32)
    found, labels = components(backend, len(left), xp.repeat(core, CLUMP_NEIGHBORS), near[core].ravel())
    large = xp.bincount(labels, minlength=found) >= MIN_CLUMP
    numbers = renumber(backend, large)[labels]
    # The sparse fringe of a blob goes with the blob, not with a distant chart.
    fringe = numbers[near]
    clumps[left] = xp.where(numbers >= 0, numbers, fringe[xp.arange(len(left)), xp.argmax(fringe >= 0, axis=1)])
    return int(large.sum()), clumps


def _merge(backend: Backend, points: Array, atlas: Atlas, clumps: Array, clump_count: int, count: int) -> tuple[Array, float]:
    """Merge the cheapest pairs of pieces and clumps: those that continue each other, then small and near."""
    xp = backend.xp
    groups = Groups(backend, clumps, clump_count)
    fit = fit_flats(backend, points, groups.sample(SAMPLE))
    blobs = Facets(xp.ones(clump_count, xp.int32), groups.sizes.astype(float), fit.centres, fit.covariances, xp.full(clump_count, 1e-100))
    parts = Facets.concatenate(backend, [pool(backend, facets_of(atlas.patches), atlas.pieces, atlas.count), blobs])
    marks = xp.concatenate([atlas.patches.extents.centres, points[clumps >= 0]])
    touching, distances = _contacts(backend, marks, xp.concatenate([atlas.pieces, atlas.count + clumps[clumps >= 0]]))
    links = atlas.links
    seams, sums = pair_sums(backend, atlas.pieces[links.pairs], xp.stack([links.closeness**0.25, links.closeness**0.25 / (1 + links.misfits[:, 0])], axis=1))
    merits = parts.sizes * xp.where(xp.arange(len(parts)) < atlas.count, 1, CM)
    radius = 2 * xp.sqrt(xp.median(atlas.patches.extents.variances[:, 0]))
    labels, strain = xp.arange(len(parts), dtype=xp.int32), 0.0
    while len(parts) > count:
        around, spans = _contacts(backend, parts.centres, xp.arange(len(parts), dtype=xp.int32))
        pairs = xp.sort(xp.concatenate([labels[seams], labels[touching], around]), axis=1)
        apart = xp.concatenate([xp.zeros(len(seams)), distances, spans]) / radius
        smooth = xp.concatenate([2 * sums[:, 1] / sums[:, 0], xp.zeros(len(pairs) - len(seams))])
        open_pairs = pairs[:, 0] != pairs[:, 1]
        pairs, apart, smooth = pairs[open_pairs], apart[open_pairs], smooth[open_pairs]
        flat = 1 / (1 + xp.minimum(flat_misfits(backend, parts, pairs) / 2, 1e9) ** 4)
        force = 1 - xp.minimum(xp.maximum(smooth, flat), 1)
        sizes = merits[pairs]
        moved = sizes.min(axis=1)
        costs = moved * (CONTINUING + force * (1 + xp.log1p(xp.maximum(apart - 2, 0)))) + 1e-3 * apart / (1 + apart)
        offers = cheapest(backend, xp.where(sizes[:, 0] > sizes[:, 1], pairs[:, 1], pairs[:, 0]), costs, len(parts))
        offers = offers[offers >= 0]
        # Half of the surplus per round: costs change as pieces grow.
        taken = offers[xp.argsort(costs[offers], kind="stable")[: (len(parts) - count + 1) // 2]]
        remaining, numbers = contract(backend, pairs[taken], costs[taken], merits)
        taken = taken[numbers[pairs[taken, 0]] == numbers[pairs[taken, 1]]]
        # Scraps forced together must not outgrow a real piece.
        forced = Groups(backend, numbers[pairs[taken, 0]], remaining).sum((moved * force)[taken])
        merits, strain = Groups(backend, numbers, remaining).sum(merits) - forced, strain + float(forced.sum())
        parts, labels = pool(backend, parts, numbers, remaining), numbers[labels]
    return labels, strain / len(points)


def _contacts(backend: Backend, marks: Array, labels: Array) -> tuple[Array, Array]:
    """Pairs of different labels whose marks are neighbours, and the distance between those marks."""
    xp = backend.xp
    near, squared = build_index(backend, marks, "exact").query(marks, min(CONTACTS + 1, len(marks)))
    rows, columns = xp.nonzero(labels[near] != labels[:, None])
    return xp.stack([labels[rows], labels[near[rows, columns]]], axis=1), xp.sqrt(squared[rows, columns].astype(float))
