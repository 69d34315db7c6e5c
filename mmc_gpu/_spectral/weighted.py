"""Operations on a weighted graph: a symmetric float64 CSR matrix with an empty diagonal.

Weights lie on a binary grid (`symmetric_graph` rounds them), so a sum of weights is exact and comes out
the same in any order. Every other sum goes through `multiply` or `Groups.sum`.
"""

from __future__ import annotations

from mmc_gpu._arrays.components import components
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu.kernels.sparse_rows import best_in_rows, multiply_rows


def from_entries(
    backend: Backend, rows: Array, columns: Array, weights: Array, shape: tuple[int, int]
) -> Sparse:
    """A CSR matrix in which repeated entries are added."""
    return backend.sparse.coo_matrix((weights, (rows, columns)), shape=shape).tocsr()


def entries(graph: Sparse) -> tuple[Array, Array, Array]:
    """Rows, columns and weights, in the order of `graph.data`."""
    return graph.tocoo(copy=False).row, graph.indices, graph.data


def multiply(backend: Backend, matrix: Sparse, block: Array) -> Array:
    """matrix @ block, the same on every call, which cuSPARSE's product is not."""
    xp = backend.xp
    product = xp.empty((matrix.shape[0], block.shape[1]))
    block = xp.ascontiguousarray(block, dtype=xp.float64)
    backend.launch(
        multiply_rows, product.size, *_structure(backend, matrix), matrix.data, block, block.shape[1], product
    )
    return product


def best_columns(backend: Backend, matrix: Sparse, scores: Array) -> tuple[Array, Array]:
    """Given a score per entry: each row's best column and its score, or -1 and 0 if none is positive."""
    xp, n = backend.xp, matrix.shape[0]
    best, top = xp.empty(n, dtype=xp.int32), xp.empty(n)
    backend.launch(best_in_rows, n, *_structure(backend, matrix), scores, best, top)
    return best, top


def degrees(backend: Backend, graph: Sparse) -> Array:
    return multiply(backend, graph, backend.xp.ones((graph.shape[1], 1)))[:, 0]


def membership(backend: Backend, labels: Array, count: int) -> Sparse:
    """The (count, n) matrix that sums rows by label."""
    xp, n = backend.xp, len(labels)
    return from_entries(backend, labels, xp.arange(n, dtype=xp.int32), xp.ones(n), (count, n))


def contract(backend: Backend, graph: Sparse, labels: Array, count: int) -> Sparse:
    """The graph with a node per label. Nodes labelled -1 and edges inside a label are dropped."""
    rows, columns, weights = entries(graph)
    rows, columns = labels[rows], labels[columns]
    between = backend.xp.flatnonzero((rows != columns) & (rows >= 0) & (columns >= 0))
    return from_entries(backend, rows[between], columns[between], weights[between], (count, count))


def subgraph(backend: Backend, graph: Sparse, nodes: Array) -> Sparse:
    xp = backend.xp
    if len(nodes) == graph.shape[0]:
        return graph
    position = xp.full(graph.shape[0], -1, dtype=xp.int32)
    position[nodes] = xp.arange(len(nodes), dtype=xp.int32)
    return contract(backend, graph, position, len(nodes))


def pieces(backend: Backend, graph: Sparse) -> tuple[int, Array]:
    """The number of connected components, and each node's."""
    xp = backend.xp
    rows, columns, _ = entries(graph)
    once = rows < columns
    return components(backend, graph.shape[0], rows[once].astype(xp.int32), columns[once].astype(xp.int32))


def _structure(backend: Backend, matrix: Sparse) -> tuple[Array, Array]:
    xp = backend.xp
    return matrix.indptr.astype(xp.int64, copy=False), matrix.indices.astype(xp.int32, copy=False)
