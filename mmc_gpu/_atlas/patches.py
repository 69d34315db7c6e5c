"""Patches: small charts, each fitted to a sample of the points that it has won."""

from __future__ import annotations

import math
from typing import Annotated, Any

import numpy as np

from mmc_gpu._arrays.phases import GOLDEN, LOW, fill, sort_run
from mmc_gpu._atlas.charts import Chart, fit_chart
from mmc_gpu._atlas.flats import Flat, fit_flat
from mmc_gpu._backends import Array
from mmc_gpu._search.boxes import ABSENT, APART
from mmc_gpu.kernels.programs import Record, Records, Team, Vector, atomic_add, atomic_min, items, routine

SAMPLE = 96  # the most points that a patch is fitted to
EXACT = 0.003  # thickness over width below which fits count as equally good
# A cell's ticket for a place in a sample is its id, shuffled by an odd factor that another undoes.
NO_TICKET = 2**31 - 1
SHUFFLE = 1_103_515_245
UNSHUFFLE = pow(SHUFFLE, -1, 2**31)


class Patch(Record):
    dimension: int  # 0 once it has been dropped; its row goes at the next refit
    octave: int
    piece: int
    size: int
    sampled: int
    spacing: float  # how far apart its points would be if they filled it evenly
    floor: float  # the least noise variance we believe: rounding and higher-order terms live below it
    extent: Flat  # where its points lie
    chart: Chart  # the shape they lie on
    members: Annotated[Any, np.int32, lambda d: (SAMPLE,)]


@routine
def fit_patch(patch: Patch, points: Array, floor: float) -> None:
    """To its members."""
    fit_flat(patch.extent, points, patch.members, patch.sampled)
    fit_chart(patch.chart, patch.dimension, patch.extent, points, patch.members, patch.sampled)
    volume = 1.0
    for axis in range(patch.dimension):
        volume *= math.sqrt(12 * patch.extent.variances[axis])
    patch.spacing = (volume / max(patch.size, 1)) ** (1 / patch.dimension) + 1e-300
    patch.floor = EXACT**2 * patch.extent.variances[0] + floor


@routine
def noise_of(patch: Patch) -> float:
    return patch.chart.noise + patch.floor


@routine
def width_of(patch: Patch) -> float:
    """The standard deviation along the longest axis: half the radius of a round patch."""
    return math.sqrt(patch.extent.variances[0])


@routine
def roughness(patch: Patch) -> float:
    return math.sqrt(patch.chart.noise) / patch.spacing


@routine
def place(row: Array, centre: Vector, octave: int, is_present: bool) -> None:
    """Write a row of a search tree."""
    for axis in range(len(centre)):
        row[axis] = centre[axis] if is_present else 0.0
    row[len(centre)] = octave * APART if is_present else ABSENT


@routine
def take_samples(team: Team, patches: Records[Patch], labels: Array, sizes: Array) -> None:
    """Give each patch the cells with its label as members or, if they are too many, a draw from them."""
    fill(team, sizes, 0)
    for cell in items(team, len(labels)):
        if labels[cell] >= 0:
            slot = atomic_add(sizes, labels[cell], 1)
            if slot < SAMPLE:
                patches[labels[cell]].members[slot] = cell
    for row in items(team, len(patches)):
        if sizes[row] > SAMPLE:
            open_draw(patches[row].members)
    for cell in items(team, len(labels)):
        if labels[cell] >= 0 and sizes[labels[cell]] > SAMPLE:
            enter_draw(patches[labels[cell]].members, cell)
    for row in items(team, len(patches)):
        patch = patches[row]
        patch.size, patch.sampled = (
            sizes[row],
            close_draw(patch.members) if sizes[row] > SAMPLE else sizes[row],
        )
        sort_run(patch.members, 0, patch.sampled)


@routine
def open_draw(slots: Array) -> None:
    for slot in range(len(slots)):
        slots[slot] = NO_TICKET


@routine
def enter_draw(slots: Array, cell: int) -> None:
    """Each cell has one slot, which the lowest ticket wins, whatever the order of entering."""
    atomic_min(slots, (cell * GOLDEN & LOW) * len(slots) >> 32, _shuffled(cell, SHUFFLE))


@routine
def close_draw(slots: Array) -> int:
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
