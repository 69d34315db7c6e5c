"""Turn an atlas's pieces into clusters: as many as there are, or as many as were asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace

from mmc_gpu._arrays.groups import Groups, tally
from mmc_gpu._atlas.atlas import Atlas
from mmc_gpu._atlas.charts import principal_axes
from mmc_gpu._atlas.clumps import find_clumps
from mmc_gpu._atlas.facets import facets_of, pool
from mmc_gpu._atlas.merging import merge_down
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral.affinity import symmetric_graph
from mmc_gpu._spectral.cuts import cut_labels

FOLIAGE_NOISE = 4.0  # a piece with this many times the cloud's usual noise,
FOLIAGE_THICKNESS = 0.07  # and this thick for its whole width, is a hedge or a crown
SCRAP_POINTS = 50  # a piece of a patch or two earns no label of a given count,
SCRAP_SHARE = 0.02  # unless it is this share of an average cluster
CREASE_DISCOUNT = 4.0  # makes a cut along a crease that was too faint to part two pieces the cheapest


@dataclass
class Clusters:
    labels: Array  # (n,)
    patch_labels: Array
    strain: float = 0.0  # share of the points labelled against the geometry; 1 after a split


def natural_clusters(backend: Backend, atlas: Atlas) -> Clusters:
    """One cluster per piece, and -1 for what is no curve or surface."""
    xp, patches = backend.xp, atlas.patches
    parts = replace(facets_of(patches), noises=patches.charts.noises + patches.floors)
    pieces = pool(backend, parts, atlas.pieces, atlas.count)
    widths = principal_axes(backend, pieces.covariances)[0][xp.arange(atlas.count), pieces.dimensions - 1]
    is_foliage = pieces.noises > xp.maximum(
        FOLIAGE_NOISE**2 * xp.median(parts.noises), FOLIAGE_THICKNESS**2 * widths
    )
    patch_labels = xp.where(is_foliage[atlas.pieces], -1, atlas.pieces)
    return Clusters(xp.where(atlas.explained, patch_labels.take(atlas.homes), -1), patch_labels)


def exact_clusters(
    backend: Backend, points: Array, atlas: Atlas, count: int, laplacian: str, seed: int
) -> Clusters | None:
    """`count` clusters that hold every point, or None if one would be empty. Needs more patches than that."""
    xp = backend.xp
    clump_count, clumps = find_clumps(backend, points, atlas.explained)
    sizes = Groups(backend, atlas.pieces, atlas.count).sum(atlas.patches.sizes)
    if int((sizes >= min(SCRAP_POINTS, SCRAP_SHARE * len(points) / count)).sum()) + clump_count >= count:
        merged, strain = merge_down(backend, points, atlas, clumps, clump_count, count)
        patch_labels, clump_labels = merged[atlas.pieces], merged.take(atlas.count + clumps)
    else:
        graph, centres = patch_graph(backend, atlas), atlas.patches.extents.centres
        patch_labels = cut_labels(backend, graph, centres, count - clump_count, laplacian, seed)
        clump_labels, strain = count - 1 - clumps, 1.0
    labels = xp.where(clumps >= 0, clump_labels, patch_labels.take(atlas.homes)).astype(xp.int32)
    return Clusters(labels, patch_labels, strain) if bool(tally(backend, labels, count).all()) else None


def patch_graph(backend: Backend, atlas: Atlas) -> Sparse:
    """The links within pieces, weighted by closeness and agreement."""
    links = atlas.links[atlas.pieces[atlas.links.pairs[:, 0]] == atlas.pieces[atlas.links.pairs[:, 1]]]
    weights = links.closeness / (1 + CREASE_DISCOUNT * links.misfits[:, 0]) ** 2
    return symmetric_graph(backend, len(atlas.patches), links.pairs[:, 0], links.pairs[:, 1], weights)
