"""Choose the sites of a coarser octave by the geometry nearby, so that they are the same in any pose."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.phases import GOLDEN, LOW, accumulate
from mmc_gpu._arrays.vectors import TINY, squared_distance
from mmc_gpu._atlas.constants import COVER
from mmc_gpu._backends import Array
from mmc_gpu._search.boxes import Tree, build
from mmc_gpu.kernels.programs import Team, again, another_round, items, mark, peek, program, routine, width

DIGITS = 2**22 - 1
SCRAMBLE = 2**25 * math.pi  # few turns, so that rounding moves few sites; irrational, for grids
OPEN, SITE, COVERED = range(3)
TIED = 1 + 1e-5  # numbers this close are equal, whichever way rounding has put them


class Level(NamedTuple):
    tree: Tree
    sites: Array  # the point that stands for each cell
    priorities: Array

    def reused(self, sites: Array) -> Level:
        return Level(self.tree.reused(self.tree.points[: len(sites)]), sites, self.priorities[: len(sites)])


class Notes(NamedTuple):
    states: Array
    later: Array  # the contacts that each cell would cover
    waits: Array  # the last turn in which a cell had to wait for an earlier one
    first_turn: int  # of this octave, so that `waits` need no clearing


@program
def set_priorities(
    team: Team, points: Array, near: Array, spacings: Array, digits: Array, priorities: Array
) -> None:
    """A priority is the middle digits of a ratio of lengths: as good as random, but the same in any pose.

    A point keeps it through all octaves, so the effect of removing one dies out on the way up.
    """
    for point in items(team, len(points)):
        total, furthest = 0.0, TINY
        for rank in range(COVER):
            other = near[point, rank] if near[point, rank] >= 0 else point
            length = math.sqrt(squared_distance(points[other], points[point]))
            total, furthest = total + length, max(furthest, length)
        spacings[point] = total / (COVER - 1)
        digits[point] = int(total / furthest * SCRAMBLE) & DIGITS
    for point in items(team, len(points)):  # ties go by the neighbours' digits, and only then by the order
        around = 0
        for rank in range(COVER - 1):
            around += digits[max(near[point, rank], 0)]
        priorities[point] = (digits[point] << 16 | around & 0xFFFF) << 24 | (point * GOLDEN & LOW) >> 8


@program
def pick_sites(team: Team, level: Level, near: Array, notes: Notes, rows: Array) -> None:
    """A cell is a site unless one that comes before it covers it. `rows` gets the count before each."""
    states, turn = notes.states, 0
    while another_round(team):
        turn += 1
        for cell in items(team, len(near)):
            if turn == 1:
                # Of many cells in one place, those that the search never lists could not be covered.
                is_lost = near[cell, COVER - 1] < cell and _is_unlisted(near[cell], cell)
                states[cell], rows[cell + 1] = COVERED if is_lost else OPEN, 0
                notes.later[cell] = _find_later(level, near[cell], cell)
            if states[cell] == OPEN:
                _tell(near[cell], notes.later[cell], notes.waits, notes.first_turn + turn)
        for cell in items(team, len(near)):
            if peek(states, cell) == OPEN:
                if notes.waits[cell] == notes.first_turn + turn:
                    again(team)
                else:
                    mark(states, cell, SITE)
                    rows[cell + 1] = 1
                    _tell(near[cell], notes.later[cell], states, COVERED)
    accumulate(team, rows)


@routine
def _is_unlisted(near: Array, cell: int) -> bool:
    count = 0
    for rank in range(COVER):
        count += near[rank] == cell
    return count == 0


@routine
def _find_later(level: Level, near: Array, cell: int) -> int:
    """A bit for each that a cell covers: its later contacts, but the last only if it is no further."""
    later, priorities, points = 0, level.priorities, level.tree.points
    for rank in range(COVER):
        later |= int(near[rank] >= 0 and priorities[max(near[rank], 0)] > priorities[cell]) << rank
    if later >> COVER - 1:
        last, before = points[near[COVER - 1]], points[near[COVER - 2]]
        if not squared_distance(last, points[cell]) < TIED * squared_distance(before, points[cell]):
            later -= 1 << COVER - 1
    return later


@routine
def _tell(near: Array, later: int, notes: Array, note: int) -> None:
    for rank in range(COVER):
        if later >> rank & 1:
            mark(notes, near[rank], note)


@program
def take_sites(
    team: Team, finer: Level, near: Array, rows: Array, first: int, coarser: Level, owners: Array
) -> None:
    """Most cells have a site in their own list, and need no search for their owner."""
    for cell in items(team, len(near)):
        owner, row = -1, rows[cell]
        for rank in range(width(near) - 1, -1, -1):
            other = near[cell, rank] if near[cell, rank] >= 0 else cell
            owner = first + rows[other] if rows[other + 1] > rows[other] else owner
        owners[cell] = owner
        if rows[cell + 1] > row:
            owners[cell] = first + row
            coarser.sites[row], coarser.priorities[row] = finer.sites[cell], finer.priorities[cell]
            for axis in range(width(finer.tree.points)):
                coarser.tree.points[row, axis] = finer.tree.points[cell, axis]
    build(team, coarser.tree)
