"""An inverted file: points shelved under k-means centres, of which a query probes the nearest."""

from __future__ import annotations

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.sweep import Shelves, SweepIndex, unpack

TRAINING_ROUNDS = 4  # of k-means; more hardly raise the recall


class CellFile:
    """All rows are float32."""

    name = "inverted file"

    def __init__(self, backend: Backend, points: Array, sample: Array, cells: int) -> None:
        xp, centres = backend.xp, sample[:: len(sample) // cells][:cells].copy()
        for _ in range(TRAINING_ROUNDS):
            groups = Groups(backend, SweepIndex(backend, centres).query(sample, 1)[0][:, 0], cells)
            centres = xp.where(groups.sizes[:, None] > 0, groups.mean(sample), centres).astype(xp.float32)
        self._backend, self._centres = backend, SweepIndex(backend, centres)
        self._shelves = Shelves.of(backend, points, self._centres.query(points, 1)[0][:, 0], cells)

    def renumber(self, numbers: Array) -> None:
        """Give each point its new id. One of -1 is never found again."""
        members = self._shelves.members
        members[:] = self._backend.xp.where(members < 0, -1, numbers[members])

    def search(self, queries: Array, k: int, probes: int) -> tuple[Array, Array]:
        """Each query's `k` nearest points in its `probes` nearest cells, and then -1."""
        xp, cells = self._backend.xp, self._centres.query(queries, probes)[0]
        order, keys = xp.argsort(cells[:, 0], kind="stable"), xp.empty((len(queries), k), xp.int64)
        keys[order] = self._shelves.search(self._backend, queries.take(order, axis=0), cells[order], k)
        return unpack(keys)
