"""Profiles: the plan's lines through the cells that may still be ground, and the plateaus along them.

A profile adds up only its steps, so a hill is level on it. A roof or a bridge is a plateau with a step down
at both ends. A terrace or a bank has a step down at one end only.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.phases import accumulate
from mmc_gpu._backends import Array, Backend
from mmc_gpu._objects import constants as c
from mmc_gpu._objects.plan import DIRECTIONS, EAST, NORTH, Plan
from mmc_gpu.kernels.programs import Team, items, routine

CLOSED, ANY = range(2)  # plateaus that end within the scan, and those with the rest
TINY = 1e-9


class Profiles(NamedTuple):
    is_kept: Array  # of each cell: whether it may be ground
    near: Array  # each cell's kept neighbours, before and after it on each line, or -1
    slopes: Array  # of each kept cell, to the east and the north
    places: Array  # how many kept entries come before each of the plan's `order`
    cells: Array  # those entries

    @classmethod
    def over(cls, backend: Backend, plan: Plan) -> Profiles:
        xp, count, entries = backend.xp, len(plan.sites), len(plan.order)
        by_cell = (
            xp.ones(count, bool),
            xp.empty((count, 2 * DIRECTIONS), xp.int32),
            xp.empty((count, 2), "f4"),
        )
        return cls(*by_cell, xp.zeros(entries + 1, xp.int32), xp.empty(entries, xp.int32))


class Plateaus(NamedTuple):
    """All but the last have a row for each entry of the profiles."""

    steps: Array  # from the entry before
    distances: Array  # along the line
    levels: Array  # a line's stack of the plateaus that have begun,
    firsts: Array  # and where each began
    changes: Array  # in the two kinds of prominence
    prominence: Array  # by cell, direction and kind

    @classmethod
    def over(cls, backend: Backend, plan: Plan) -> Plateaus:
        xp, entries = backend.xp, len(plan.order)
        sums = xp.empty((entries, 2), "f4"), xp.empty((len(plan.sites), DIRECTIONS, 2), "f4")
        return cls._make([*xp.empty((3, entries), "f4"), xp.empty(entries, xp.int32), *sums])


@routine
def trace(team: Team, plan: Plan, profiles: Profiles) -> None:
    """Bring all else up to date with `is_kept`."""
    places, count = profiles.places, len(plan.sites)
    for at in items(team, len(plan.order)):
        places[at + 1] = profiles.is_kept[plan.order[at]]
    accumulate(team, places)
    for at in items(team, len(plan.order)):
        if places[at + 1] > places[at]:
            profiles.cells[places[at]] = plan.order[at]
    for at in items(team, len(plan.order)):
        line, near, slot = plan.lines[at], profiles.near[plan.order[at]], 2 * (at // count)
        near[slot] = profiles.cells[places[at] - 1] if places[at] > places[plan.starts[line]] else -1
        near[slot + 1] = (
            profiles.cells[places[at + 1]] if places[at + 1] < places[plan.starts[line + 1]] else -1
        )
    for cell in items(team, count):
        if profiles.is_kept[cell]:
            _find_slope(plan.sites, cell, profiles.near[cell], profiles.slopes[cell])


@routine
def offset(sites: Array, start: int, end: int) -> tuple[float, float, float]:
    return sites[end, 0] - sites[start, 0], sites[end, 1] - sites[start, 1], sites[end, 2] - sites[start, 2]


@routine
def _find_slope(sites: Array, cell: int, near: Array, slope: Array) -> None:
    """From the gentler side of each line, so that a step beside the cell does not tilt it."""
    xx, xy, yy, xz, yz = 1e-3, 0.0, 1e-3, 0.0, 0.0
    for direction in range(DIRECTIONS):
        if near[2 * direction] >= 0 and near[2 * direction + 1] >= 0:
            x, y, z = offset(sites, near[2 * direction], cell)
            u, v, w = offset(sites, cell, near[2 * direction + 1])
            is_monotone = z * w > 0
            if w * w * (x * x + y * y) < z * z * (u * u + v * v):
                x, y, z = u, v, w
            weight = 1 / (x * x + y * y + TINY)
            xx, xy, yy = xx + weight * x * x, xy + weight * x * y, yy + weight * y * y
            if is_monotone:
                xz, yz = xz + weight * x * z, yz + weight * y * z
    east, north = (yy * xz - xy * yz) / (xx * yy - xy * xy), (xx * yz - xy * xz) / (xx * yy - xy * xy)
    share = min(c.STEEPEST / (math.sqrt(east * east + north * north) + TINY), 1.0)
    slope[0], slope[1] = share * east, share * north


@routine
def find_prominence(team: Team, plan: Plan, profiles: Profiles, plateaus: Plateaus, upwards: float) -> None:
    """With `upwards` -1, that of pits."""
    count, places = len(plan.sites), profiles.places
    for at in items(team, len(plan.order)):
        if places[at + 1] > places[at]:
            cell, direction, entry = plan.order[at], at // count, places[at]
            before, east, north = profiles.near[cell, 2 * direction], EAST[direction], NORTH[direction]
            ahead = east * plan.sites[cell, 0] + north * plan.sites[cell, 1]
            plateaus.distances[entry] = ahead / math.sqrt(east * east + north * north)
            plateaus.steps[entry] = upwards * _step(plan.sites, profiles.slopes, before, cell)
            plateaus.changes[entry, CLOSED], plateaus.changes[entry, ANY] = 0.0, 0.0
    for line in items(team, len(plan.starts) - 1):
        start, stop = places[plan.starts[line]], places[plan.starts[line + 1]]
        _enter_plateaus(plateaus, start, stop)
        closed, whole = 0.0, 0.0
        for row in range(start, stop):
            closed, whole = closed + plateaus.changes[row, CLOSED], whole + plateaus.changes[row, ANY]
            own = plateaus.prominence[profiles.cells[row], plan.starts[line] // count]
            own[CLOSED], own[ANY] = closed, whole


@routine
def _step(sites: Array, slopes: Array, before: int, cell: int) -> float:
    if before < 0:
        return 0.0
    x, y, z = offset(sites, before, cell)
    first, second = slopes[before, 0] * x + slopes[before, 1] * y, slopes[cell, 0] * x + slopes[cell, 1] * y
    slack = c.UNEVEN * math.sqrt(math.sqrt(x * x + y * y))
    return z - min(max(z, min(min(first, second), 0.0) - slack), max(max(first, second), 0.0) + slack)


@routine
def _enter_plateaus(plateaus: Plateaus, start: int, stop: int) -> None:
    """One walk along a line. A plateau ends where the level falls below it, and stands on the higher side."""
    levels, level, top = plateaus.levels, 0.0, start
    for row in range(start, stop + 1):
        if start < row < stop and plateaus.steps[row] == 0:
            continue
        level, first = level + plateaus.steps[row] if row < stop else -math.inf, row
        while top > start and levels[top - 1] > level:
            top -= 1
            first, base = int(plateaus.firsts[top]), max(levels[top - 1], level) if top > start else level
            if base > -math.inf:
                width = abs(plateaus.distances[row - 1] - plateaus.distances[first]) + 1
                is_closed, gain = top > start and row < stop, (levels[top] - base) / width
                _change(plateaus.changes[first], gain, is_closed)
                if row < stop:
                    _change(plateaus.changes[row], -gain, is_closed)
        if row < stop:
            levels[top], plateaus.firsts[top], top = level, first, top + 1


@routine
def _change(changes: Array, gain: float, is_closed: bool) -> None:
    changes[CLOSED] += gain if is_closed else 0.0
    changes[ANY] += gain if is_closed else c.OPEN * gain
