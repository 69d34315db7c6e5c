"""Build the pyramid, octave by octave."""

from __future__ import annotations

from typing import NamedTuple

from mmc_gpu._arrays.phases import Lists, list_by_label
from mmc_gpu._atlas.constants import COVER, NEAR, SUPPORT
from mmc_gpu._atlas.pyramid import Pyramid, octave_count
from mmc_gpu._atlas.sites import Level, Notes, pick_sites, set_priorities, take_sites
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.boxes import Tree
from mmc_gpu._search.tree import fill_with_nearest, list_nearest, tree_over
from mmc_gpu.kernels.programs import Team, items, peek, program

ROOM = 0.6  # cells to a point that the tables are first made for; most clouds need under a half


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
    finer = Level(tree_over(backend, points), tables.numbers[:n], xp.empty(n, xp.int64))
    near, rows = tables.contacts[:n], xp.zeros(2 * n + 1, xp.int32)
    list_nearest(backend, finer.tree, points, near)
    backend.run(set_priorities, points, near, spacings, rows[1:], finer.priorities)
    later = xp.empty(n, xp.int8)
    names, firsts, rooms = None, [0], list[Level]()
    while (size := len(near)) > 3:
        first, places = firsts[-1], rows[: size + 1]
        owned = slice(n + first - size, n + first)
        notes = Notes(tables.owners[owned], later, rows[n + 1 :], len(firsts) << 20)
        backend.run(pick_sites, finer, near, notes, places)
        own = slice(first, first + (count := int(places[size])))
        tables = tables.with_room(backend, n, own.stop)
        if len(rooms) < 2:  # octaves take turns in the memory of the first two
            rooms.append(Level(Tree.unbuilt(backend, xp.empty((count, d))), None, xp.empty(count, xp.int64)))
        coarser = rooms[(len(firsts) - 1) % 2].reused(tables.sites[own])
        backend.run(take_sites, finer, near, places, first, coarser, tables.owners[owned])
        fill_with_nearest(backend, coarser.tree, finer.tree.points, tables.owners[owned], tables.numbers[own])
        list_nearest(backend, finer.tree, coarser.tree.points, tables.supports[own], names=names)
        near, finer, names = tables.near[own], coarser, tables.numbers[own]
        list_nearest(backend, coarser.tree, coarser.tree.points, near)
        firsts.append(own.stop)
    cells, children = firsts[-1], Lists.empty(backend, firsts[-1], n + firsts[-2])
    columns = tables.near[:cells], tables.supports[:cells], children, tables.owners[: n + cells]
    pyramid = Pyramid(points, spacings, xp.asarray(firsts, xp.int32), *columns, tables.contacts[: n + cells])
    backend.run(_list_cells, pyramid, tables.sites)
    return pyramid, firsts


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
