"""Connected components of an edge list."""

from __future__ import annotations

from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.union_find import find_roots, join_edges


def components(backend: Backend, n: int, heads: Array, tails: Array) -> tuple[int, Array]:
    """Count the components and label the `n` nodes, numbering components by their smallest member."""
    xp = backend.xp
    heads, tails = (xp.ascontiguousarray(ends, dtype=xp.int32) for ends in (heads, tails))
    parents, roots = xp.arange(n, dtype=xp.int32), xp.empty(n, dtype=xp.int32)
    backend.launch(join_edges, len(heads), heads, tails, parents)
    backend.launch(find_roots, n, parents, roots)
    is_root = roots == xp.arange(n, dtype=xp.int32)
    return int(is_root.sum()), xp.cumsum(is_root, dtype=xp.int32)[roots] - 1
