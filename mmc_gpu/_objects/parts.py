"""What stands on the ground, as parts with borders: each stretch of a face, and each top in the clutter."""

from __future__ import annotations

from typing import NamedTuple

from mmc_gpu._arrays.components import components
from mmc_gpu._arrays.pairs import Pairs
from mmc_gpu._arrays.phases import GRID, fill, scatter, slot_for
from mmc_gpu._backends import Array, Backend
from mmc_gpu._objects import constants as c
from mmc_gpu._objects.ground import Ground, Scan
from mmc_gpu._objects.plan import DIRECTIONS, EAST, NORTH, sort_into_bins, whole_steps
from mmc_gpu._search.tree import nearest, tree_over
from mmc_gpu.kernels.programs import Team, items, program, routine, width

WEIGHT, HEIGHT = range(2)  # the sums over a border's links; each height counts by its weight
HIGHEST = 1e4  # cells, so that those sums have room


class Voxels(NamedTuple):
    """One point stands for each cube of a cell's size, so that neighbours reach past a dense scan line."""

    faces: Array
    heights: Array  # above the ground, in cells
    places: Array  # the two numbers of its cell if it is the lowest thing there, or else -1
    links: Array  # to its nearest voxels, and then to the lowest of adjacent cells; or -1


class Parts(NamedTuple):
    owners: Array  # each point's voxel, or -1
    voxels: Voxels
    labels: Array  # each voxel's part
    total: int
    borders: Pairs


def find_solids(backend: Backend, scan: Scan, ground: Ground) -> Array:
    """Each point's face, or -1 for foliage."""
    return scan.faces_within(backend, c.SOLID * ground.side)


def find_parts(backend: Backend, scan: Scan, ground: Ground) -> Parts | None:
    """None if nothing stands on the ground."""
    xp, points, cells = backend.xp, scan.points, ground.cells
    above = xp.where(~ground.is_ground & (ground.heights > 0), cells.owners, -1)
    above[scan.own :] = -1
    owners, lows = sort_into_bins(backend, above, whole_steps(backend, points[:, 2] / ground.side), points)
    if not (count := len(lows)):
        return None
    marks, is_lowest = points.take(lows, axis=0), owners[cells.lows[cells.owners[lows]]] == xp.arange(count)
    near, squared = nearest(backend, tree_over(backend, marks), marks, min(c.NEIGHBORS + 1, count))
    voxels = Voxels(
        find_solids(backend, scan, ground).take(lows),
        xp.minimum(ground.heights.take(lows) / ground.side, HIGHEST),
        xp.where(is_lowest[:, None], whole_steps(backend, marks[:, :2] / ground.side), -1),
        xp.empty((count, near.shape[1] - 1 + DIRECTIONS), xp.int32),
    )
    joined, table = xp.empty(voxels.links.shape, bool), xp.empty(2 * count, xp.int64)
    backend.run(_link, voxels, near, squared, table, xp.empty(len(table), xp.int32), joined)
    tails, slots = voxels.links.ravel(), voxels.links.shape[1]
    inner = xp.flatnonzero(joined)
    parts, labels = components(backend, count, inner // slots, tails.take(inner))
    outer = xp.flatnonzero((voxels.links >= 0) & (labels.take(voxels.links) != labels[:, None]))
    borders = Pairs.over(backend, xp.empty((len(outer), 2), xp.int32), xp.empty((len(outer), 2), xp.int64))
    backend.run(_weigh, voxels, labels, outer, borders)
    return Parts(owners, voxels, labels, parts, borders)


@program
def _link(
    team: Team, voxels: Voxels, near: Array, squared: Array, table: Array, holders: Array, joined: Array
) -> None:
    """`joined` marks the links within a part: along a face, and from clutter to its highest neighbour."""
    faces, places, last = voxels.faces, voxels.places, width(near) - 1
    fill(team, table, -1)
    for voxel in items(team, len(faces)):
        if places[voxel, 0] >= 0:
            holders[slot_for(table, places[voxel, 0], places[voxel, 1])] = voxel
    for voxel in items(team, len(faces)):
        links, steepest, highest = voxels.links[voxel], -1, voxels.heights[voxel]
        for slot in range(last):
            other = near[voxel, slot + 1]
            is_linked = other >= 0 and squared[voxel, slot + 1] <= squared[other, last]
            links[slot], is_alike = other if is_linked else -1, is_linked and faces[other] == faces[voxel]
            joined[voxel, slot] = is_alike and faces[voxel] >= 0 and other < voxel
            if is_alike and faces[voxel] < 0 and voxels.heights[other] > highest:
                steepest, highest = slot, voxels.heights[other]
        if steepest >= 0:
            joined[voxel, steepest] = True
        # From the air a wall is often unseen. Roofs with no ground between them are still one building.
        for direction in range(DIRECTIONS):
            beside = _beside(table, holders, places[voxel], direction)
            is_built = beside >= 0 and max(faces[voxel], faces[beside]) >= 0
            links[last + direction], joined[voxel, last + direction] = beside if is_built else -1, False


@routine
def _beside(table: Array, holders: Array, place: Array, direction: int) -> int:
    east, north = place[0] + int(EAST[direction]), place[1] + int(NORTH[direction])
    if place[0] < 0 or north < 0:
        return -1
    slot = scatter(east, north, len(table))
    while table[slot] != -1 and table[slot] != east << 32 | north:
        slot = (slot + 1) % len(table)
    return holders[slot] if table[slot] != -1 else -1


@program
def _weigh(team: Team, voxels: Voxels, labels: Array, outer: Array, borders: Pairs) -> None:
    slots = width(voxels.links)
    for row in items(team, len(outer)):
        voxel, slot = outer[row] // slots, outer[row] % slots
        other = voxels.links[voxel, slot]
        solid = int(voxels.faces[voxel] >= 0) + int(voxels.faces[other] >= 0)
        weight = c.FIRM if solid == 2 or slot >= slots - DIRECTIONS else c.LOOSE if solid else 1.0
        height = (voxels.heights[voxel] + voxels.heights[other]) / 2
        borders.ends[row, 0], borders.ends[row, 1] = labels[voxel], labels[other]
        borders.sums[row, WEIGHT], borders.sums[row, HEIGHT] = int(GRID * weight), int(GRID * weight * height)
