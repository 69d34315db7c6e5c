"""The paper's graph as a public function."""

from __future__ import annotations

from typing import Any

from mmc_gpu._arrays.groups import tally
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._backends.select import select_backend
from mmc_gpu._cloud.prepare import prepare
from mmc_gpu._paths.graph import PathRule, annular_edges

_BYTES_PER_ENTRY = 48  # at the peak, while the entries are sorted into rows


def annular_graph(
    X: Any,
    *,
    alpha: float,
    k_plus: int | None = None,
    k_minus: int | None = None,
    kappa: int | None = None,
    eps_plus: float | None = None,
    eps_minus: float | None = None,
    r: float | None = None,
    metric: str = "euclidean",
    neighbors: str = "exact",
    device: str = "auto",
) -> Sparse:
    """The annular proximity graph with angle constraints of García Trillos, He and Li (arXiv 2107.13610).

    An annulus pair gets an edge when a path of hops joins it and every hop makes an angle below `alpha`
    with the pair's chord. Give either the three counts or the three radii.

    Parameters
    ----------
    X : array of shape (n, d)
        Points, on the host or on a GPU.
    alpha : float
        The angle, in degrees, in (0, 60].
    k_plus, k_minus, kappa : int
        In an annulus pair, either point is among the other's `k_plus` nearest and neither is among the
        other's `k_minus` nearest. In a hop, either is among the other's `kappa` nearest. Each count is at
        most 1,500, and one beyond the size of the cloud means all of it.
    eps_plus, eps_minus, r : float
        An annulus pair is between `eps_minus` and `eps_plus` apart, and a hop is shorter than `r`.
        No point may have more than 1,500 others within `eps_plus`.
    metric : {"euclidean", "cosine"}
        Under "cosine", rows are scaled to unit length first.
    neighbors : {"exact", "faiss", "auto"}
        The last two are approximate on large inputs with more than 16 dimensions.
    device : {"auto", "cpu", "cuda"}

    Returns
    -------
    CSR matrix of shape (n, n)
        Symmetric, with float32 ones. SciPy's for host input and cupyx's for device input.

    Notes
    -----
    Duplicates count as one point, whose edges every copy gets. Lengths or angles that agree to one part in
    a million are equal. A point as far away as the k-th nearest is among the k nearest, unless the tie
    would take a neighbourhood past 1,500 points: then the tied points are left out of it. Comparisons with
    `alpha` and the radii are strict.

    Examples
    --------
    >>> corner = [[0, 0], [1, 0], [2, 0], [2, 1]]
    >>> annular_graph(corner, eps_plus=3, eps_minus=1.2, r=1.2, alpha=10).toarray()[0].tolist()
    [0.0, 0.0, 1.0, 0.0]
    """
    rule = PathRule(alpha, k_plus, k_minus, kappa, eps_plus, eps_minus, r)
    with select_backend(device, X) as backend:
        cloud = prepare(backend, X, metric)
        heads, tails = annular_edges(backend, cloud.points, rule.in_units_of(cloud.scale), neighbors)
        return backend.deliver(_graph_on_rows(backend, cloud.inverse, heads, tails), like=X)


def _graph_on_rows(backend: Backend, inverse: Array, heads: Array, tails: Array) -> Sparse:
    """Join every copy of each edge's head to every copy of its tail, in both directions."""
    xp = backend.xp
    n = len(inverse)
    copies, rows_by_point = (
        tally(backend, inverse, int(inverse.max()) + 1).astype(xp.int64),
        xp.argsort(inverse),
    )
    first_copy = xp.cumsum(copies) - copies
    sizes = copies[heads] * copies[tails]
    total = int(sizes.sum())
    if (needed := 2 * total * _BYTES_PER_ENTRY) > backend.free_bytes():
        raise MemoryError(
            f"The graph has {total:,} edges, which need {needed / 2**30:.1f} GiB, more than is free. "
            "Drop duplicate points, or lower k_plus, eps_plus or alpha."
        )
    stops, entries = xp.cumsum(sizes), xp.arange(total)
    edge = xp.searchsorted(stops, entries, side="right")
    head_copy, tail_copy = xp.divmod(entries - (stops - sizes)[edge], copies[tails][edge])
    rows = rows_by_point[first_copy[heads][edge] + head_copy]
    columns = rows_by_point[first_copy[tails][edge] + tail_copy]
    del entries, edge, head_copy, tail_copy
    keys = xp.concatenate([rows * n + columns, columns * n + rows])
    keys.sort()
    offsets = xp.searchsorted(keys, xp.arange(n + 1) * n)
    index_type = xp.int32 if len(keys) < 2**31 else xp.int64
    parts = xp.ones(len(keys), dtype=xp.float32), (keys % n).astype(index_type), offsets.astype(index_type)
    return backend.sparse.csr_matrix(parts, shape=(n, n))
