"""What the routes through a graph of points return."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mmc_gpu._arrays.groups import renumber, tally
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._cloud.reach import Reach
from mmc_gpu._options import Options
from mmc_gpu._search.neighbors import nearest_others
from mmc_gpu._spectral import weighted
from mmc_gpu._spectral.affinity import MOST_NEIGHBORS
from mmc_gpu._spectral.cuts import MOST_CLUSTERS, SMALLEST_RIVAL, cut_labels
from mmc_gpu._spectral.debris import tie_debris
from mmc_gpu._spectral.hierarchy import Hierarchy, grow_hierarchy, merge
from mmc_gpu._spectral.members import adopt, are_strays, firmness, worst_leak
from mmc_gpu._spectral.partition import Network, refine
from mmc_gpu._spectral.spectral import spectral_labels
from mmc_gpu._spectral.stability import stable_groups

SMALLEST = 5  # rows in a cluster, by default; smaller groups are tight by chance
CLEAR = 0.005  # the share of its weight that a cluster may leak and still have no border to speak of


@dataclass
class GraphModel:
    affinity: Sparse
    settings: dict[str, Any]
    points: Array  # None if the graph was given
    copies: Array  # rows of X at each node
    options: Options
    reach: Reach | None = None
    hierarchy: Hierarchy | None = None  # grown when first needed
    cut_stage: str = "spectral"
    smallest: int = SMALLEST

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
        network = Network(backend, self.affinity, self.copies, 0)
        self.hierarchy = self.hierarchy or grow_hierarchy(network)
        unit = float(self.affinity.data.sum()) / len(self.copies) or 1.0
        stable = stable_groups(backend, self.hierarchy, options.min_cluster_size or SMALLEST, unit)
        labels = adopt(backend, self.affinity, stable)
        if count is not None:
            return self._exactly(network, self.hierarchy, labels, count)
        is_stray = are_strays(backend, self.affinity, labels)
        if self.reach is not None:
            is_stray |= self.reach.is_remote
        return xp.where(is_stray & (self.copies < SMALLEST), -1, labels)

    def _exactly(self, network: Network, hierarchy: Hierarchy, stable: Array, count: int) -> Array:
        """Eigenvectors draw the best borders, but they overlook rare clusters and cannot serve thousands."""
        backend, xp, found = network.backend, network.backend.xp, int(stable.max()) + 1
        if (
            found == count
            and int(stable.min()) == 0
            and worst_leak(backend, network.graph, stable, count) < CLEAR
        ):
            return stable
        if count > MOST_CLUSTERS:
            labels = hierarchy.tree.cut(backend, count)
            if found >= count:
                loose = stable < 0
                parts = xp.where(loose, found + renumber(backend, loose), stable)
                labels = merge(network.contract(parts, int(parts.max()) + 1), count)[parts]
            if int(labels.max()) + 1 == count:
                return refine(network, labels, count)
        is_rare = (tally(backend, stable + 1, found + 1) < SMALLEST_RIVAL * len(stable) / count) & (
            found <= count
        )
        is_rare[0] = False
        rare, labels = int(is_rare.sum()), renumber(backend, is_rare)[stable + 1]
        if not 0 < rare < count or int((labels < 0).sum()) < count - rare:
            rare, labels = 0, xp.full(len(stable), -1, xp.int32)
        rest = xp.flatnonzero(labels < 0)
        labels[rest] = rare + self._by_eigenvectors(backend, rest, count - rare)
        return labels

    def _by_eigenvectors(self, backend: Backend, nodes: Array, count: int) -> Array:
        graph, points, options = weighted.subgraph(backend, self.affinity, nodes), self.points, self.options
        if points is not None:
            points = points if len(nodes) == len(points) else points[nodes]
            graph = tie_debris(backend, graph, points, len(nodes) / count, options.neighbors)
        return cut_labels(backend, graph, points, count, options.laplacian, options.seed)

    def dimensions(self, backend: Backend, labels: Array, count: int) -> Array:
        return backend.xp.zeros(count, backend.xp.int32)

    def firmness(self, backend: Backend, labels: Array) -> Array:
        return backend.xp.where(self.copies < SMALLEST, firmness(backend, self.affinity, labels), 1.0)

    def predict(
        self, backend: Backend, labels: Array, points: Array, nearest: Array, steps: Array, has_clutter: bool
    ) -> Array:
        if not has_clutter:
            return labels[nearest]
        reach = self.reach or Reach.of(
            backend,
            *nearest_others(
                backend, self.points, min(len(self.points) - 1, MOST_NEIGHBORS), self.options.neighbors
            ),
        )
        return backend.xp.where(reach.is_beyond(steps, nearest), -1, labels[nearest])
