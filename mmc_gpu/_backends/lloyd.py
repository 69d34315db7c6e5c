"""Lloyd's k-means iterations, for several starts at once or for a GPU without cuML."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._backends.base import Array, Backend
from mmc_gpu.kernels.programs import Team, atomic_add, items, mark, program, routine, width

# The stopping rule of scikit-learn, which serves the CPU back end.
MAX_ITERATIONS = 300
RELATIVE_SHIFT = 1e-4
BLOCK_ENTRIES = 2**26  # of one centres-by-rows product


class _Runs(NamedTuple):
    step: float  # of the sums, which are integers so that they repeat bit for bit
    centres: Array  # (r * k, d)
    half_norms: Array
    sums: Array  # of each centre's rows, and then their number
    shifts: Array
    is_moving: Array  # for each run, and then whether any is


def tolerance_for(rows: Array) -> float:
    """The summed squared shift of the centres at which they have settled."""
    return RELATIVE_SHIFT * float(rows.var(axis=0).mean())


def lloyd(backend: Backend, rows: Array, starts: Array) -> Array:
    """The int32 labels (r, n) that k-means reaches from `starts` (r, k, d). A centre with no row stays."""
    xp, mean, (count, k, d) = backend.xp, rows.mean(axis=0), starts.shape
    # The expanded distance cancels far from the origin.
    rows, centres = (xp.ascontiguousarray(each - mean) for each in (rows, starts.reshape(-1, d)))
    step = 2.0 ** (math.frexp(float(xp.abs(rows).max()) * len(rows))[1] - 61)
    notes = xp.zeros((count * k, d + 1), xp.int64), xp.empty(count * k), xp.ones(count + 1, xp.int32)
    runs = _Runs(step, centres, xp.square(centres).sum(axis=1) / 2, *notes)
    labels, block = xp.full((count, len(rows)), -1, xp.int32), max(1, BLOCK_ENTRIES // len(centres))
    tolerance = tolerance_for(rows)
    for _ in range(MAX_ITERATIONS):
        for start in range(0, len(rows), block):
            backend.run(_assign, runs, rows, start, centres @ rows[start : start + block].T, labels)
        if not runs.is_moving[count]:
            break
        backend.run(_move, runs, tolerance)
    return labels


@program
def _assign(team: Team, runs: _Runs, rows: Array, start: int, products: Array, labels: Array) -> None:
    k = len(products) // len(labels)
    for item in items(team, len(labels) * width(products)):
        run, column, best, lowest = item // width(products), item % width(products), 0, math.inf
        for centre in range(k):
            score = runs.half_norms[run * k + centre] - products[run * k + centre, column]
            if score < lowest:
                best, lowest = centre, score
        last, labels[run, start + column] = labels[run, start + column], best
        if last != best:
            _add(runs, run * k + best, rows[start + column], 1)
            if last >= 0:
                _add(runs, run * k + last, rows[start + column], -1)


@routine
def _add(runs: _Runs, centre: int, row: Array, sign: int) -> None:
    for axis in range(len(row) + 1):
        atomic_add(runs.sums[centre], axis, sign * (int(row[axis] / runs.step) if axis < len(row) else 1))


@program
def _move(team: Team, runs: _Runs, tolerance: float) -> None:
    count, d = len(runs.is_moving) - 1, width(runs.centres)
    k = len(runs.centres) // count
    for centre in items(team, len(runs.centres)):
        runs.shifts[centre] = 0.0
        mark(runs.is_moving, count, 0)
        if runs.is_moving[centre // k] > 0 and runs.sums[centre, d] > 0:
            runs.half_norms[centre] = 0.0
            for axis in range(d):
                mean = runs.sums[centre, axis] * runs.step / runs.sums[centre, d]
                runs.shifts[centre] += (mean - runs.centres[centre, axis]) ** 2
                runs.centres[centre, axis] = mean
                runs.half_norms[centre] += mean**2 / 2
    for run in items(team, count):
        shift = 0.0
        for centre in range(run * k, run * k + k):
            shift += runs.shifts[centre]
        runs.is_moving[run] = shift > tolerance
        if shift > tolerance:
            mark(runs.is_moving, count, 1)
