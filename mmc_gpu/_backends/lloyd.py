"""Lloyd's k-means iterations, for several starts at once."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.phases import step_for
from mmc_gpu._arrays.vectors import TINY
from mmc_gpu._backends.base import Array, Backend
from mmc_gpu.kernels.programs import Team, atomic_add, atomic_max, items, mark, program, routine, width

# The stopping rule of scikit-learn.
MAX_ITERATIONS = 300
RELATIVE_SHIFT = 1e-4
SETTLED, LAST_ROUND, MOVING = range(3)
HALF_NORM, SHIFT, GAIN = range(3)


class Pace(NamedTuple):
    """What suits a processor. No result depends on it."""

    stint: int  # iterations between looks at whether all runs have settled
    entries: int  # of one centres-by-rows product


class _Runs(NamedTuple):
    variance: Array  # of the rows, along an average axis
    centres: Array  # (r * k, d)
    notes: Array  # on each: half its squared length, its squared shift, and the squares that it explains
    sums: Array  # of its rows, in whole steps so that they repeat bit for bit, and then their number
    states: Array  # of each run, and then the highest of those
    gains: Array  # of each run


def lloyd(backend: Backend, rows: Array, starts: Array, pace: Pace) -> Array:
    """The int32 labels of least inertia that k-means reaches from `starts` (r, k, d)."""
    xp, mean, (count, k, d), n = backend.xp, rows.mean(axis=0), starts.shape, len(rows)
    # The expanded distance cancels far from the origin.
    rows, starts = (xp.ascontiguousarray(each) - mean for each in (rows, starts))
    variance = xp.square(rows).mean()[None]
    labels, gains = xp.empty((count, n), xp.int32), xp.empty(count)

    def settle(some: slice) -> None:
        centres, states = starts[some].reshape(-1, d), xp.full(some.stop - some.start + 1, MOVING, xp.int32)
        tables = xp.empty((len(centres), 3)), xp.zeros((len(centres), d + 1), xp.int64)
        runs = _Runs(variance, centres, *tables, states, gains[some])
        block = pace.entries // len(centres) + 1
        for turn in range(MAX_ITERATIONS):
            for start in range(0, n, block):
                products = centres @ rows[start : start + block].T
                backend.run(_iterate, runs, rows, start, products, turn == 0, labels[some])
            if (turn + 1) % pace.stint == 0 and int(states[-1]) == SETTLED:
                break

    backend.share_rows(settle, count, pace.entries // (k * n) + 1)
    return labels[gains.argmax()[None]][0] if count > 1 else labels[0]


@program
def _iterate(
    team: Team, runs: _Runs, rows: Array, start: int, products: Array, is_first: bool, labels: Array
) -> None:
    """Assign a block of the rows, and after the last block move the centres."""
    k = len(products) // len(labels)
    for centre in items(team, len(products) if is_first and start == 0 else 0):
        _measure(runs, centre)
    for item in items(team, len(labels) * width(products)):
        run, column, best, lowest = item // width(products), item % width(products), 0, math.inf
        if runs.states[run] == SETTLED:
            continue
        for centre in range(k):
            score = runs.notes[run * k + centre, HALF_NORM] - products[run * k + centre, column]
            if score < lowest:
                best, lowest = centre, score
        last, labels[run, start + column] = -1 if is_first else labels[run, start + column], best
        if last != best:
            _add(runs, run * k + best, rows[start + column], 1, len(rows))
            if last >= 0:
                _add(runs, run * k + last, rows[start + column], -1, len(rows))
    if start + width(products) == len(rows):
        _move(team, runs, len(rows))


@routine
def _measure(runs: _Runs, centre: int) -> None:
    squares = 0.0
    for axis in range(width(runs.centres)):
        squares += runs.centres[centre, axis] ** 2
    runs.notes[centre, HALF_NORM] = squares / 2


@routine
def _step(runs: _Runs, n: int) -> float:
    """No sum along an axis exceeds n deviations."""
    return step_for(n * math.sqrt(width(runs.centres) * runs.variance[0] + TINY))


@routine
def _add(runs: _Runs, centre: int, row: Array, sign: int, n: int) -> None:
    scale = 1 / _step(runs, n)
    for axis in range(len(row) + 1):
        atomic_add(runs.sums[centre], axis, sign * (int(row[axis] * scale) if axis < len(row) else 1))


@routine
def _move(team: Team, runs: _Runs, n: int) -> None:
    """A centre with no row stays."""
    count, d = len(runs.gains), width(runs.centres)
    k = len(runs.centres) // count
    for centre in items(team, len(runs.centres)):
        size, shift = runs.sums[centre, d], 0.0
        mark(runs.states, count, SETTLED)
        for axis in range(d if size > 0 and runs.states[centre // k] != SETTLED else 0):
            mean = runs.sums[centre, axis] * _step(runs, n) / size
            shift, runs.centres[centre, axis] = shift + (mean - runs.centres[centre, axis]) ** 2, mean
        _measure(runs, centre)
        runs.notes[centre, SHIFT], runs.notes[centre, GAIN] = shift, size * runs.notes[centre, HALF_NORM]
    for run in items(team, count):
        shifts, gain = 0.0, 0.0
        for own in range(run * k, run * k + k):
            shifts, gain = shifts + runs.notes[own, SHIFT], gain + runs.notes[own, GAIN]
        if runs.states[run] != MOVING or not shifts > RELATIVE_SHIFT * runs.variance[0]:
            runs.states[run] = max(runs.states[run] - 1, SETTLED)
        runs.gains[run] = gain
        atomic_max(runs.states, count, runs.states[run])
