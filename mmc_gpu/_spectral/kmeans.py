"""k-means from starting centres of our own, so that one seed gives one result on any library."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.draws import draw, uniform
from mmc_gpu._arrays.groups import Groups, tally
from mmc_gpu._arrays.phases import LOW, RUN, key_of
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import build_index
from mmc_gpu._spectral import weighted
from mmc_gpu.kernels.programs import (
    Team,
    atomic_add,
    atomic_max,
    from_bits,
    items,
    peek,
    program,
    routine,
    width,
)

RESTARTS = 64  # on embeddings about one start in eight finds the best optimum
MOST_WORK = 10**9  # multiplications in one iteration of all restarts together; large jobs restart less
SAMPLE_PER_CLUSTER = 500  # restarts compete on a sample, which places centres as well as all rows do
MOST_TRIALS = 32  # for one centre; it keeps their draws apart
DRAWN, LEFT = range(2)


def kmeans(backend: Backend, rows: Array, count: int, seed: int, restarts: int = RESTARTS) -> Array:
    """Exactly `count` non-empty clusters of at least as many rows."""
    xp = backend.xp
    if count == 1:
        return xp.zeros(len(rows), dtype=xp.int32)
    rows = xp.ascontiguousarray(rows / xp.abs(rows).max())
    sample = rows[uniform(backend, len(rows), seed) * len(rows) < SAMPLE_PER_CLUSTER * count]
    restarts = max(1, min(restarts, 8 * count, MOST_WORK // (sample.size * count)))
    starts = _spread_centres(backend, sample, count, seed, restarts)
    return _run(
        backend,
        rows,
        _best_centres(backend, sample, starts) if restarts > 1 or len(sample) < len(rows) else starts[0],
    )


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


def _spread_centres(backend: Backend, rows: Array, count: int, seed: int, restarts: int) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii): of a few rows drawn by squared distance, keep the best."""
    xp, (n, d), trials = backend.xp, rows.shape, 2 + int(math.log(count))
    gaps = xp.full((restarts, n), 4.0 * d)  # farther than any two rows
    races, drawn = xp.empty((restarts, 2, trials), xp.int64), xp.empty((restarts * trials, d))
    seeding = _Seeding(rows, (rows * rows).sum(axis=1), gaps, races, drawn, xp.empty((restarts, count, d)))
    for centre in range(count + 1):
        backend.run(
            _add_centre,
            seeding,
            drawn @ rows.T if centre else gaps,
            centre,
            seed + centre * RESTARTS * MOST_TRIALS,
        )
    return seeding.centres


class _Seeding(NamedTuple):
    rows: Array
    norms: Array
    gaps: Array  # in each restart, each row's squared distance from the nearest centre
    races: (
        Array  # for each restart and trial, the key of the row drawn, and the sum of the gaps it would leave
    )
    drawn: Array
    centres: Array


@program
def _add_centre(team: Team, seeding: _Seeding, products: Array, centre: int, seed: int) -> None:
    """Keep the best of the rows that were drawn, given their `products` with all rows, and draw again."""
    restarts, n, d = len(seeding.gaps), len(seeding.rows), width(seeding.rows)
    trials, runs = len(seeding.drawn) // restarts, (n + RUN - 1) // RUN
    for item in items(team, restarts * trials * runs if centre else 0):
        restart, trial, start, left = item // runs // trials, item // runs % trials, item % runs * RUN, 0.0
        for row in range(start, min(start + RUN, n)):
            left += _gap_with(seeding, products, restart, trial, row)
        atomic_add(seeding.races[restart, LEFT], trial, int(left / (4 * d * n) * 2.0**62))
    for item in items(team, restarts * runs if centre else 0):
        restart, start, best = item // runs, item % runs * RUN, 0
        for trial in range(trials):
            best = trial if seeding.races[restart, LEFT, trial] < seeding.races[restart, LEFT, best] else best
        for row in range(start, min(start + RUN, n)):
            seeding.gaps[restart, row] = _gap_with(seeding, products, restart, best, row)
        for axis in range(d if start == 0 else 0):
            seeding.centres[restart, centre - 1, axis] = seeding.drawn[restart * trials + best, axis]
    for item in items(team, restarts * trials):
        (
            seeding.races[item // trials, DRAWN, item % trials],
            seeding.races[item // trials, LEFT, item % trials],
        ) = 0, 0
    for item in items(team, restarts * trials * runs):
        race, start = item // runs, item % runs * RUN
        _race(
            seeding.gaps[race // trials],
            start,
            min(start + RUN, n),
            seed + race,
            seeding.races[race // trials, DRAWN],
            race % trials,
        )
    for item in items(team, len(seeding.drawn) * d):
        race = item // d
        seeding.drawn[race, item % d] = seeding.rows[
            seeding.races[race // trials, DRAWN, race % trials] & LOW, item % d
        ]


@routine
def _gap_with(seeding: _Seeding, products: Array, restart: int, trial: int, row: int) -> float:
    drawn, race = (
        seeding.races[restart, DRAWN, trial] & LOW,
        restart * len(seeding.races[restart, DRAWN]) + trial,
    )
    return min(
        seeding.gaps[restart, row],
        max(seeding.norms[row] + seeding.norms[drawn] - 2 * products[race, row], 0.0),
    )


@routine
def _race(weights: Array, start: int, stop: int, seed: int, keys: Array, at: int) -> None:
    """A race of exponential clocks draws by weight with no running sum, whose rounding can vary."""
    for row in range(start, stop):
        chance = draw(seed, row)
        if weights[row] >= (1 - chance) * from_bits(
            peek(keys, at) & ~LOW
        ):  # or no logarithm could make it win
            atomic_max(keys, at, key_of(weights[row] / -math.log(chance), row))


def _best_centres(backend: Backend, rows: Array, starts: Array) -> Array:
    """Those of least inertia that k-means reaches from any start."""
    xp, (restarts, count, d), n = backend.xp, starts.shape, len(rows)
    labels = (backend.kmeans(rows, starts) + count * xp.arange(restarts)[:, None]).ravel()
    members = weighted.from_entries(
        backend, labels, xp.arange(len(labels)) % n, xp.ones(len(labels)), (restarts * count, n)
    )
    sums, sizes = weighted.multiply(backend, members, rows), weighted.degrees(backend, members)[:, None]
    centres = xp.where(sizes > 0, sums / xp.maximum(sizes, 1), starts.reshape(-1, d)).reshape(starts.shape)
    return centres[(centres * sums.reshape(starts.shape)).sum(axis=(1, 2)).argmax()]


def _run(backend: Backend, rows: Array, centres: Array) -> Array:
    xp, count = backend.xp, len(centres)
    labels = backend.kmeans(rows, centres[None])[0]
    while int((sizes := tally(backend, labels, count)).min()) == 0:
        # An empty cluster takes the worst-fitted row that another can spare.
        errors = ((rows - means(backend, rows, labels, count)[labels]) ** 2).sum(axis=1)
        labels[xp.where(sizes[labels] > 1, errors, -1.0).argmax()] = int(sizes.argmin())
    return labels
