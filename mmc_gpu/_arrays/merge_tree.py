"""A record of merges, which gives any count of clusters."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.components import join_edges
from mmc_gpu._backends import Array, Backend


@dataclass
class MergeTree:
    count: int  # of leaves
    merges: Array  # (m, 2) a leaf of each side, in the order of merging

    def cut(self, backend: Backend, clusters: int) -> Array:
        """A label for each leaf: `clusters` of them, or more if the merges run out."""
        made = self.merges[: max(self.count - clusters, 0)]
        return join_edges(backend, self.count, made[:, 0], made[:, 1]).labels
