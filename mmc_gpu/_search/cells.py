"""An inverted file that is searched by matrix products: each cell against all the queries that probe it."""

from __future__ import annotations

import math
from itertools import pairwise

from mmc_gpu._arrays.batches import batches
from mmc_gpu._arrays.groups import Groups
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Team, items, program, routine, width

TRAINING_ROUNDS = 4  # of k-means; more hardly raise the recall
ASKERS = 400  # to a cell in one stretch of queries, so that a product outweighs the cost of calling it


class CellFile:
    """All rows are float32."""

    name = "inverted file"

    def __init__(self, backend: Backend, points: Array, sample: Array, cells: int) -> None:
        xp = backend.xp
        self._backend, self._points = backend, points
        self._centres = sample[:: len(sample) // cells][:cells].copy()
        for _ in range(TRAINING_ROUNDS):
            groups = Groups(backend, self._nearest_cells(sample, 1)[:, 0], cells)
            self._centres = xp.where(groups.sizes[:, None] > 0, groups.mean(sample), self._centres).astype(
                xp.float32
            )
        groups = Groups(backend, self._nearest_cells(points, 1)[:, 0], cells)
        self._members = [groups.order[start:stop] for start, stop in pairwise(groups.offsets.tolist())]

    def search(self, queries: Array, k: int, probes: int) -> Array:
        """The ids of each query's `k` nearest points in its `probes` nearest cells, in any order, or -1."""
        ids, squared = _empty_heaps(self._backend, len(queries), k)
        self._backend.share_rows(
            lambda rows: self._visit(queries[rows], probes, ids[rows], squared[rows]),
            len(queries),
            ASKERS * len(self._centres) // probes,
        )
        return ids

    def _visit(self, queries: Array, probes: int, ids: Array, squared: Array) -> None:
        backend, xp = self._backend, self._backend.xp
        visits = Groups(backend, self._nearest_cells(queries, probes).ravel(), len(self._centres))
        askers, spans = visits.order // probes, pairwise(visits.offsets.tolist())
        del visits
        for centre, members, (start, stop) in zip(self._centres, self._members, spans, strict=True):
            for batch in batches(
                backend, stop - start if len(members) else 0, 4 * (len(members) + len(centre))
            ):
                rows = askers[start:stop][batch]
                # About the cell's own centre, the expanded square loses few digits.
                asking, held = queries.take(rows, axis=0), self._points.take(members, axis=0) - centre
                asking -= centre
                norms = xp.einsum("ij,ij->i", asking, asking), xp.einsum("ij,ij->i", held, held)
                backend.run(_keep_nearest, asking @ held.T, *norms, rows, members, ids, squared)

    def _nearest_cells(self, queries: Array, count: int) -> Array:
        backend, xp, centres = self._backend, self._backend.xp, self._centres
        ids, squared = _empty_heaps(backend, len(queries), count)
        rows, cells = (xp.arange(len(each), dtype=xp.int32) for each in (queries, centres))
        own, norms = xp.zeros(len(queries), xp.float32), xp.einsum("ij,ij->i", centres, centres)
        for batch in batches(backend, len(queries), 32 * len(centres)):
            backend.run(
                _keep_nearest, queries[batch] @ centres.T, own[batch], norms, rows[batch], cells, ids, squared
            )
        return ids


def _empty_heaps(backend: Backend, count: int, k: int) -> tuple[Array, Array]:
    return backend.xp.full((count, k), -1, "int32"), backend.xp.full((count, k), math.inf, "float32")


@program
def _keep_nearest(
    team: Team,
    products: Array,
    own: Array,
    norms: Array,
    rows: Array,
    columns: Array,
    ids: Array,
    squared: Array,
) -> None:
    """Each query has a heap, with the furthest of its nearest on top."""
    for row in items(team, len(products)):
        heap, limit = rows[row], squared[rows[row], 0] - own[row]
        for column in range(width(products)):
            score = norms[column] - 2 * products[row, column]
            if score < limit:
                _replace_top(ids[heap], squared[heap], columns[column], score + own[row])
                limit = squared[heap, 0] - own[row]


@routine
def _replace_top(ids: Array, squared: Array, point: int, distance: float) -> None:
    hole = 0
    while 2 * hole + 1 < len(ids):
        child = 2 * hole + 1
        child += squared[min(child + 1, len(ids) - 1)] > squared[child]
        if squared[child] <= distance:
            break
        ids[hole], squared[hole], hole = ids[child], squared[child], child
    ids[hole], squared[hole] = point, distance
