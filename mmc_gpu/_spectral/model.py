"""What the routes through a graph of points return."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._options import Options
from mmc_gpu._spectral.cuts import cut_labels
from mmc_gpu._spectral.spectral import spectral_labels


@dataclass
class GraphModel:
    graph: Sparse
    nodes: Array
    settings: dict[str, Any]
    points: Array
    options: Options
    cut_stage: str = "spectral"
    smallest: int = 1

    def cut(self, backend: Backend, count: int | None) -> Array:
        if count is None and self.options.dimensions is not None:  # no curve or surface was found
            return backend.xp.full(len(self.points), -1, backend.xp.int32)
        arguments = self.options.laplacian, self.options.seed
        if self.options.affinity == "path" and count is not None:  # the paper has no rule for the count
            return spectral_labels(backend, self.graph, self.points, count, *arguments)
        return cut_labels(backend, self.graph, self.points, count, *arguments)

    def dimensions(self, backend: Backend, labels: Array, count: int) -> Array:
        return backend.xp.zeros(count, backend.xp.int32)

    def predict(
        self, backend: Backend, labels: Array, points: Array, nearest: Array, has_clutter: bool
    ) -> Array:
        return labels[nearest]
