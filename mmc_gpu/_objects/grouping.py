"""Objects: each part joins the larger neighbour that it touches most, until only necks are left."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.pairs import Pairs, follow
from mmc_gpu._arrays.phases import GRID, LOW, NO_KEY, key_of
from mmc_gpu._backends import Array, Backend
from mmc_gpu._objects import constants as c
from mmc_gpu._objects.ground import Ground, Scan
from mmc_gpu._objects.parts import HEIGHT, WEIGHT, Voxels, find_parts
from mmc_gpu.kernels.programs import (
    Team,
    again,
    another_round,
    atomic_add,
    atomic_max,
    atomic_min,
    items,
    program,
    routine,
)

SIZE, CLUTTER, TOP = range(3)
HEAD_START = 16.0  # the first round takes only borders this many times wider than a neck, and then it halves


class Groups(NamedTuple):
    labels: Array  # each part's group, which has the row of one of its parts
    totals: Array  # its voxels, those of clutter, and its height
    has_grown: Array
    hosts: Array  # what it joins in this round, or itself
    bids: Array


def find_objects(backend: Backend, scan: Scan, ground: Ground) -> Array:
    """Each point's object, in any numbering and of any size. The ground and what lies under it have -1."""
    xp = backend.xp
    if not (parts := find_parts(backend, scan, ground)):
        return xp.full(len(scan.points), -1, xp.int32)
    labels, totals = xp.arange(parts.total, dtype=xp.int32), xp.zeros((parts.total, 3), xp.int64)
    groups = Groups._make(
        [labels, totals, *xp.zeros((2, parts.total), xp.int32), xp.full(parts.total, NO_KEY)]
    )
    backend.run(_merge, parts.voxels, parts.labels, parts.borders, groups)
    return xp.where(parts.owners >= 0, labels.take(parts.labels).take(parts.owners), -1)


@program
def _merge(team: Team, voxels: Voxels, parts: Array, borders: Pairs, groups: Groups) -> None:
    totals = groups.totals
    for voxel in items(team, len(parts)):
        _add(totals[parts[voxel]], 1, int(voxels.faces[voxel] < 0), int(GRID * voxels.heights[voxel]) + 1)
    turn, bar = 0, HEAD_START * c.NECK
    while another_round(team):
        turn, bar = turn + 1, max(bar / 2, c.NECK)
        follow(team, borders, groups.labels, groups.has_grown, turn == 1)
        for row in items(team, len(borders.ends)):
            small, large = borders.ends[row, 0], borders.ends[row, 1]
            if small >= 0:
                if totals[small, SIZE] > totals[large, SIZE]:
                    small, large = large, small
                contact = _contact(totals[small], totals[large], borders.sums[row])
                if contact > c.NECK:
                    again(team)
                if contact > bar:
                    atomic_min(groups.bids, small, key_of(-contact, large))
        for row in items(team, len(totals)):
            host = row
            while groups.bids[host] != NO_KEY:
                host = groups.bids[host] & LOW
            groups.hosts[row], groups.has_grown[row] = host, 0
        for row in items(team, len(totals)):
            if groups.hosts[row] != row:
                _add(totals[groups.hosts[row]], totals[row, SIZE], totals[row, CLUTTER], totals[row, TOP])
                atomic_max(groups.has_grown, groups.hosts[row], 1)
            groups.labels[row], groups.bids[row] = groups.hosts[groups.labels[row]], NO_KEY


@routine
def _add(totals: Array, size: int, clutter: int, top: int) -> None:
    atomic_add(totals, SIZE, size)
    atomic_add(totals, CLUTTER, clutter)
    atomic_max(totals, TOP, top)


@routine
def _contact(small: Array, large: Array, sums: Array) -> float:
    """A border against the girth of the smaller side. Trees that meet well below both tops stay apart."""
    leafiness = min(small[CLUTTER] / small[SIZE], large[CLUTTER] / large[SIZE])
    height = min(sums[HEIGHT] / sums[WEIGHT] * GRID / min(small[TOP], large[TOP]), 1.0)
    return sums[WEIGHT] / GRID / math.sqrt(small[SIZE]) * height ** (c.VALLEY * leafiness)
