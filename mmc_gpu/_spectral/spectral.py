"""Spectral clustering as published: the Laplacian's lowest eigenvectors, then k-means on their rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mmc_gpu._arrays.groups import Groups, cheapest, renumber, tally
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral import weighted
from mmc_gpu._spectral.eigen import lowest_modes, node_mass
from mmc_gpu._spectral.kmeans import kmeans, nearest

MAX_VECTORS = 64  # past this many clusters we split in rounds, so that memory does not grow as n × K
FAN_OUT = 16  # parts per round
DEBRIS = 0.02  # a component under this share of an average cluster is not worth a label


class Core(NamedTuple):
    """The components of a graph that are worth a label."""

    graph: Sparse
    nodes: Array  # or a slice
    found: int
    piece: Array  # each node's component


def spectrum(backend: Backend, graph: Sparse, count: int, laplacian: str, seed: int) -> tuple[Array, Array]:
    """The `count` lowest eigenvalues and their vectors (n, count), orthonormal under the nodes' masses.

    The null space comes first, as one indicator per component, from the largest down.
    """
    xp = backend.xp
    graph = graph.astype(xp.float64)
    return modes(backend, graph, node_mass(backend, graph, laplacian), count, seed)


def modes(backend: Backend, graph: Sparse, mass: Array, count: int, seed: int) -> tuple[Array, Array]:
    """`spectrum` for given masses."""
    xp = backend.xp
    found, piece = weighted.pieces(backend, graph)
    members = Groups(backend, piece, found)
    largest = xp.argsort(-members.sizes, kind="stable")[:count]
    null = (piece[:, None] == largest) / xp.sqrt(members.sum(mass)[largest])
    if found >= count:
        return xp.zeros(count), null
    values, vectors = lowest_modes(backend, graph, mass, null, count - found, seed)
    return xp.concatenate([xp.zeros(found), values]), xp.concatenate([null, vectors], axis=1)


def spectral_labels(
    backend: Backend, graph: Sparse, points: Array, n_clusters: int, laplacian: str, seed: int
) -> Array:
    """Exactly `n_clusters` labels. Components that earn none take the label of the nearest that does."""
    xp = backend.xp

    def split(given: Core) -> Array:
        core, nodes, found, parts = given
        if found == n_clusters:
            return parts
        if n_clusters <= MAX_VECTORS:
            return kmeans(backend, spectrum(backend, core, n_clusters, laplacian, seed)[1], n_clusters, seed)
        spots = points[nodes]
        if found == 1:
            parts = spectral_labels(backend, core, spots, FAN_OUT, laplacian, seed)
        labels, first = xp.empty(len(parts), dtype=xp.int32), 0
        for part, share in enumerate(_shares(backend.to_host(xp.bincount(parts)), n_clusters)):
            inside = xp.flatnonzero(parts == part)
            labels[inside] = first
            if share > 1:
                inner = weighted.subgraph(backend, core, inside)
                labels[inside] += spectral_labels(backend, inner, spots[inside], share, laplacian, seed)
            first += share
        return labels

    smallest = max(2.0, DEBRIS * len(points) / n_clusters)
    return label_core(backend, graph.astype(xp.float64), points, n_clusters, smallest, split)


def label_core(
    backend: Backend,
    graph: Sparse,
    points: Array,
    count: int,
    smallest: float,
    split: Callable[[Core], Array],
) -> Array:
    """Label up to `count` components of at least `smallest` nodes by `split`, and the rest by nearness."""
    xp = backend.xp
    found, piece = weighted.pieces(backend, graph)
    if found == 1:
        return split(Core(graph, slice(None), found, piece))
    sizes = tally(backend, piece, found)
    largest = xp.argsort(-sizes, kind="stable")[:count]
    needed = xp.cumsum(sizes[largest]) - sizes[largest] < count  # to have a node for every label
    is_kept = xp.zeros(found, dtype=bool)
    is_kept[largest] = needed | (sizes[largest] >= smallest)
    core, rest = xp.flatnonzero(is_kept[piece]), xp.flatnonzero(~is_kept[piece])
    labels = xp.empty(len(piece), dtype=xp.int32)
    kept = int(is_kept.sum()), renumber(backend, is_kept)[piece[core]]
    labels[core] = split(Core(weighted.subgraph(backend, graph, core), core, *kept))
    if len(rest) and points is None:  # nothing says which is near, so they share the smallest cluster
        labels[rest] = tally(backend, labels[core], count).argmin()
    elif len(rest):
        ids, gaps = nearest(backend, points[core], points[rest], "auto")
        # A component goes whole to the cluster that it comes closest to.
        closest = cheapest(backend, piece[rest], gaps, found)
        labels[rest] = labels[core[ids[closest[piece[rest]]]]]
    return labels


def _shares(sizes: np.ndarray, count: int) -> list[int]:
    """Deal out `count` labels, one to each part and then always to the part with the largest clusters."""
    shares = np.ones(len(sizes), dtype=int)
    for _ in range(count - len(sizes)):
        shares[np.argmax(sizes / shares)] += 1
    return shares.tolist()
