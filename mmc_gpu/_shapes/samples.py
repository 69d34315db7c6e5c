"""Samples of the points with each label, whatever the order in which they are drawn."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from mmc_gpu._arrays.phases import GOLDEN, LOW, fill, sort_run
from mmc_gpu._atlas.charts import Bends, Chart
from mmc_gpu._atlas.flats import Flat
from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import Record, Records, Team, atomic_add, atomic_min, items, routine

SAMPLE = 96  # the most points that a tile is fitted to
# A point's ticket for a place in a sample is its id, shuffled by an odd factor that another undoes.
NO_TICKET = 2**31 - 1
SHUFFLE = 1_103_515_245
UNSHUFFLE = pow(SHUFFLE, -1, 2**31)


class Tile(Record):
    dimension: int
    size: int
    sampled: int
    noise: float  # the variance to a normal about its chart, or 0 if it has none
    extent: Flat
    chart: Chart
    bends: Bends  # only for its shape
    members: Annotated[Any, np.int32, lambda d: (SAMPLE,)]


@routine
def take_samples(team: Team, tiles: Records[Tile], labels: Array, sizes: Array) -> None:
    """Give each tile the points with its label as members or, if they are too many, a draw from them."""
    fill(team, sizes, 0)
    for point in items(team, len(labels)):
        if labels[point] >= 0:
            slot = atomic_add(sizes, labels[point], 1)
            if slot < SAMPLE:
                tiles[labels[point]].members[slot] = point
    for row in items(team, len(tiles)):
        if sizes[row] > SAMPLE:
            _open_draw(tiles[row].members)
    for point in items(team, len(labels)):
        if labels[point] >= 0 and sizes[labels[point]] > SAMPLE:
            _enter_draw(tiles[labels[point]].members, point)
    for row in items(team, len(tiles)):
        tile = tiles[row]
        tile.size, tile.sampled = (
            sizes[row],
            _close_draw(tile.members) if sizes[row] > SAMPLE else sizes[row],
        )
        sort_run(tile.members, 0, tile.sampled)


@routine
def _open_draw(slots: Array) -> None:
    for slot in range(len(slots)):
        slots[slot] = NO_TICKET


@routine
def _enter_draw(slots: Array, point: int) -> None:
    """Each point has one slot, which the lowest ticket wins, whatever the order of entering."""
    atomic_min(slots, (point * GOLDEN & LOW) * len(slots) >> 32, _shuffled(point, SHUFFLE))


@routine
def _close_draw(slots: Array) -> int:
    """Put the winners first, and count them."""
    count = 0
    for slot in range(len(slots)):
        if slots[slot] != NO_TICKET:
            slots[count], count = _shuffled(slots[slot], UNSHUFFLE), count + 1
    return count


@routine
def _shuffled(number: int, factor: int) -> int:
    number = number * factor & NO_TICKET
    return (number ^ number >> 16) * factor & NO_TICKET
