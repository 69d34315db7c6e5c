"""Labels that cut a graph cheaply."""

from __future__ import annotations

from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._stages import weighted
from mmc_gpu._stages.spectral import spectral_labels


def cut_labels(
    backend: Backend, graph: Sparse, points: Array, n_clusters: int | None, laplacian: str, seed: int
) -> Array:
    if n_clusters is None:
        return weighted.pieces(backend, graph)[1]
    return spectral_labels(backend, graph, points, n_clusters, laplacian, seed)
