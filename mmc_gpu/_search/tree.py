"""Exact search in few dimensions: a tree of boxes over points in Z-order."""

from __future__ import annotations

import math

from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.boxes import ABSENT, WITHIN, Tree, build
from mmc_gpu._search.ordering import spatial_order
from mmc_gpu._search.sweep import check_request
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
        check_request(len(self._order), k)
        queries = xp.ascontiguousarray(queries, dtype=xp.float64)
        if not _is_scattered(self._backend, queries):
            return self._search(queries, k)
        order = spatial_order(self._backend, queries)
        places = xp.empty_like(order)
        places[order] = xp.arange(len(order), dtype=xp.int32)
        ids, squared = self._search(queries.take(order, axis=0), k)
        return ids.take(places, axis=0), squared.take(places, axis=0)

    def _search(self, queries: Array, k: int) -> tuple[Array, Array]:
        ids, squared = _lists(self._backend, len(queries), k)
        _search(self._backend, self._tree, queries, math.inf, False, ids, squared, self._order)
        return ids, squared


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
    ids, squared = _lists(backend, len(queries), k)
    list_nearest(backend, tree, queries, ids, squared)
    return ids, squared


def list_nearest(
    backend: Backend, tree: Tree, queries: Array, ids: Array, squared: Array = None, names: Array = None
) -> None:
    """The same into given tables. `names` are what the tree's rows are to be called."""
    _search(backend, tree, queries, WITHIN, False, ids, squared, names)


def fill_with_nearest(backend: Backend, tree: Tree, queries: Array, ids: Array, names: Array = None) -> None:
    """Replace each -1 among `ids` with its query's nearest row, if its cloud has one."""
    _search(backend, tree, queries, WITHIN, True, ids[:, None], None, names)


def _lists(backend: Backend, count: int, k: int) -> tuple[Array, Array]:
    return backend.xp.empty((count, k), "int32"), backend.xp.empty((count, k), "float32")


def _search(
    backend: Backend,
    tree: Tree,
    queries: Array,
    within: float,
    only_missing: bool,
    ids: Array,
    squared: Array,
    names: Array,
) -> None:
    naming = tree.links[0, :0] if names is None else names, names is not None
    rules = *naming, within, ABSENT, only_missing, tuple(range(queries.shape[1])), ids.shape[1]
    results = ids, backend.no_floats if squared is None else squared, squared is not None
    backend.launch(nearest_in_tree, len(queries), queries, *tree, len(tree.links) - 1, *rules, *results)


def _is_scattered(backend: Backend, queries: Array) -> bool:
    """Whether the next query is often no closer than one half the list away."""
    half = len(queries) // 2
    if half < _TRIAL_STEPS:
        return False
    stride = half // _TRIAL_STEPS
    here = queries[:half:stride]
    step, leap = (backend.xp.abs(queries[gap : gap + half : stride] - here).sum(axis=1) for gap in (1, half))
    return float((step > leap).mean()) > _SCATTERED
