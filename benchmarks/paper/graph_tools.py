"""Measurements on a graph whose nodes are the points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from mmc_gpu._backends.select import select_backend
from mmc_gpu._spectral.spectral import spectrum

DEBRIS = 0.02  # a component with a smaller share of the points would only add a zero eigenvalue


class Edges(NamedTuple):
    true: int
    false: int

    @property
    def false_share(self) -> float:
        return self.false / max(1, self.true + self.false)

    def cells(self) -> dict[str, object]:
        return {"true edges": f"{self.true:,}", "false edges": f"{self.false:,}"}


def count_edges(graph: sparse.csr_matrix, y: np.ndarray) -> Edges:
    heads, tails = sparse.triu(graph).nonzero()
    false = int((y[heads] != y[tails]).sum())
    return Edges(len(heads) - false, false)


def without_false_edges(graph: sparse.csr_matrix, y: np.ndarray) -> sparse.csr_matrix:
    heads, tails = graph.nonzero()
    true = y[heads] == y[tails]
    return sparse.csr_matrix((graph.data[true], (heads[true], tails[true])), shape=graph.shape)


def ball_graph(X: np.ndarray, radius: float) -> sparse.csr_matrix:
    heads, tails = KDTree(X).query_pairs(radius, output_type="ndarray").T
    graph = sparse.csr_matrix((np.ones(len(heads)), (heads, tails)), shape=(len(X), len(X)))
    return graph + graph.T


def degree_normalized(graph: sparse.csr_matrix) -> sparse.csr_matrix:
    """Each weight divided by the degrees of both its ends (Coifman and Lafon, with exponent 1)."""
    degrees = np.maximum(graph.sum(axis=1).A1, 1)
    scale = sparse.diags(degrees.mean() / degrees)
    return (scale @ graph @ scale).tocsr()


def low_modes(
    graph: sparse.csr_matrix, X: np.ndarray, count: int, laplacian: str
) -> tuple[np.ndarray, np.ndarray]:
    """The library's lowest eigenvalues and vectors. Debris takes the values of the nearest other point."""
    piece = connected_components(graph)[1]
    core = np.flatnonzero(np.bincount(piece)[piece] >= min(DEBRIS * len(X), np.bincount(piece).max()))
    with select_backend("cpu", X) as backend:
        values, vectors = spectrum(backend, graph[core][:, core], count, laplacian, 0)
    return values, vectors[KDTree(X[core]).query(X)[1]]
