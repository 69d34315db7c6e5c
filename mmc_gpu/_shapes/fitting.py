"""Fit a shape to each cluster by Gauss-Newton steps that give strays ever less weight.

A cluster's points are dealt to lanes, which are then added up in order. So no thread walks a whole cluster.
"""

from __future__ import annotations

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from mmc_gpu._arrays.cholesky import add_row, factor, solve_backward, solve_forward
from mmc_gpu._backends import Array
from mmc_gpu._shapes.forms import FREE, PLANE, VALUES, Fit, coordinates, is_curve, offsets
from mmc_gpu.kernels.programs import (
    Record,
    Records,
    Team,
    again,
    another_round,
    blank,
    clear,
    floats,
    items,
    routine,
)

GUESS, DRAFT, SAMPLE = 64, 192, 2048  # points of a cluster for a start, for each step, and for the last
LANES = 16
MOST_STEPS, SETTLED = 15, 0.02  # and the change in the spread at which they stop
ROBUST = 3.0  # standard deviations at which a point's weight has fallen to a quarter
NUDGE = 1e-7  # of a value, for its derivative


class Members(NamedTuple):
    """The points of cluster c that lie on something thin are `order[offsets[c] : offsets[c + 1]]`."""

    points: Array  # (n, 3)
    noises: Array
    order: Array
    offsets: Array


class Equations(Record):
    gram: Annotated[Any, np.float64, lambda d: (VALUES, VALUES)]
    step: Annotated[Any, np.float64, lambda d: (VALUES,)]
    weights: float
    squares: float


class Trials(NamedTuple):
    fits: Records[Fit]  # one to a cluster, which is left alone if its form is FREE
    spreads: Array  # the weighted mean squared distance, and that of the step before
    lanes: Records[Equations]


@routine
def count_of(members: Members, cluster: int, most: int) -> int:
    return min(members.offsets[cluster + 1] - members.offsets[cluster], most)


@routine
def member_at(members: Members, cluster: int, slot: int, count: int) -> int:
    """One of `count` that are evenly spaced from the first to the last."""
    size = members.offsets[cluster + 1] - members.offsets[cluster]
    return members.order[members.offsets[cluster] + slot * (size - 1) // max(count - 1, 1)]


@routine
def settle(team: Team, trials: Trials, members: Members) -> None:
    """From each trial's start to its best fit."""
    fits, spreads = trials.fits, trials.spreads
    for cluster in items(team, len(fits)):
        spreads[cluster, 0], spreads[cluster, 1] = math.inf, 0.0
    steps = 0
    while another_round(team):
        steps += 1
        _step(team, trials, members, DRAFT)
        for cluster in items(team, len(fits)):
            if fits[cluster].form != FREE and steps < MOST_STEPS and _is_moving(spreads[cluster]):
                again(team)
    _step(team, trials, members, SAMPLE)


@routine
def _step(team: Team, trials: Trials, members: Members, most: int) -> None:
    fits, spreads = trials.fits, trials.spreads
    for item in items(team, len(trials.lanes)):
        cluster = item // LANES
        if fits[cluster].form != FREE and (most > DRAFT or _is_moving(spreads[cluster])):
            own, count = blank(trials.lanes[item]), count_of(members, cluster, most)
            for slot in range(item % LANES, count, LANES):
                _add_point(
                    own, fits[cluster], members, member_at(members, cluster, slot, count), spreads[cluster, 0]
                )
            clear(trials.lanes[item])
            _add_lane(trials.lanes[item], own)
    for cluster in items(team, len(fits)):
        if fits[cluster].form != FREE and (most > DRAFT or _is_moving(spreads[cluster])):
            total = blank(trials.lanes[0])
            for lane in range(LANES):
                _add_lane(total, trials.lanes[cluster * LANES + lane])
            spreads[cluster, 0], spreads[cluster, 1] = _solve(fits[cluster], total), spreads[cluster, 0]


@routine
def improve(fit: Fit, members: Members, cluster: int, spread: float, like: Equations) -> float:
    """One step on a few points, for a start. `spread` is given from the last, and returned."""
    total, count = blank(like), count_of(members, cluster, GUESS)
    for slot in range(count):
        _add_point(total, fit, members, member_at(members, cluster, slot, count), spread)
    return _solve(fit, total)


@routine
def _is_moving(spreads: Array) -> bool:
    return spreads[0] == math.inf or abs(spreads[1] - spreads[0]) > SETTLED * spreads[0]  # and it is not NaN


@routine
def _add_point(sums: Equations, fit: Fit, members: Members, point: int, spread: float) -> None:
    u, v, w = coordinates(fit, members.points[point])
    first, second = offsets(fit.form, fit.values, u, v, w)
    variance = max(spread, members.noises[point] / fit.scale**2)
    trust = math.sqrt(spread / variance) if 0 < spread < variance else 1.0  # less on a rough fitting
    root = trust / (1 + (first**2 + second**2) / (ROBUST**2 * variance))
    sums.weights, sums.squares = sums.weights + root**2, sums.squares + root**2 * (first**2 + second**2)
    if fit.form == PLANE:  # most clusters are, and its frame lies in it
        terms = floats(3)
        terms[0], terms[1], terms[2] = root, root * u, root * v
        add_row(sums.gram, terms)
        for at in range(3):
            sums.step[at] += root * first * terms[at]
        return
    values, firsts, seconds = floats(VALUES), floats(VALUES), floats(VALUES)
    for at in range(VALUES):
        values[at] = fit.values[at]
    for at in range(VALUES):
        values[at] += NUDGE
        nudged_first, nudged_second = offsets(fit.form, values, u, v, w)
        values[at] = fit.values[at]
        firsts[at], seconds[at] = (
            root * (nudged_first - first) / NUDGE,
            root * (nudged_second - second) / NUDGE,
        )
        sums.step[at] -= root * (firsts[at] * first + seconds[at] * second)
    add_row(sums.gram, firsts)
    if is_curve(fit):
        add_row(sums.gram, seconds)


@routine
def _add_lane(total: Equations, lane: Equations) -> None:
    total.weights, total.squares = total.weights + lane.weights, total.squares + lane.squares
    for a in range(VALUES):
        total.step[a] += lane.step[a]
        for b in range(a + 1):
            total.gram[a, b] += lane.gram[a, b]


@routine
def _solve(fit: Fit, sums: Equations) -> float:
    factor(sums.gram)  # which drops the values that the shape does not use
    solve_forward(sums.gram, sums.step)
    solve_backward(sums.gram, sums.step)
    for at in range(VALUES):
        fit.values[at] += sums.step[at]
    return sums.squares / sums.weights
