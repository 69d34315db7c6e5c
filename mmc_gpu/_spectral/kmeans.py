"""k-means from starting centres of our own, so that one seed gives one result on any library."""

from __future__ import annotations

import math

from mmc_gpu._arrays.draws import uniform
from mmc_gpu._arrays.groups import Groups
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import build_index

RESTARTS = 24  # on embeddings about one start in eight finds the best optimum
MOST_WORK = 10**9  # multiplications in one iteration of all restarts together; large jobs restart less
SAMPLE_PER_CLUSTER = 500  # restarts compete on a sample, which places centres as well as all rows do


def kmeans(backend: Backend, rows: Array, count: int, seed: int, restarts: int = RESTARTS) -> Array:
    """Exactly `count` non-empty clusters of at least as many rows."""
    xp = backend.xp
    if count == 1:
        return xp.zeros(len(rows), dtype=xp.int32)
    rows = xp.ascontiguousarray(rows / xp.abs(rows).max())
    sample = rows[uniform(backend, len(rows), seed) * len(rows) < SAMPLE_PER_CLUSTER * count]
    restarts = max(1, min(restarts, 2 * count, MOST_WORK // (sample.size * count)))
    runs = [
        _run(backend, sample, _spread_centres(backend, sample, count, seed, run)) for run in range(restarts)
    ]
    _, labels, centres = min(runs, key=lambda run: run[0])
    return labels if len(sample) == len(rows) else _run(backend, rows, centres)[1]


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


def _spread_centres(backend: Backend, rows: Array, count: int, *seed: int) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii): of a few rows drawn by squared distance, keep the best."""
    xp, n = backend.xp, len(rows)
    trials = 2 + int(math.log(count))
    norms = (rows * rows).sum(axis=1)
    gaps = xp.full(n, 4.0 * rows.shape[1])  # farther than any two rows
    centres = xp.empty((count, rows.shape[1]))
    for centre in range(count):
        # A race of exponential clocks draws by weight with no running sum, whose rounding can vary.
        clocks = -xp.log(uniform(backend, trials * n, *seed, centre)).reshape(trials, n)
        drawn = (gaps / clocks).argmax(axis=1)
        options = xp.minimum(gaps, xp.maximum(norms + norms[drawn][:, None] - 2 * rows[drawn] @ rows.T, 0))
        best = options.sum(axis=1).argmin()
        centres[centre], gaps = rows[drawn[best]], options[best]
    return centres


def _run(backend: Backend, rows: Array, centres: Array) -> tuple[float, Array, Array]:
    """The inertia, labels and centres that k-means reaches from a start."""
    xp, count = backend.xp, len(centres)
    labels = backend.kmeans(rows, centres)
    while True:
        sizes = xp.bincount(labels, minlength=count)
        centres = means(backend, rows, labels, count)
        errors = ((rows - centres[labels]) ** 2).sum(axis=1)
        if int(sizes.min()) > 0:
            return float(errors.sum()), labels, centres
        # An empty cluster takes the worst-fitted row that another can spare.
        labels[xp.where(sizes[labels] > 1, errors, -1.0).argmax()] = int(sizes.argmin())
