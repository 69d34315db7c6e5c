"""Read any graph as one of neighbours, so that its links have overlaps too."""

from __future__ import annotations

from mmc_gpu._arrays.draws import uniform
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral import weighted
from mmc_gpu._spectral.affinity import MOST_NEIGHBORS, on_grid
from mmc_gpu.kernels.shared_neighbors import compare_lists

JITTER = 0.01  # of a weight, so that equal links are kept or dropped each by its own lot


def as_neighbors(backend: Backend, graph: Sparse) -> tuple[Sparse, Array]:
    """Each node's strongest links, weighed again by the neighbours that their ends share; and that share."""
    xp, n = backend.xp, graph.shape[0]
    if not graph.nnz:
        return graph, graph.data
    heads, tails, weights = weighted.entries(graph)
    lots = uniform(backend, n, 0)
    weights = weights * (1 + JITTER * (lots[heads] * lots[tails] * 2.0**20 % 1))
    order = xp.argsort(-weights, kind="stable")
    order = order[xp.argsort(heads[order], kind="stable")]
    ranks = xp.arange(graph.nnz) - graph.indptr[heads]
    is_kept = ranks < MOST_NEIGHBORS
    heads, tails, weights, ranks = (
        heads[is_kept],
        tails[order[is_kept]],
        weights[order[is_kept]],
        ranks[is_kept],
    )
    common, lengths = _compare(backend, n, heads, tails, ranks)
    weights = weights * ((common + 2) / (lengths + 1)) ** 2
    weights = on_grid(backend, weights / weights.max(), 1.0)
    graph = weighted.undirected(backend, n, [heads, tails, weights])
    shared = weighted.undirected(backend, n, [heads, tails, weights * (common / lengths + 1e-9)])
    return graph, shared.data / graph.data


def _compare(backend: Backend, n: int, heads: Array, tails: Array, ranks: Array) -> tuple[Array, Array]:
    """How many neighbours the ends of each link share, and how many they have."""
    xp, k = backend.xp, int(ranks.max()) + 1
    ids = xp.repeat(xp.arange(n, dtype=xp.int32), k).reshape(n, k)  # a short list is padded with its own node
    ids[heads, ranks] = tails
    back_ranks, matches = xp.empty_like(ids), xp.empty_like(ids)
    backend.launch(compare_lists, ids.size, ids, k, back_ranks, matches)
    pads = (ids == xp.arange(n)[:, None]).sum(axis=1)
    common = matches[heads, ranks] - pads[tails] - pads[heads] * (back_ranks[heads, ranks] < k)
    return common, xp.sqrt((k - pads[heads]) * (k - pads[tails]))
