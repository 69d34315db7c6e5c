"""Starts for k-means, by greedy k-means++ (Arthur and Vassilvitskii), with all restarts in one launch."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.draws import draw
from mmc_gpu._arrays.phases import RUN
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Team, atomic_add, inlined, items, program, routine, threads, width

STRETCH = 128  # rows whose products the CPU takes together, as vectors
STEPS = 2.0**62  # in the largest sum of squared distances; whole numbers add up the same in any order


class _Seeding(NamedTuple):
    columns: Array  # (d, n) so that neighbouring rows are read side by side
    norms: Array
    products: Array  # (restarts, trials, n) of each drawn row with all
    gaps: Array  # in each restart, each row's squared distance from the nearest centre
    drawn: Array  # (restarts, trials) rows
    left: Array  # (restarts, trials, runs) the sum of the gaps that each would leave in a run of rows,
    totals: Array  # (centres, restarts, trials) and in all
    centres: Array  # (restarts, centres) rows


def spread_centres(backend: Backend, rows: Array, count: int, seed: int, restarts: int) -> Array:
    """(restarts, count, d) of the rows, whose coordinates are within ±1."""
    xp, n, trials = backend.xp, len(rows), 2 + int(math.log(count))
    notes = (restarts, n), (restarts, trials), (restarts, trials, -(-n // RUN)), (count, restarts, trials)
    counts = (xp.zeros(shape, xp.int64) for shape in (*notes, (restarts, count)))
    seeding = _Seeding(xp.ascontiguousarray(rows.T), xp.zeros(n), xp.empty((restarts, trials, n)), *counts)
    backend.run(_seed, seeding, seed)
    return rows[seeding.centres]


@program
def _seed(team: Team, seeding: _Seeding, seed: int) -> None:
    """Of a few rows drawn by squared distance, keep the one that leaves the least."""
    n, restarts, trials = len(seeding.norms), len(seeding.drawn), width(seeding.drawn)
    runs, length = (n + RUN - 1) // RUN, STRETCH if threads() == 1 else 1
    stretches = (n + length - 1) // length
    for row in items(team, n):
        for axis in range(len(seeding.columns)):
            seeding.norms[row] += seeding.columns[axis, row] ** 2
        for restart in range(restarts):
            seeding.gaps[restart, row] = int(STEPS / n)
    for centre in range(len(seeding.totals)):
        for race in items(team, restarts * trials):
            chance = draw(seed + centre, race)
            drawn = _draw_row(seeding, centre - 1, race // trials, chance) if centre else int(chance * n)
            seeding.drawn[race // trials, race % trials] = drawn
        for item in items(team, restarts * stretches):
            start = item % stretches * length
            _multiply(seeding, item // stretches, start, min(start + length, n))
        for item in items(team, restarts * trials * runs):
            restart, trial, run = item // runs // trials, item // runs % trials, item % runs
            left = _try(seeding, restart, trial, run, False)
            seeding.left[restart, trial, run] = left
            atomic_add(seeding.totals[centre, restart], trial, left)
        for item in items(team, restarts * runs):
            restart, best = item // runs, _least(seeding.totals[centre, item // runs])
            _try(seeding, restart, best, item % runs, True)
            if item % runs == 0:
                seeding.centres[restart, centre] = seeding.drawn[restart, best]


@inlined
def _multiply(seeding: _Seeding, restart: int, start: int, stop: int) -> None:
    """Four axes at a time, which saves most of the writing."""
    columns, last = seeding.columns, len(seeding.columns) - 1
    for trial in range(width(seeding.drawn)):
        drawn, products = seeding.drawn[restart, trial], seeding.products[restart, trial]
        for row in range(start, stop):
            products[row] = 0.0
        for axis in range(0, last + 1, 4):
            a, b = columns[axis], columns[min(axis + 1, last)]
            c, d = columns[min(axis + 2, last)], columns[min(axis + 3, last)]
            wa, wb = a[drawn], b[drawn] * (axis < last)
            wc, wd = c[drawn] * (axis + 1 < last), d[drawn] * (axis + 2 < last)
            for at in range(start, stop):
                products[at] += wa * a[at] + wb * b[at] + (wc * c[at] + wd * d[at])


@routine
def _try(seeding: _Seeding, restart: int, trial: int, run: int, is_kept: bool) -> int:
    """The sum of the gaps in a run of rows, with one more centre."""
    gaps, products, left = seeding.gaps[restart], seeding.products[restart, trial], 0
    own = seeding.norms[seeding.drawn[restart, trial]]
    scale = STEPS / (4 * len(seeding.columns) * len(gaps))
    for row in range(run * RUN, min(run * RUN + RUN, len(gaps))):
        gap = min(gaps[row], int(max(seeding.norms[row] + own - 2 * products[row], 0.0) * scale))
        left += gap
        if is_kept:
            gaps[row] = gap
    return left


@routine
def _least(totals: Array) -> int:
    best = 0
    for trial in range(len(totals)):
        best = trial if totals[trial] < totals[best] else best
    return best


@routine
def _draw_row(seeding: _Seeding, centre: int, restart: int, chance: float) -> int:
    """In proportion to the gaps that this centre has left: first a run, and then a row of it."""
    best = _least(seeding.totals[centre, restart])
    sums, gaps = seeding.left[restart, best], seeding.gaps[restart]
    rest, run = int(chance * seeding.totals[centre, restart, best]), 0
    while run + 1 < len(sums) and rest >= sums[run]:
        rest, run = rest - sums[run], run + 1
    row = run * RUN
    while row + 1 < len(gaps) and rest >= gaps[row]:
        rest, row = rest - gaps[row], row + 1
    return row
