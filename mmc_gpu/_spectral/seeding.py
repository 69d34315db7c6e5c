"""Starts for k-means, by greedy k-means++ (Arthur and Vassilvitskii), with all restarts in one launch."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.draws import draw
from mmc_gpu._arrays.phases import RUN
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Team, atomic_add, inlined, items, program, routine, width

MOST_TABLED = 3000  # rows whose products may all be worked out beforehand,
SPEEDUP = 8  # which is this much quicker than one at a time
STEPS = 2.0**40  # in the largest squared distance; whole numbers add up the same in any order


class _Seeding(NamedTuple):
    rows: Array
    norms: Array
    products: Array  # of all pairs of rows, or none
    gaps: Array  # in each restart, each row's squared distance from the nearest centre
    drawn: Array  # (restarts, trials) rows
    left: Array  # (restarts, trials, runs) the sum of the gaps that each would leave in a run of rows,
    totals: Array  # (centres, restarts, trials) and in all
    centres: Array  # (restarts, centres) rows


def spread_centres(backend: Backend, rows: Array, count: int, seed: int, restarts: int) -> Array:
    """(restarts, count, d) of the rows, whose coordinates are within ±1."""
    xp, n, trials = backend.xp, len(rows), 2 + int(math.log(count))
    is_tabled = n <= min(MOST_TABLED, SPEEDUP * restarts * trials * count)
    products = rows @ rows.T.copy() if is_tabled else rows[:0]  # NumPy is slow to mirror a symmetric product
    notes = (restarts, n), (restarts, trials), (restarts, trials, -(-n // RUN)), (count, restarts, trials)
    counts = (xp.zeros(shape, xp.int64) for shape in (*notes, (restarts, count)))
    backend.run(_seed, seeding := _Seeding(rows, xp.empty(n), products, *counts), seed)
    return rows[seeding.centres]


@program
def _seed(team: Team, seeding: _Seeding, seed: int) -> None:
    """Of a few rows drawn by squared distance, keep the one that leaves the least."""
    n, restarts, trials = len(seeding.rows), len(seeding.drawn), width(seeding.drawn)
    runs = (n + RUN - 1) // RUN
    for row in items(team, n):
        seeding.norms[row] = _product(seeding.rows, row, row)
        for restart in range(restarts):
            seeding.gaps[restart, row] = int(STEPS)
    for centre in range(len(seeding.totals)):
        for race in items(team, restarts * trials):
            chance = draw(seed + centre, race)
            drawn = _draw_row(seeding, centre - 1, race // trials, chance) if centre else int(chance * n)
            seeding.drawn[race // trials, race % trials] = drawn
        for item in items(team, restarts * trials * runs):
            restart, trial, run = item // runs // trials, item // runs % trials, item % runs
            left = _try(seeding, restart, seeding.drawn[restart, trial], run, False)
            seeding.left[restart, trial, run] = left
            atomic_add(seeding.totals[centre, restart], trial, left)
        for item in items(team, restarts * runs):
            chosen = seeding.drawn[item // runs, _least(seeding.totals[centre, item // runs])]
            _try(seeding, item // runs, chosen, item % runs, True)
            if item % runs == 0:
                seeding.centres[item // runs, centre] = chosen


@routine
def _try(seeding: _Seeding, restart: int, drawn: int, run: int, is_kept: bool) -> int:
    """The sum of the gaps in a run of rows, with one more centre."""
    gaps, scale, left = seeding.gaps[restart], STEPS / (4 * width(seeding.rows)), 0
    for row in range(run * RUN, min(run * RUN + RUN, len(gaps))):
        product = (
            seeding.products[drawn, row] if len(seeding.products) else _product(seeding.rows, drawn, row)
        )
        gap = min(gaps[row], int(max(seeding.norms[row] + seeding.norms[drawn] - 2 * product, 0.0) * scale))
        left += gap
        if is_kept:
            gaps[row] = gap
    return left


@inlined
def _product(rows: Array, first: int, second: int) -> float:
    total = 0.0
    for axis in range(width(rows)):
        total += rows[first, axis] * rows[second, axis]
    return total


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
