"""Fit a shape to a cluster by Gauss-Newton steps that give strays ever less weight, and judge the result."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.cholesky import add_row, factor, solve_backward, solve_forward
from mmc_gpu._atlas.flats import along
from mmc_gpu._backends import Array
from mmc_gpu._shapes.forms import CATENARY, CYLINDER, LINE, PARABOLA, PLANE, SPHERE, VALUES, Fit, offsets
from mmc_gpu.kernels.programs import floats, routine

DRAFT, SAMPLE = 192, 2048  # points of a cluster that settle its shape, and that give the last step
MOST_STEPS, SETTLED = 15, 0.005  # and the change in the spread at which they stop
ROBUST = 3.0  # standard deviations at which a point's weight has fallen to a quarter
NUDGE = 1e-7  # of a value, for its derivative
# Squared distances over the noise variance. Nine in ten points are within these if real objects, which are
# never quite true, depart from their shape by twice the noise of a scanner.
ON_SURFACE, ON_CURVE = 4 * 2.7, 4 * 4.6


class Members(NamedTuple):
    """The points of cluster c that lie on something thin are `order[offsets[c] : offsets[c + 1]]`."""

    points: Array  # (n, 3)
    noises: Array
    order: Array
    offsets: Array


@routine
def count_of(members: Members, cluster: int, most: int) -> int:
    return min(members.offsets[cluster + 1] - members.offsets[cluster], most)


@routine
def member_at(members: Members, cluster: int, slot: int, count: int) -> int:
    """One of `count` that are evenly spaced from the first to the last."""
    size = members.offsets[cluster + 1] - members.offsets[cluster]
    return members.order[members.offsets[cluster] + slot * (size - 1) // max(count - 1, 1)]


@routine
def _coordinates(fit: Fit, point: Array) -> tuple[float, float, float]:
    u, v = along(fit.frame[0], point, fit.origin), along(fit.frame[1], point, fit.origin)
    return u / fit.scale, v / fit.scale, along(fit.frame[2], point, fit.origin) / fit.scale


@routine
def improve(fit: Fit, members: Members, cluster: int, most: int, spread: float) -> float:
    """Take one step. `spread` is the weighted mean squared distance: given from the last, and returned."""
    gram, step, firsts, seconds = floats(VALUES, VALUES), floats(VALUES), floats(VALUES), floats(VALUES)
    count, weights, squares = count_of(members, cluster, most), 0.0, 0.0
    for slot in range(count):
        point = member_at(members, cluster, slot, count)
        u, v, w = _coordinates(fit, members.points[point])
        first, second = offsets(fit.form, fit.values, u, v, w)
        variance = max(spread, members.noises[point] / fit.scale**2)
        trust = math.sqrt(spread / variance) if 0 < spread < variance else 1.0  # less on a rough fitting
        root = trust / (1 + (first**2 + second**2) / (ROBUST**2 * variance))
        weights, squares = weights + root**2, squares + root**2 * (first**2 + second**2)
        for at in range(3 if fit.form == PLANE else VALUES):
            value = fit.values[at]
            fit.values[at] = value + NUDGE
            nudged_first, nudged_second = offsets(fit.form, fit.values, u, v, w)
            fit.values[at] = value
            firsts[at], seconds[at] = (
                root * (nudged_first - first) / NUDGE,
                root * (nudged_second - second) / NUDGE,
            )
            step[at] -= root * (firsts[at] * first + seconds[at] * second)
        add_row(gram, firsts)
        if _is_curve(fit):
            add_row(gram, seconds)
    factor(gram)  # which drops the values that the shape does not use
    solve_forward(gram, step)
    solve_backward(gram, step)
    for at in range(VALUES):
        fit.values[at] += step[at]
    return squares / weights


@routine
def _is_curve(fit: Fit) -> bool:
    return fit.form == LINE or fit.form == CATENARY or fit.form == PARABOLA


@routine
def settle(fit: Fit, members: Members, cluster: int) -> None:
    """From its start to the best fit, and that fit's verdict."""
    spread = math.inf
    for _ in range(MOST_STEPS):
        last, spread = spread, improve(fit, members, cluster, DRAFT, spread)
        if not abs(last - spread) > SETTLED * spread:  # or it is NaN
            break
    improve(fit, members, cluster, SAMPLE, spread)
    _judge(fit, members, cluster)


@routine
def _judge(fit: Fit, members: Members, cluster: int) -> None:
    count, normal, p = count_of(members, cluster, SAMPLE), floats(3), fit.values
    limit, explained, squares, misfit = ON_CURVE if _is_curve(fit) else ON_SURFACE, 0, 0.0, 0.0
    fit.low, fit.high, precision = math.inf, -math.inf, 0.0
    for slot in range(count):
        point = member_at(members, cluster, slot, count)
        u, v, w = _coordinates(fit, members.points[point])
        first, second = offsets(fit.form, p, u, v, w)
        squared = (first**2 + second**2) * fit.scale**2
        squares, precision = squares + squared, precision + 1 / members.noises[point]
        misfit += squared / members.noises[point] if squared <= limit * members.noises[point] else limit
        if squared <= limit * members.noises[point]:
            if fit.form == SPHERE:
                normal[0], normal[1], normal[2] = (
                    normal[0] + u - p[0],
                    normal[1] + v - p[1],
                    normal[2] + w - p[2],
                )
            elif fit.form == CYLINDER:
                aside, above = v - p[0] - p[1] * u, w - p[2] - p[3] * u
                ahead = (aside * p[1] + above * p[3]) / (1 + p[1] ** 2 + p[3] ** 2)
                normal[0], normal[1], normal[2] = (
                    normal[0] - ahead,
                    normal[1] + aside - p[1] * ahead,
                    normal[2] + above - p[3] * ahead,
                )
                u += ahead  # to its foot on the axis
            explained, fit.low, fit.high = explained + 1, min(fit.low, u), max(fit.high, u)
    fit.share, fit.residual = explained / count, math.sqrt(squares / count)
    fit.misfit, fit.scatter = misfit / (count * (1 + _is_curve(fit))), misfit / precision
    fit.curving = 1 - math.sqrt(normal[0] ** 2 + normal[1] ** 2 + normal[2] ** 2) / (explained * abs(p[4]))
