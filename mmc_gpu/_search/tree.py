"""Exact search in few dimensions: a tree of boxes over points in Z-order."""

from __future__ import annotations

from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.ordering import bound, spatial_order
from mmc_gpu.kernels.nearest import nearest_in_tree

# One node begins in every window of this many children, so a node has fewer than a warp's 32.
_WINDOW = 16
# Consecutive queries share their work only if they are close, so scattered ones are ordered first.
_TRIAL_STEPS = 128
_SCATTERED = 0.2  # of the trial steps; a random order gives 0.5 and a spatial one almost 0


class TreeIndex:
    """Differences are taken in float64."""

    library = "mmc_gpu tree"

    def __init__(self, backend: Backend, points: Array) -> None:
        xp = backend.xp
        points = xp.ascontiguousarray(points, dtype=xp.float64)
        self._backend = backend
        self._order = spatial_order(backend, points)
        self._points = points.take(self._order, axis=0)
        levels = _levels(backend, self._points)
        self._leaves = len(levels[0][0])
        self._lower, self._upper, self._links = (xp.concatenate(part) for part in zip(*levels, strict=True))

    def query(self, queries: Array, k: int) -> tuple[Array, Array]:
        xp = self._backend.xp
        if not 1 <= k <= len(self._points):
            raise ValueError(f"Cannot find {k} neighbours among {len(self._points)} points.")
        queries = xp.ascontiguousarray(queries, dtype=xp.float64)
        if not _is_scattered(self._backend, queries):
            return self._search(queries, k)
        order = spatial_order(self._backend, queries)
        places = xp.empty_like(order)
        places[order] = xp.arange(len(order), dtype=xp.int32)
        ids, squared = self._search(queries.take(order, axis=0), k)
        return ids.take(places, axis=0), squared.take(places, axis=0)

    def _search(self, queries: Array, k: int) -> tuple[Array, Array]:
        xp = self._backend.xp
        count, axes = len(queries), tuple(range(self._points.shape[1]))
        ids, squared = xp.empty((count, k), dtype=xp.int32), xp.empty((count, k), dtype=xp.float32)
        tree = self._points, self._order, self._lower, self._upper, self._links, self._leaves
        root = len(self._links) - 1
        self._backend.launch(nearest_in_tree, count, queries, *tree, root, axes, int(k), ids, squared)
        return ids, squared


def _is_scattered(backend: Backend, queries: Array) -> bool:
    """Whether the next query is often no closer than one half the list away."""
    half = len(queries) // 2
    if half < _TRIAL_STEPS:
        return False
    stride = half // _TRIAL_STEPS
    here = queries[:half:stride]
    step, leap = (backend.xp.abs(queries[gap : gap + half : stride] - here).sum(axis=1) for gap in (1, half))
    return float((step > leap).mean()) > _SCATTERED


def _levels(backend: Backend, points: Array) -> list[tuple[Array, Array, Array]]:
    """The lower corners, upper corners and links of each level's nodes, from the leaves to the root."""
    xp = backend.xp
    jumps = xp.zeros(len(points))
    for column in points.T:
        jumps[1:] += xp.abs(column[1:] - column[:-1])
    lower = upper = points
    first_points = xp.arange(len(points), dtype=xp.int32)
    levels: list[tuple[Array, Array, Array]] = []
    first_child = nodes = 0
    while not levels or len(lower) > 1:
        starts = _node_starts(backend, jumps)
        stops = xp.concatenate([starts[1:], xp.full(1, len(jumps))])
        lower, upper = bound(backend, starts, lower, upper)
        jumps, first_points = jumps[starts], first_points[starts]
        links = xp.stack([first_child + starts, first_child + stops, first_points], axis=1)
        levels.append((lower, upper, links.astype(xp.int32)))
        first_child, nodes = nodes, nodes + len(starts)
    return levels


def _node_starts(backend: Backend, jumps: Array) -> Array:
    """Cut the curve at its longest jump in each window, so that boxes seldom span empty space."""
    xp = backend.xp
    windows = -(-len(jumps) // _WINDOW)
    padded = xp.zeros(windows * _WINDOW)
    padded[: len(jumps)] = jumps
    padded[0] = xp.inf
    return padded.reshape(windows, _WINDOW).argmax(axis=1) + _WINDOW * xp.arange(windows)
