"""The cloud at every scale: nested samples chosen by the geometry nearby, and the cells around them."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.phases import GOLDEN, LOW, Lists, accumulate, list_by_label
from mmc_gpu._atlas.constants import COVER, NEAR, SUPPORT
from mmc_gpu._atlas.flats import TIED, TINY
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.boxes import Tree, build
from mmc_gpu._search.tree import fill_with_nearest, list_nearest, tree_over
from mmc_gpu.kernels.programs import Team, again, another_round, items, mark, peek, program, routine, width

DIGITS = 2**22 - 1
SCRAMBLE = 2**25 * math.pi  # few turns, so that rounding moves few sites; irrational, for grids
OPEN, SITE, COVERED = range(3)
ROOM = 0.6  # cells to a point that the tables are first made for; most clouds need under a half


class Pyramid(NamedTuple):
    """Octaves of cells, finest first. A cell gathers about three *finer* ones, which may be points."""

    points: Array
    spacings: Array  # each point's mean distance from its nearest
    firsts: Array  # each octave's first cell, and then the number of cells
    near: Array  # (cells, NEAR) itself and the nearest others, and then -1
    supports: Array  # (cells, SUPPORT) the finer cells around its site, to which it is fitted
    children: Lists  # the finer cells that are nearest to its site
    owners: Array  # the cell that each point is a child of, and then the same for each cell, or -1
    contacts: Array  # (points + cells, COVER) a point and its nearest, and the same among each octave's sites

    @property
    def cells(self) -> int:
        return len(self.near)


class _Level(NamedTuple):
    tree: Tree
    sites: Array  # the point that stands for each cell
    priorities: Array

    def reused(self, sites: Array) -> _Level:
        return _Level(self.tree.reused(self.tree.points[: len(sites)]), sites, self.priorities[: len(sites)])


class _Notes(NamedTuple):
    states: Array
    later: Array  # the contacts that each cell would cover
    waits: Array  # the last turn in which a cell had to wait for an earlier one
    first_turn: int  # of this octave, so that `waits` need no clearing


class _Tables(NamedTuple):
    """The pyramid's own, while it grows."""

    near: Array  # within the octave
    supports: Array
    sites: Array
    owners: Array
    contacts: Array
    numbers: Array  # 0, 1, 2 and so on

    @classmethod
    def empty(cls, backend: Backend, n: int, cells: int) -> _Tables:
        xp, shapes = backend.xp, ((cells, NEAR), (cells, SUPPORT), cells, n + cells, (n + cells, COVER))
        return cls._make(
            [*(xp.empty(each, xp.int32) for each in shapes), xp.arange(max(n, cells), dtype=xp.int32)]
        )

    def with_room(self, backend: Backend, n: int, cells: int) -> _Tables:
        if cells <= len(self.near):
            return self
        larger = _Tables.empty(backend, n, 2 * cells)
        for new, old in zip(larger, self, strict=True):
            new[: len(old)] = old
        return larger


