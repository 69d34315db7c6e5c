"""The cloud at every scale: nested samples chosen by the geometry nearby, and the cells around them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from mmc_gpu._arrays.phases import GOLDEN, LOW, Lists, accumulate, list_by_label
from mmc_gpu._atlas.constants import COVER, NEAR, SUPPORT
from mmc_gpu._atlas.flats import TIED, TINY
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.boxes import Tree, build
from mmc_gpu._search.tree import fill_with_nearest, nearest, tree_over
from mmc_gpu.kernels.programs import Team, again, another_round, items, mark, peek, program, routine, width

DIGITS = 2**22 - 1
SCRAMBLE = 2**25 * math.pi  # few turns, so that rounding moves few sites; irrational, for grids
OPEN, SITE, COVERED = range(3)


class Octave(NamedTuple):
    """Cells that each gather about four of the next finer ones. The finest of all are the points."""

    first: int  # the cells of all finer octaves, not counting the points
    near: Array  # (cells, NEAR) itself and the nearest others, and then -1
    supports: Array  # (cells, SUPPORT) the finer cells around its site, to which it is fitted
    children: Lists  # the finer cells that are nearest to its site


@dataclass
class Pyramid:
    points: Array
    spacings: Array  # each point's mean distance from its nearest
    octaves: list[Octave]
    contacts: Array  # (rows, COVER) a point and its nearest, and the same among the sites of every octave

    @property
    def cells(self) -> int:
        return self.octaves[-1].first + len(self.octaves[-1].near)


class _Level(NamedTuple):
    tree: Tree
    sites: Array  # the point that stands for each cell
    priorities: Array


def build_pyramid(backend: Backend, points: Array) -> Pyramid:
    """Of points in a space-filling order, which only settles exact ties."""
    xp, n, first = backend.xp, len(points), 0
    finer = _Level(tree_over(backend, points), xp.arange(n, dtype=xp.int32), xp.empty(n, xp.int64))
    (near, squared), spacings = nearest(backend, finer.tree, points, COVER), xp.empty(n, xp.float32)
    backend.run(_measure, points, near, spacings, xp.empty(n, xp.int32), finer.priorities)
    octaves, contacts = [], [near]
    while len(near) > 3:
        states, rows = xp.empty(len(near), xp.int32), xp.zeros(len(near) + 1, xp.int32)
        backend.run(_pick_sites, near, squared, finer.priorities, states, rows)
        count, owners = int(rows[len(near)]), states
        tree = Tree.unbuilt(backend, xp.empty((count, points.shape[1])))
        coarser = _Level(tree, xp.empty(count, xp.int32), xp.empty(count, xp.int64))
        backend.run(_take_sites, finer, near, rows, coarser, owners)
        fill_with_nearest(backend, tree, finer.tree.points, owners)
        supports = nearest(backend, finer.tree, tree.points, SUPPORT)[0]
        near, squared = nearest(backend, tree, tree.points, NEAR)
        octaves.append(Octave(first, near, supports, Lists.empty(backend, count, len(owners))))
        contacts.append(xp.empty((count, COVER), xp.int32))
        backend.run(_list_cells, owners, coarser.sites, octaves[-1], contacts[-1])
        finer, first = coarser, first + count
    return Pyramid(points, spacings, octaves, xp.concatenate(contacts))


@program
def _measure(
    team: Team, points: Array, near: Array, spacings: Array, digits: Array, priorities: Array
) -> None:
    """A priority is the middle digits of a ratio of lengths: as good as random, but the same in any pose.

    A point keeps it through all octaves, so the effect of removing one dies out on the way up.
    """
    for point in items(team, len(points)):
        total, furthest = 0.0, TINY
        for rank in range(COVER):
            squared = 0.0
            for axis in range(width(points) if near[point, rank] >= 0 else 0):
                squared += (points[near[point, rank], axis] - points[point, axis]) ** 2
            total, furthest = total + math.sqrt(squared), max(furthest, math.sqrt(squared))
        spacings[point] = total / (COVER - 1)
        digits[point] = int(total / furthest * SCRAMBLE) & DIGITS
    for point in items(team, len(points)):  # ties go by the neighbours' digits, and only then by the order
        around = 0
        for rank in range(COVER - 1):
            around += digits[max(near[point, rank], 0)]
        priorities[point] = (digits[point] << 16 | around & 0xFFFF) << 24 | (point * GOLDEN & LOW) >> 8


@program
def _pick_sites(
    team: Team, near: Array, squared: Array, priorities: Array, states: Array, rows: Array
) -> None:
    """A cell is a site unless one that comes before it covers it. `rows` gets the count before each."""
    for cell in items(team, len(near)):
        # Of many cells in one place, those that the search never lists could not be covered.
        states[cell] = COVERED if near[cell, COVER - 1] < cell and _is_unlisted(near[cell], cell) else OPEN
    turn = 0
    while another_round(team):
        turn += 1
        for cell in items(team, len(near)):
            if states[cell] == OPEN:
                _tell_later(near[cell], squared[cell], priorities, priorities[cell], rows, turn)
        for cell in items(team, len(near)):
            if peek(states, cell) == OPEN:
                if rows[cell] == turn:
                    again(team)
                else:
                    mark(states, cell, SITE)
                    _tell_later(near[cell], squared[cell], priorities, priorities[cell], states, COVERED)
    for row in items(team, len(rows)):
        rows[row] = row > 0 and states[row - 1] == SITE
    accumulate(team, rows)


@routine
def _is_unlisted(near: Array, cell: int) -> bool:
    count = 0
    for rank in range(COVER):
        count += near[rank] == cell
    return count == 0


@routine
def _tell_later(near: Array, squared: Array, priorities: Array, own: int, notes: Array, note: int) -> None:
    """Those that a cell covers: all its contacts but the last, and that too if it is no further."""
    for rank in range(COVER if squared[COVER - 1] < TIED * squared[COVER - 2] else COVER - 1):
        if near[rank] >= 0 and priorities[near[rank]] > own:
            mark(notes, near[rank], note)


@program
def _take_sites(team: Team, finer: _Level, near: Array, rows: Array, coarser: _Level, owners: Array) -> None:
    """Most cells have a site in their own list, and need no search for their owner."""
    for cell in items(team, len(near)):
        owners[cell] = -1
        for rank in range(width(near) - 1, -1, -1):
            other = near[cell, rank]
            if other >= 0 and rows[other + 1] > rows[other]:
                owners[cell] = rows[other]
        row = rows[cell]
        if rows[cell + 1] > row:
            owners[cell] = row
            coarser.sites[row], coarser.priorities[row] = finer.sites[cell], finer.priorities[cell]
            for axis in range(width(finer.tree.points)):
                coarser.tree.points[row, axis] = finer.tree.points[cell, axis]
    build(team, coarser.tree)


@program
def _list_cells(team: Team, owners: Array, sites: Array, octave: Octave, contacts: Array) -> None:
    list_by_label(team, owners, octave.children)
    for cell in items(team, len(sites)):
        for rank in range(COVER):
            contacts[cell, rank] = sites[max(octave.near[cell, rank], 0) if rank < len(sites) else cell]
