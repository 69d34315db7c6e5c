"""Nearest neighbours: choose an index, and search a cloud against itself."""

from __future__ import annotations

from functools import partial
from typing import Protocol

from mmc_gpu._backends import Array, Backend
from mmc_gpu._stages.batches import batches
from mmc_gpu._stages.exhaustive import ExhaustiveIndex, nominate_by_products
from mmc_gpu._stages.ordering import MAX_SPATIAL_DIM, spatial_order
from mmc_gpu._stages.tree import TreeIndex

__all__ = ["METHODS", "Index", "build_index", "nearest_others", "self_first", "spatial_order"]

METHODS = ("auto", "exact", "faiss")


class Index(Protocol):
    library: str

    def query(self, queries: Array, k: int) -> tuple[Array, Array]:
        """The int32 ids and float32 squared distances, both (q, k), of the nearest points, nearest first."""


def build_index(backend: Backend, points: Array, method: str = "auto") -> Index:
    """Index (m, d) points."""
    if method not in METHODS:
        raise ValueError(f"neighbors must be one of {METHODS}, not {method!r}.")
    index = _choose_index(backend, points, method)
    backend.libraries["neighbors"] = index.library
    return index


def _choose_index(backend: Backend, points: Array, method: str) -> Index:
    if points.shape[1] <= MAX_SPATIAL_DIM:
        return TreeIndex(backend, points)
    return ExhaustiveIndex(backend, points, partial(nominate_by_products, backend), backend.xp.__name__)


def nearest_others(backend: Backend, points: Array, k: int, method: str = "auto") -> tuple[Array, Array]:
    """The ids and squared distances, both (m, k), of each point's nearest others. Needs k < m."""
    xp = backend.xp
    index = build_index(backend, points, method)
    everyone = xp.arange(len(points), dtype=xp.int32)
    ids, squared = xp.empty((len(points), k), dtype=xp.int32), xp.empty((len(points), k), dtype=xp.float32)
    for rows in batches(backend, len(points), 16 * (k + 1)):
        found, distances = self_first(backend, everyone[rows], *index.query(points[rows], k + 1))
        ids[rows], squared[rows] = found[:, 1:], distances[:, 1:]
    return ids, squared


def self_first(backend: Backend, own_ids: Array, ids: Array, squared: Array) -> tuple[Array, Array]:
    """Put each point at the head of its own list, in place.

    A duplicate can come before it, and an approximate index can miss it, in which case the last is dropped.
    """
    xp = backend.xp
    rows = xp.flatnonzero(ids[:, 0] != own_ids)
    if len(rows):
        others = xp.argsort((ids[rows] == own_ids[rows, None]).astype(xp.int32), axis=1, kind="stable")[
            :, :-1
        ]
        ids[rows, 1:] = xp.take_along_axis(ids[rows], others, axis=1)
        squared[rows, 1:] = xp.take_along_axis(squared[rows], others, axis=1)
        ids[rows, 0], squared[rows, 0] = own_ids[rows], 0
    return ids, squared