def build_pyramid(backend: Backend, points: Array) -> tuple[Pyramid, list[int]]:
    """Of points in a space-filling order, which only settles exact ties. Also `firsts`, on the host."""
    xp, (n, d) = backend.xp, points.shape
    tables, spacings = _Tables.empty(backend, n, int(ROOM * n)), xp.empty(n, xp.float32)
    finer = _Level(tree_over(backend, points), tables.numbers[:n], xp.empty(n, xp.int64))
    near, squared, rows = tables.contacts[:n], xp.empty((n, COVER), xp.float32), xp.zeros(2 * n + 1, xp.int32)
    list_nearest(backend, finer.tree, points, near, squared)
    backend.run(_measure, points, near, spacings, rows[1:], finer.priorities)
    later = xp.empty(n, xp.int8)
    names, firsts, rooms = None, [0], list[_Level]()
    while (size := len(near)) > 3:
        first, places = firsts[-1], rows[: size + 1]
        owned = slice(n + first - size, n + first)
        notes = _Notes(tables.owners[owned], later, rows[n + 1 :], len(firsts) << 20)
        backend.run(_pick_sites, near, squared, finer.priorities, notes, places)
        own = slice(first, first + (count := int(places[size])))
        tables = tables.with_room(backend, n, own.stop)
        if len(rooms) < 2:  # octaves take turns in the memory of the first two
            rooms.append(_Level(Tree.unbuilt(backend, xp.empty((count, d))), None, xp.empty(count, xp.int64)))
        coarser = rooms[(len(firsts) - 1) % 2].reused(tables.sites[own])
        backend.run(_take_sites, finer, near, places, first, coarser, tables.owners[owned])
        fill_with_nearest(backend, coarser.tree, finer.tree.points, tables.owners[owned], tables.numbers[own])
        list_nearest(backend, finer.tree, coarser.tree.points, tables.supports[own], names=names)
        near, finer, names = tables.near[own], coarser, tables.numbers[own]
        squared = squared if first else xp.empty(near.shape, xp.float32)
        list_nearest(backend, coarser.tree, coarser.tree.points, near, squared)
        firsts.append(own.stop)
    cells, children = firsts[-1], Lists.empty(backend, firsts[-1], n + firsts[-2])
    columns = tables.near[:cells], tables.supports[:cells], children, tables.owners[: n + cells]
    pyramid = Pyramid(points, spacings, xp.asarray(firsts, xp.int32), *columns, tables.contacts[: n + cells])
    backend.run(_list_cells, pyramid, tables.sites)
    return pyramid, firsts


@routine
def octave_count(pyramid: Pyramid) -> int:
    return len(pyramid.firsts) - 1


@routine
def span_of(pyramid: Pyramid, octave: int) -> tuple[int, int]:
    """Its first cell, and how many it has."""
    first = peek(pyramid.firsts, octave)
    return first, peek(pyramid.firsts, octave + 1) - first


@routine
def owner_of(pyramid: Pyramid, cell: int) -> int:
    return pyramid.owners[len(pyramid.points) + cell]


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
    team: Team, near: Array, squared: Array, priorities: Array, notes: _Notes, rows: Array
) -> None:
    """A cell is a site unless one that comes before it covers it. `rows` gets the count before each."""
    states, turn = notes.states, 0
    while another_round(team):
        turn += 1
        for cell in items(team, len(near)):
            if (
                turn == 1
            ):  # of many cells in one place, those that the search never lists could not be covered
                is_lost = near[cell, COVER - 1] < cell and _is_unlisted(near[cell], cell)
                states[cell], rows[cell + 1] = COVERED if is_lost else OPEN, 0
                notes.later[cell] = _find_later(near[cell], squared[cell], priorities, priorities[cell])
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
def _find_later(near: Array, squared: Array, priorities: Array, own: int) -> int:
    """A bit for each that a cell covers: its later contacts, but the last only if it is no further."""
    later = 0
    for rank in range(COVER):
        later |= int(near[rank] >= 0 and priorities[max(near[rank], 0)] > own) << rank
    return later if squared[COVER - 1] < TIED * squared[COVER - 2] else later & ~(1 << COVER - 1)


@routine
def _tell(near: Array, later: int, notes: Array, note: int) -> None:
    for rank in range(COVER):
        if later >> rank & 1:
            mark(notes, near[rank], note)


@program
def _take_sites(
    team: Team, finer: _Level, near: Array, rows: Array, first: int, coarser: _Level, owners: Array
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


@program
def _list_cells(team: Team, pyramid: Pyramid, sites: Array) -> None:
    n, children, top = len(pyramid.points), pyramid.children, peek(pyramid.firsts, octave_count(pyramid) - 1)
    for cell in items(team, len(pyramid.near)):
        octave, near = 0, pyramid.near[cell]
        while pyramid.firsts[octave + 1] <= cell:
            octave += 1
        for rank in range(NEAR):
            near[rank] += pyramid.firsts[octave] if near[rank] >= 0 else 0
        for rank in range(COVER):
            pyramid.contacts[n + cell, rank] = sites[near[rank] if near[rank] >= 0 else cell]
        if cell >= top:
            pyramid.owners[n + cell] = -1
    list_by_label(team, pyramid.owners, children)
    for child in items(team, len(children.members) - n):
        children.members[n + child] -= n
