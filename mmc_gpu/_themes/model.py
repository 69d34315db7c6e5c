"""What the routes through a graph of points return."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmc_gpu._arrays.groups import Groups, compact, renumber
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._cloud.reach import Reach
from mmc_gpu._cloud.whitening import Whitening
from mmc_gpu._options import Options
from mmc_gpu._search.neighbors import build_index, nearest_others
from mmc_gpu._spectral import weighted
from mmc_gpu._spectral.affinity import MOST_NEIGHBORS, graph_of_points
from mmc_gpu._spectral.cuts import MOST_CLUSTERS, SMALLEST_RIVAL, cut_labels
from mmc_gpu._spectral.debris import tie_debris
from mmc_gpu._spectral.hierarchy import merge
from mmc_gpu._spectral.kmeans import kmeans
from mmc_gpu._spectral.partition import Network, refine
from mmc_gpu._spectral.spectral import spectral_labels
from mmc_gpu._themes import constants as c
from mmc_gpu._themes.communities import Communities
from mmc_gpu._themes.given import as_neighbors
from mmc_gpu._themes.levels import coarser, finer
from mmc_gpu._themes.members import are_strays, firmness


@dataclass
class GraphModel:
    affinity: Sparse
    settings: dict[str, Any]
    points: Array  # None if the graph was given
    copies: Array  # rows of X at each node
    options: Options
    reach: Reach | None = None
    overlaps: Array = None  # of the graph's entries, if it is one of neighbours
    whitening: Whitening | None = None  # what has made `points` of the cloud's
    communities: Communities | None = None  # found when first needed
    cut_stage: str = "spectral"
    smallest: int = c.SMALLEST
    consulted: int = 1

    def nodes(self, backend: Backend) -> Array:
        return backend.xp.arange(self.affinity.shape[0])

    def graph(self, backend: Backend) -> Sparse:
        return self.affinity

    def cut(self, backend: Backend, count: int | None) -> Array:
        xp, options = backend.xp, self.options
        if count is not None and options.affinity == "path":
            return spectral_labels(
                backend, self.affinity, self.points, count, options.laplacian, options.seed
            )
        if count is None and options.dimensions is not None:  # no curve or surface was found
            return xp.full(len(self.copies), -1, xp.int32)
        if self.communities is None:
            self.communities = Communities.of(backend, *self._linked(backend))
        smallest = options.min_cluster_size or c.SMALLEST
        labels = self.communities.labels(backend, self.copies, smallest, self.communities.resolution)
        if count is not None:
            found, labels = compact(backend, labels, bound=len(self.communities.atoms.masses))
            return self._exactly(backend, labels, found, count)
        return self._set_apart(backend, labels, smallest)

    def levels(self, backend: Backend, labels: Array, count: int) -> tuple[list[Array], list[Array]]:
        xp, smallest = backend.xp, self.options.min_cluster_size or c.SMALLEST
        if self.points is None:
            between = weighted.contract(backend, self.affinity, labels, count)
        else:  # clusters that stand clear have no links, but some are nearer than others
            centres = (
                Groups(backend, labels, count).centres(self.points, self.copies).astype(self.points.dtype)
            )
            between = graph_of_points(backend, centres)
        above = [xp.where(labels < 0, -1, level[labels]) for level in coarser(backend, between)]
        resolution = self.communities.resolution if self.communities else c.USUAL
        return above[::-1], [
            *finer(backend, *self._linked(backend), labels, self.copies, smallest, resolution)
        ]

    def _linked(self, backend: Backend) -> tuple[Sparse, Array]:
        return (
            as_neighbors(backend, self.affinity) if self.overlaps is None else (self.affinity, self.overlaps)
        )

    def _set_apart(self, backend: Backend, labels: Array, smallest: int) -> Array:
        """Strays are clutter, but a point far from all others that has many copies is a cluster."""
        xp, copies, reach = backend.xp, self.copies, self.reach
        is_stray, is_heavy = (
            are_strays(backend, self.affinity, labels),
            copies >= smallest * xp.median(copies[copies > 0]),
        )
        is_alone = is_stray
        if (
            len(copies) <= MOST_NEIGHBORS and int(labels.max()) <= 0
        ):  # the copies are all that there is to see
            is_alone = is_heavy = copies >= smallest
        elif reach is not None:
            is_stray = (is_stray & (reach.spacings > c.LONELY * xp.median(reach.spacings))) | reach.is_remote
            is_alone = reach.is_remote | reach.is_beyond(backend, reach.spacings, reach.nearest, ~is_heavy)
        labels = xp.where(is_stray & ~is_heavy, -1, labels)
        return xp.where(is_alone & is_heavy, int(labels.max()) + 1 + renumber(backend, is_heavy), labels)

    def _exactly(self, backend: Backend, stable: Array, found: int, count: int) -> Array:
        """Eigenvectors draw the best borders, but they overlook rare clusters and cannot serve thousands."""
        xp, n, network = backend.xp, len(stable), Network(backend, self.affinity, self.copies, 0)
        parts = replace(network, mass=network.degrees()).measure([stable], found)
        sizes, leaks = parts.sizes[0], parts.cuts / (parts.masses + 1e-300)
        stand_clear = found >= count and sizes.sum() == n and leaks.max() < c.WATERTIGHT
        if stand_clear and found == count:
            return stable
        if count > MOST_CLUSTERS:
            if found < count:
                labels = merge(network, count)
            else:
                loose = stable < 0
                parts = xp.where(loose, found + renumber(backend, loose), stable)
                labels = merge(network.contract(parts, int(parts.max()) + 1), count)[parts]
            if int(labels.max()) + 1 == count:
                return refine(network, labels, count)
        is_small = sizes < SMALLEST_RIVAL * n / count
        if stand_clear and self.points is not None and (~is_small).sum() > count:
            return self._by_centres(backend, stable, found, count)
        rare = int(is_small.sum())
        if found > count or not 0 < rare < count or n - sizes[is_small].sum() < count - rare:
            return self._by_eigenvectors(backend, self.affinity, slice(None), count)
        labels = renumber(backend, xp.asarray(np.r_[is_small, False]))[stable]
        rest = xp.flatnonzero(labels < 0)
        graph = weighted.subgraph(backend, self.affinity, rest)
        labels[rest] = rare + self._by_eigenvectors(backend, graph, rest, count - rare)
        return labels

    def _by_centres(self, backend: Backend, labels: Array, found: int, count: int) -> Array:
        """No link says which clusters belong together, so k-means does. A sample weighs the centres."""
        xp, sample = backend.xp, labels[:: -(-len(labels) // (c.CENTRE_COPIES * found))]
        centres = Groups(backend, labels, found).centres(self.points, self.copies)
        rows = centres[xp.concatenate([xp.arange(found), sample])]
        return kmeans(backend, rows, count, self.options.seed)[labels]

    def _by_eigenvectors(self, backend: Backend, graph: Sparse, nodes: Array, count: int) -> Array:
        points, options = None if self.points is None else self.points[nodes], self.options
        if points is not None:
            graph = tie_debris(backend, graph, points, len(points) / count, options.neighbors)
        return cut_labels(backend, graph, points, count, options.laplacian, options.seed)

    def dimensions(self, backend: Backend, labels: Array, count: int) -> Array:
        return backend.xp.zeros(count, backend.xp.int32)

    def firmness(self, backend: Backend, labels: Array) -> Array:
        return firmness(backend, self.affinity, labels)

    def predict(
        self, backend: Backend, labels: Array, points: Array, near: Array, steps: Array, has_clutter: bool
    ) -> Array:
        nearest = near[:, 0]
        if self.whitening:
            points = self.whitening.apply(backend, points)
            nearest = build_index(backend, self.points, self.options.neighbors).query(points, 1)[0][:, 0]
            steps = points - self.points[nearest]
        if not has_clutter:
            return labels[nearest]
        reach = self.reach or Reach.of(
            backend,
            *nearest_others(
                backend, self.points, min(len(self.points) - 1, MOST_NEIGHBORS), self.options.neighbors
            ),
        )
        is_beyond = reach.is_beyond(backend, (steps * steps).sum(axis=1), nearest, labels >= 0)
        return backend.xp.where(is_beyond, -1, labels[nearest])
