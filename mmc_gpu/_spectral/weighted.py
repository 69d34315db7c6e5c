"""Operations on a weighted graph: a symmetric float64 CSR matrix with an empty diagonal.

Weights lie on a binary grid (`symmetric_graph` rounds them), so a sum of weights is exact and comes out
the same in any order. Every other sum goes through `multiply` or `Groups.sum`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.components import Sets, number_sets, unite
from mmc_gpu._arrays.phases import accumulate
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu.kernels.programs import Team, items, program
from mmc_gpu.kernels.sparse_rows import multiply_rows


class Rows(NamedTuple):
    """A CSR matrix as kernels take it."""

    offsets: Array
    columns: Array
    weights: Array

    @classmethod
    def of(cls, matrix: Sparse) -> Rows:
        return cls(matrix.indptr, matrix.indices, matrix.data)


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
    rows = matrix.indptr.astype(xp.int64), matrix.indices.astype(xp.int32, copy=False), matrix.data
    backend.launch(multiply_rows, product.size, *rows, block, block.shape[1], product)
    return product


def best_columns(
    backend: Backend, matrix: Sparse, scales: Array, scores: Array = None
) -> tuple[Array, Array]:
    """Each row's first column with the highest score times scale, and that; or -1 and 0 if none is positive.

    The scores are the matrix's own entries, unless others are given.
    """
    xp, n, rows = backend.xp, matrix.shape[0], Rows.of(matrix)
    best, top = xp.empty(n, dtype=xp.int32), xp.empty(n)
    backend.run(_find_best, rows if scores is None else rows._replace(weights=scores), scales, best, top)
    return best, top


@program
def _find_best(team: Team, matrix: Rows, scales: Array, best: Array, top: Array) -> None:
    for row in items(team, len(best)):
        leader, lead = -1, 0.0
        for entry in range(matrix.offsets[row], matrix.offsets[row + 1]):
            score = matrix.weights[entry] * scales[matrix.columns[entry]]
            if score > lead:
                leader, lead = matrix.columns[entry], score
        best[row], top[row] = leader, lead


def degrees(backend: Backend, graph: Sparse, of_roots: bool = False) -> Array:
    """The sum of each row's weights, or of their roots."""
    sums = backend.xp.empty(graph.shape[0])
    backend.run(_add_rows, Rows.of(graph), of_roots, sums)
    return sums


@program
def _add_rows(team: Team, graph: Rows, of_roots: bool, sums: Array) -> None:
    for row in items(team, len(sums)):
        total = 0.0
        for entry in range(graph.offsets[row], graph.offsets[row + 1]):
            total += math.sqrt(graph.weights[entry]) if of_roots else graph.weights[entry]
        sums[row] = total


def membership(backend: Backend, labels: Array, count: int) -> Sparse:
    """The (count, n) matrix that sums rows by label."""
    xp, n = backend.xp, len(labels)
    return from_entries(backend, labels, xp.arange(n, dtype=xp.int32), xp.ones(n), (count, n))


def crossings(
    backend: Backend, graph: Sparse, names: Array, labels: Array, is_once: bool
) -> tuple[Array, Array, Array]:
    """The entries between nodes of different labels: the row's name, the column's label, and the weight.

    Rows named -1 and columns labelled -1 are left out. If `is_once`, the row's label must be the lower.
    """
    xp, rows, offsets = backend.xp, Rows.of(graph), backend.xp.zeros(graph.shape[0] + 1, "int64")
    given = rows, names.astype(xp.int32, copy=False), labels.astype(xp.int32, copy=False), is_once, offsets
    backend.run(_list_crossings, *given, *xp.empty((2, 0), xp.int32), rows.weights[:0])
    count = int(offsets[-1])
    found = *xp.empty((2, count), xp.int32), xp.empty(count)
    if count:
        backend.run(_list_crossings, *given, *found)
    return found


@program
def _list_crossings(
    team: Team,
    graph: Rows,
    names: Array,
    labels: Array,
    is_once: bool,
    offsets: Array,
    heads: Array,
    tails: Array,
    weights: Array,
) -> None:
    """With no room for them, only count them."""
    for row in items(team, len(labels)):
        count = 0
        for entry in range(graph.offsets[row], graph.offsets[row + 1] if names[row] >= 0 else 0):
            other = labels[graph.columns[entry]]
            if other > labels[row] or (0 <= other < labels[row] and not is_once):
                if len(heads):
                    at = offsets[row] + count
                    heads[at], tails[at], weights[at] = names[row], other, graph.weights[entry]
                count += 1
        if not len(heads):
            offsets[row + 1] = count
    if not len(heads):
        accumulate(team, offsets)


def undirected(backend: Backend, n: int, edges: list[Array]) -> Sparse:
    """The graph of `[heads, tails, weights]`, with repeats added. The list is emptied, to free them early."""
    half = from_entries(backend, *edges, (n, n))  # type: ignore[call-arg]
    edges.clear()
    return half + half.T


def contract(backend: Backend, graph: Sparse, labels: Array, count: int) -> Sparse:
    """The graph with a node per label. Nodes labelled -1 and edges inside a label are dropped."""
    return undirected(backend, count, list(crossings(backend, graph, labels, labels, is_once=True)))


def subgraph(backend: Backend, graph: Sparse, nodes: Array) -> Sparse:
    xp = backend.xp
    if len(nodes) == graph.shape[0]:
        return graph
    position = xp.full(graph.shape[0], -1, dtype=xp.int32)
    position[nodes] = xp.arange(len(nodes), dtype=xp.int32)
    return contract(backend, graph, position, len(nodes))


def pieces(backend: Backend, graph: Sparse, among: Array = None) -> tuple[int, Array]:
    """The number of connected components, and each node's. A node that is not `among` is one of its own."""
    sets = Sets.of(backend, graph.shape[0])
    backend.run(_join_rows, Rows.of(graph), backend.xp.empty(0, bool) if among is None else among, sets)
    return sets.counted()


@program
def _join_rows(team: Team, graph: Rows, among: Array, sets: Sets) -> None:
    for row in items(team, len(sets.labels)):
        for entry in range(graph.offsets[row], graph.offsets[row + 1]):
            other = graph.columns[entry]
            if other < row and (len(among) == 0 or (among[row] and among[other])):
                unite(sets.parents, row, other)
    number_sets(team, sets)
