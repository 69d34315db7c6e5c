"""Exact search in any dimension, by direct differences with every point of some cells, or of all."""

from __future__ import annotations

import functools
from typing import NamedTuple

from mmc_gpu._arrays.batches import batches
from mmc_gpu._arrays.groups import Groups
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels._lanes import WIDTH
from mmc_gpu.kernels.programs import Team, items, program, width
from mmc_gpu.kernels.sweeps import nearest_in_cells

WARPS_SHARE = 8192  # points that one warp sweeps, or a few queries would keep a GPU waiting for seconds


class Shelves(NamedTuple):
    """Points in blocks of columns, cell by cell."""

    blocks: Array
    members: Array  # the id in each column, or -1
    starts: Array  # each cell's first block

    @classmethod
    def of(cls, backend: Backend, points: Array, cells: Array = None, count: int = 1) -> Shelves:
        """Without `cells`, they are `count` even stretches."""
        xp, (n, d) = backend.xp, points.shape
        if cells is None:
            size = -(-n // WIDTH)
            starts = xp.asarray([size * cell // count for cell in range(count + 1)], xp.int32)
            members = xp.arange(size * WIDTH, dtype=xp.int32)
        else:
            groups, starts = Groups(backend, cells, count), xp.zeros(count + 1, xp.int32)
            starts[1:] = xp.cumsum(-(-groups.sizes // WIDTH))
            members, shifts = (
                xp.full(int(starts[count]) * WIDTH, n, xp.int32),
                starts * WIDTH - groups.offsets,
            )
            members[xp.arange(n) + shifts[cells[groups.order]]] = groups.order
        shelves = cls(xp.empty((len(members) // WIDTH, d, WIDTH), points.dtype), members, starts)
        backend.run(_shelve, points, shelves)
        return shelves

    def search(self, backend: Backend, queries: Array, probes: Array, k: int) -> Array:
        """The keys of the nearest points in the cells that each query probes."""
        xp = backend.xp
        queries, keys = (
            xp.ascontiguousarray(queries, self.blocks.dtype),
            xp.empty((len(queries), k), xp.int64),
        )
        backend.launch(
            nearest_in_cells, len(queries), queries, queries.shape[1], *self, probes, probes.shape[1], k, keys
        )
        return keys


@program
def _shelve(team: Team, points: Array, shelves: Shelves) -> None:
    for slot in items(team, len(shelves.members)):
        member, block = shelves.members[slot], shelves.blocks[slot // WIDTH]
        for axis in range(width(points)):
            block[axis, slot % WIDTH] = points[min(member, len(points) - 1), axis]
        shelves.members[slot] = member if member < len(points) else -1


def unpack(keys: Array) -> tuple[Array, Array]:
    """The ids, which are -1 where there is no key, and the squared distances."""
    halves = keys.view("int32")
    return halves[:, 0::2].copy(), halves[:, 1::2].copy().view("float32")


def check_request(count: int, k: int) -> None:
    if not 1 <= k <= count:
        raise ValueError(f"Cannot find {k} neighbours among {count} points.")


class SweepIndex:
    library = "mmc_gpu sweep"

    def __init__(self, backend: Backend, points: Array) -> None:
        dtype = "float32" if points.dtype == "float32" else "float64"
        self._backend, self._points = backend, backend.xp.ascontiguousarray(points, dtype)

    def query(self, queries: Array, k: int) -> tuple[Array, Array]:
        check_request(len(self._points), k)
        backend, xp, shelves = self._backend, self._backend.xp, self._shelves
        if (count := len(shelves.starts) - 1) == 1:
            return unpack(shelves.search(backend, queries, xp.zeros((len(queries), 1), xp.int32), k))
        keys = xp.empty((len(queries), k), xp.int64)
        for rows in batches(backend, len(queries), count * (8 * queries.shape[1] + 24 * k)):
            copies = xp.repeat(queries[rows], count, axis=0)
            found = shelves.search(
                backend, copies, (xp.arange(len(copies), dtype=xp.int32) % count)[:, None], k
            )
            keys[rows] = xp.sort(found.reshape(-1, count * k), axis=1)[:, :k]
        return unpack(keys)

    @functools.cached_property
    def _shelves(self) -> Shelves:
        count = -(-len(self._points) // WARPS_SHARE) if self._backend.is_gpu else 1
        return Shelves.of(self._backend, self._points, count=count)
