"""Nearest neighbours: choose an index, and search a cloud against itself."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import partial
from typing import Protocol

from mmc_gpu._arrays.batches import batches
from mmc_gpu._backends import Array, Backend
from mmc_gpu._backends.faiss_search import FaissUnavailableError, load_faiss
from mmc_gpu._progress import track
from mmc_gpu._search.approximate import TRIAL_K, TRIAL_QUERIES, ApproximateIndex, RankedFile
from mmc_gpu._search.cells import CellFile
from mmc_gpu._search.exhaustive import ExhaustiveIndex
from mmc_gpu._search.ordering import MAX_SPATIAL_DIM, spatial_order
from mmc_gpu._search.screen import ScreenedIndex
from mmc_gpu._search.sweep import SweepIndex
from mmc_gpu._search.tree import TreeIndex
from mmc_gpu.kernels.programs import Team, items, program, routine

__all__ = [
    "METHODS",
    "Index",
    "build_index",
    "list_others",
    "narrow_index",
    "nearest_others",
    "self_first",
    "spatial_order",
]

METHODS = ("auto", "exact", "faiss")
_MOST_EXACT_POINTS = 50_000  # in many dimensions; up to here exact search costs about what training does
# Points for which a GPU screens by products: below, a sweep is as quick, and above, an inverted file.
_FEWEST_SCREENED, _MOST_SCREENED = 8192, 1_500_000
_MOST_SWEPT = 2**33  # pairs, for the queries that screening leaves in doubt, as in tight clusters far apart


class Index(Protocol):
    library: str

    def query(self, queries: Array, k: int) -> tuple[Array, Array]:
        """The int32 ids and float32 squared distances, both (q, k), of the nearest points, nearest first."""


def build_index(backend: Backend, points: Array, method: str = "auto") -> Index:
    """Index (m, d) points.

    "exact" is our own search: a tree up to 16 dimensions and a sweep above, which a GPU screens by products.
    "faiss" is FAISS's, approximate for large inputs above 16 dimensions. "auto" is approximate for those
    too, unless they can be screened, and uses FAISS for them on a GPU if it is installed.
    """
    if method not in METHODS:
        raise ValueError(f"neighbors must be one of {METHODS}, not {method!r}.")
    index = _choose_index(backend, points, method)
    if not re.match("faiss|inverted", backend.libraries.get("neighbors", "")):  # minor searches don't hide it
        backend.libraries["neighbors"] = index.library
    return index


def _choose_index(backend: Backend, points: Array, method: str) -> Index:
    is_spatial, n = points.shape[1] <= MAX_SPATIAL_DIM, len(points)
    is_large = not is_spatial and n > _MOST_EXACT_POINTS and method != "exact"
    if method == "faiss":
        return _by_faiss(backend, points, is_large)
    if is_spatial:
        return TreeIndex(backend, points)
    if backend.is_gpu and n >= _FEWEST_SCREENED and (n <= _MOST_SCREENED or not is_large):
        screened, trial = ScreenedIndex(backend, points), points[:: -(-n // TRIAL_QUERIES)]
        if not is_large or len(screened.screen(trial, TRIAL_K)[2]) / len(trial) * n * n <= _MOST_SWEPT:
            return screened
    sweep = SweepIndex(backend, points)
    return _inverted_file(backend, points, sweep) if is_large else sweep


def _inverted_file(backend: Backend, points: Array, exact: Index) -> Index:
    """On the CPU, FAISS's scans one query at a time, which is several times slower than ours."""
    if backend.is_gpu:
        with suppress(FaissUnavailableError):
            return _by_faiss(backend, points, True)
    return ApproximateIndex(backend, points, partial(CellFile, backend), exact)


def _by_faiss(backend: Backend, points: Array, is_large: bool) -> Index:
    faiss = load_faiss(backend)
    exact = ExhaustiveIndex(backend, points, faiss.nearest, "faiss")
    return (
        ApproximateIndex(backend, points, partial(RankedFile, backend, faiss.inverted_file), exact)
        if is_large
        else exact
    )


def narrow_index(backend: Backend, index: Index, points: Array, numbers: Array, method: str) -> Index:
    """One of the `points` that are left. `numbers` has the new one of each old point, or -1.

    Our inverted file is kept, since to train one costs as much as to search it.
    """
    if (
        isinstance(index, ApproximateIndex)
        and isinstance(index.file, CellFile)
        and len(points) > _MOST_EXACT_POINTS
    ):
        index.file.renumber(numbers)
        index.narrow(points, SweepIndex(backend, points))
        return index
    return build_index(backend, points, method)


def nearest_others(backend: Backend, points: Array, k: int, method: str = "auto") -> tuple[Array, Array]:
    """The ids and squared distances, both (m, k), of each point's nearest others. Needs k < m."""
    return list_others(backend, build_index(backend, points, method), points, k)


def list_others(backend: Backend, index: Index, points: Array, k: int) -> tuple[Array, Array]:
    """The same from an index of the points."""
    xp = backend.xp
    if not k:
        return xp.empty((len(points), 0), xp.int32), xp.empty((len(points), 0), xp.float32)
    everyone = xp.arange(len(points), dtype=xp.int32)
    ids, squared = xp.empty((len(points), k), dtype=xp.int32), xp.empty((len(points), k), dtype=xp.float32)
    for rows in track(batches(backend, len(points), 16 * (k + 1)), "neighbours"):
        found, distances = self_first(backend, everyone[rows], *index.query(points[rows], k + 1))
        ids[rows], squared[rows] = found[:, 1:], distances[:, 1:]
    return ids, squared


def self_first(backend: Backend, own_ids: Array, ids: Array, squared: Array) -> tuple[Array, Array]:
    """Put each point at the head of its own list, in place.

    A duplicate can come before it, and an approximate index can miss it, in which case the last is dropped.
    """
    backend.run(_put_all_first, own_ids, ids, squared)
    return ids, squared


@program
def _put_all_first(team: Team, own_ids: Array, ids: Array, squared: Array) -> None:
    for row in items(team, len(ids)):
        put_first(own_ids[row], ids[row], squared[row])


@routine
def put_first(point: int, ids: Array, squared: Array) -> None:
    hole = 0
    while hole + 1 < len(ids) and ids[hole] != point:
        hole += 1
    for rank in range(hole, 0, -1):
        ids[rank], squared[rank] = ids[rank - 1], squared[rank - 1]
    ids[0], squared[0] = point, 0.0
