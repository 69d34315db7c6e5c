"""k-means from starting centres of our own, so that one seed gives one result on any library."""

from __future__ import annotations

from mmc_gpu._arrays.draws import uniform
from mmc_gpu._arrays.groups import Groups, tally
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import build_index
from mmc_gpu._spectral.seeding import spread_centres

RESTARTS = 64  # on embeddings about one start in eight finds the best optimum
MOST_WORK = 10**9  # multiplications in one iteration of all restarts together; large jobs restart less
SAMPLE_PER_CLUSTER = 500  # restarts compete on a sample, which places centres as well as all rows do


def kmeans(backend: Backend, rows: Array, count: int, seed: int, restarts: int = RESTARTS) -> Array:
    """Exactly `count` non-empty clusters of at least as many rows."""
    xp = backend.xp
    if count == 1:
        return xp.zeros(len(rows), dtype=xp.int32)
    rows = xp.ascontiguousarray(rows / xp.abs(rows).max())
    sample = _sample(backend, rows, SAMPLE_PER_CLUSTER * count, seed)
    restarts = max(1, min(restarts, 8 * count, MOST_WORK // (sample.size * count)))
    labels = _run(backend, sample, spread_centres(backend, sample, count, seed, restarts))
    return labels if sample is rows else _run(backend, rows, means(backend, sample, labels, count)[None])


def _sample(backend: Backend, rows: Array, most: int, seed: int) -> Array:
    """One row at random from each of `most` equal stretches."""
    if (n := len(rows)) <= most:
        return rows
    bounds = backend.xp.arange(most + 1) * n // most
    return rows[bounds[:-1] + (uniform(backend, most, seed, n) * (bounds[1:] - bounds[:-1])).astype("int64")]


def means(backend: Backend, rows: Array, labels: Array, count: int) -> Array:
    """The mean row under each label, or zeros where there is none."""
    groups = Groups(backend, labels, count)
    return groups.sum(rows) / backend.xp.maximum(groups.sizes, 1)[:, None]


def nearest(backend: Backend, rows: Array, queries: Array, method: str) -> tuple[Array, Array]:
    """Each query's nearest row and its squared distance. The main search's library stays on record."""
    recorded = dict(backend.libraries)
    ids, squared = build_index(backend, rows, method).query(queries, 1)
    backend.libraries.update(recorded)
    return ids[:, 0], squared[:, 0]


def _run(backend: Backend, rows: Array, starts: Array) -> Array:
    """An empty cluster takes the worst-fitted row that another can spare."""
    labels, count = backend.kmeans(rows, starts), starts.shape[1]
    while int((sizes := tally(backend, labels, count)).min()) == 0:
        errors = ((rows - means(backend, rows, labels, count)[labels]) ** 2).sum(axis=1)
        labels[backend.xp.where(sizes[labels] > 1, errors, -1.0).argmax()] = int(sizes.argmin())
    return labels
