"""Exact search in few dimensions: a tree of boxes over points in Z-order."""

from __future__ import annotations

import math

from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.boxes import ABSENT, WITHIN, Tree, build
from mmc_gpu._search.ordering import spatial_order
from mmc_gpu.kernels.nearest import nearest_in_tree
from mmc_gpu.kernels.programs import Team, program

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
        self._tree = tree_over(backend, points.take(self._order, axis=0))

    def query(self, queries: Array, k: int) -> tuple[Array, Array]:
        xp = self._backend.xp
        if not 1 <= k <= len(self._order):
            raise ValueError(f"Cannot find {k} neighbours among {len(self._order)} points.")
        queries = xp.ascontiguousarray(queries, dtype=xp.float64)
        if not _is_scattered(self._backend, queries):
            return self._search(queries, k)
        order = spatial_order(self._backend, queries)
        places = xp.empty_like(order)
        places[order] = xp.arange(len(order), dtype=xp.int32)
        ids, squared = self._search(queries.take(order, axis=0), k)
        return ids.take(places, axis=0), squared.take(places, axis=0)

    def _search(self, queries: Array, k: int) -> tuple[Array, Array]:
        ids = self._backend.xp.empty((len(queries), k), "int32")
        return ids, _search(self._backend, self._tree, self._order, queries, math.inf, False, ids)


def tree_over(backend: Backend, points: Array) -> Tree:
    """Of rows that are in a space-filling order already."""
    tree = Tree.unbuilt(backend, points)
    backend.run(_build, tree)
    return tree


@program
def _build(team: Team, tree: Tree) -> None:
    build(team, tree)


def nearest(backend: Backend, tree: Tree, queries: Array, k: int) -> tuple[Array, Array]:
    """The nearest rows in each query's own cloud, and their squared distances. Then -1 and infinity."""
    ids = backend.xp.empty((len(queries), k), "int32")
    return ids, _search(backend, tree, tree.links[0, :0], queries, WITHIN, False, ids)


def fill_with_nearest(backend: Backend, tree: Tree, queries: Array, ids: Array) -> None:
    """Replace each -1 among `ids` with its query's nearest row, if its cloud has one."""
    _search(backend, tree, tree.links[0, :0], queries, WITHIN, True, ids[:, None])


def _search(
    backend: Backend, tree: Tree, order: Array, queries: Array, within: float, only_missing: bool, ids: Array
) -> Array:
    squared, axes = backend.xp.empty(ids.shape, "float32"), tuple(range(queries.shape[1]))
    rules = order, len(order) > 0, within, ABSENT, only_missing
    backend.launch(
        nearest_in_tree,
        len(queries),
        queries,
        *tree,
        len(tree.links) - 1,
        *rules,
        axes,
        ids.shape[1],
        ids,
        squared,
    )
    return squared


def _is_scattered(backend: Backend, queries: Array) -> bool:
    """Whether the next query is often no closer than one half the list away."""
    half = len(queries) // 2
    if half < _TRIAL_STEPS:
        return False
    stride = half // _TRIAL_STEPS
    here = queries[:half:stride]
    step, leap = (backend.xp.abs(queries[gap : gap + half : stride] - here).sum(axis=1) for gap in (1, half))
    return float((step > leap).mean()) > _SCATTERED
