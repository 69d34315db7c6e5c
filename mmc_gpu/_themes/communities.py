"""The clusters of a graph with no count: atoms, a tree over them, a choice from it, and better borders."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.groups import totals
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral.affinity import MOST_NEIGHBORS
from mmc_gpu._spectral.hierarchy import Hierarchy, grow_hierarchy
from mmc_gpu._spectral.partition import Network
from mmc_gpu._spectral.price import Price
from mmc_gpu._themes import constants as c
from mmc_gpu._themes.atoms import Atoms, find_atoms, price_for
from mmc_gpu._themes.choice import Terms, choose, find_resolution
from mmc_gpu._themes.members import adopt
from mmc_gpu._themes.moves import move_nodes, move_points


@dataclass
class Communities:
    graph: Sparse
    atoms: Atoms
    hierarchy: Hierarchy  # of the atoms
    resolution: float

    @classmethod
    def of(cls, backend: Backend, graph: Sparse, overlaps: Array) -> Communities:
        """`overlaps` has the share of neighbours that the two ends of each entry have in common."""
        atoms, agreed = find_atoms(backend, graph, overlaps)
        network = Network(backend, atoms.graph, atoms.masses, 0)
        hierarchy = grow_hierarchy(network, price_for(graph.shape[0], atoms.total), agreed)
        return cls(graph, atoms, hierarchy, find_resolution(backend, hierarchy, atoms.total))

    def labels(self, backend: Backend, sizes: Array, smallest: int, resolution: float) -> Array:
        """For points of so many rows. Sealed groups that are too small get -1."""
        atoms, total = self.atoms, self.atoms.total
        # The shorter the lists, the deeper the valleys that chance offers to a border.
        seam = 1 - (1 - c.SEAM) * max(MOST_NEIGHBORS * len(sizes) / (self.graph.nnz + 1), 1.0) ** (2 / 3)
        terms = Terms(
            resolution,
            min(float(smallest), float(sizes.sum())),
            total / len(sizes),
            total,
            max(seam, c.SEAM / 2),
        )
        sizes = totals(backend, atoms.homes, sizes, len(atoms.masses))
        labels = choose(backend, self.hierarchy, sizes, atoms.overlaps, terms)
        price, network = Price(resolution, 0.0), Network(backend, atoms.graph, atoms.masses, 0)
        labels = move_nodes(network, price, labels + 1) - 1  # what has no label moves as one more cluster
        labels = adopt(backend, self.graph, labels[atoms.homes])
        return move_points(backend, self.graph, price, labels + 1) - 1
