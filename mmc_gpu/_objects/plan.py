"""The cloud from above: square cells of a few points, strung along lines in four directions.

Only cells that hold points exist, so a corridor or a far stray costs no more than a square tile.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.phases import LOW, NO_KEY, accumulate, fill, key_of, slot_for
from mmc_gpu._backends import Array, Backend
from mmc_gpu._objects.constants import CROWD
from mmc_gpu.kernels.programs import Team, atomic_min, items, program

EAST, NORTH = (1, 0, 1, 1), (0, 1, 1, -1)  # from one cell of a line to the next
DIRECTIONS = len(EAST)
FARTHEST = 2**29  # cells from the origin
TRIALS, CLOSE = 12, 0.1  # for the side of a cell, until it holds the crowd to within this share


class Bins(NamedTuple):
    owners: Array  # each point's bin, or -1
    lows: Array  # each bin's lowest point, in the order of the points


class Plan(NamedTuple):
    side: float
    cells: Array  # of each point
    lows: Array  # each cell's lowest point,
    sites: Array  # and its place, in cells
    order: Array  # all cells line by line, once for each direction
    lines: Array  # the line of each entry there
    starts: Array  # of each line there, and the end of the last


def draw_plan(backend: Backend, points: Array, side: float, bins: Bins) -> Plan:
    xp, sites = backend.xp, points.take(bins.lows, axis=0) / side
    east, north = (whole_steps(backend, sites[:, axis]).astype(xp.int64) for axis in range(2))
    across = xp.stack([north, east, east - north, east + north])
    orders = xp.argsort(across << 31 | xp.stack([east, north, east, east]), axis=1)
    is_first = xp.ones(orders.size + 1, bool)
    is_first[:-1].reshape(orders.shape)[:, 1:] = xp.diff(xp.take_along_axis(across, orders, axis=1)) != 0
    lines, starts = xp.cumsum(is_first[:-1], dtype=xp.int32) - 1, xp.flatnonzero(is_first)
    return Plan(side, *bins, sites, orders.ravel().astype(xp.int32), lines, starts)


def choose_cells(backend: Backend, points: Array) -> tuple[float, Bins]:
    """The side at which a cell holds the crowd, and those cells. The points are about two units across."""
    side, found = math.sqrt(8 * CROWD / len(points)), None
    for _ in range(TRIALS):
        bins = cells_of(backend, points, side)
        if found and side < found[0] and len(bins.lows) < (1 + CLOSE / 2) * len(found[1].lows):
            break  # the points stand in columns, which no cell parts
        found, shortfall = (side, bins), CROWD * len(bins.lows) / len(points)
        if abs(shortfall - 1) < CLOSE:
            break
        side *= shortfall**0.55  # not the root, since a wider cell also joins lone points
    assert found
    return found


def cells_of(backend: Backend, points: Array, side: float, every: int = 1) -> Bins:
    east, north = (whole_steps(backend, points[:, axis] / side) for axis in range(2))
    return sort_into_bins(backend, east, north, points, every)


def whole_steps(backend: Backend, values: Array) -> Array:
    """Rounded down, and moved so that none is negative."""
    return (backend.xp.clip(values, -FARTHEST, FARTHEST - 1) + FARTHEST).astype("int32")


def sort_into_bins(backend: Backend, firsts: Array, seconds: Array, points: Array, every: int = 1) -> Bins:
    """A bin for each pair of numbers. A point whose first is negative is in none.

    Only `every` so many points compete to be the lowest, in a bin that has any of those.
    """
    xp, n = backend.xp, len(points)
    owners, lows, places = xp.empty(n, xp.int32), xp.empty(n, xp.int32), xp.empty(n, xp.int32)
    backend.run(
        _bin, firsts, seconds, points, every, *xp.empty((2, n + n // 4 + 1), xp.int64), places, owners, lows
    )
    return Bins(owners, lows[: int(places[n - 1])].copy())


@program
def _bin(
    team: Team,
    firsts: Array,
    seconds: Array,
    points: Array,
    every: int,
    table: Array,
    lowest: Array,
    places: Array,
    owners: Array,
    lows: Array,
) -> None:
    fill(team, table, -1)
    fill(team, lowest, NO_KEY)
    for point in items(team, len(points)):
        owners[point] = slot_for(table, firsts[point], seconds[point]) if firsts[point] >= 0 else -1
        if owners[point] >= 0:
            atomic_min(lowest, owners[point], key_of(math.inf if point % every else points[point, 2], point))
    for point in items(team, len(points)):
        if owners[point] >= 0:
            owners[point] = lowest[owners[point]] & LOW
        places[point] = owners[point] == point
    accumulate(team, places)
    for point in items(team, len(points)):
        if owners[point] == point:
            lows[places[point] - 1] = point
        if owners[point] >= 0:
            owners[point] = places[owners[point]] - 1
