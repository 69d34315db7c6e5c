"""The terrain, as a plane in each cell through the ground around it, and how each point lies to that."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mmc_gpu._backends import Array, Backend
from mmc_gpu._objects import constants as c
from mmc_gpu._objects.peeling import Poll, count_poll, is_carried, peel
from mmc_gpu._objects.plan import DIRECTIONS, Bins, Plan, cells_of, draw_plan
from mmc_gpu._objects.profiles import Profiles, offset, trace
from mmc_gpu._search.neighbors import build_index
from mmc_gpu.kernels.programs import Team, floats, items, program, routine

LEVEL, TO_EAST, TO_NORTH = range(3)  # a plane's height at its cell's site, and its slopes
STIFF = 0.01  # of the neighbours' spread: levels a plane across neighbours that lie in a row
PROBES, TYPICAL = 4096, 0.45  # cells that give the noise; their median residual, in its deviations
COARSER = 2, 4, 8, 16, 32  # times the side, in turn
ADJACENT = 4.0  # a squared distance that takes in the cells around a point


class Scan(NamedTuple):
    points: Array  # with z up, and in a space-filling order
    faces: Array  # each point's curve or surface, or -1
    noises: Array  # the standard deviation about each of those
    borrowed: int = 0  # points at the end that only show the land around

    @property
    def own(self) -> int:
        return len(self.points) - self.borrowed

    def faces_within(self, backend: Backend, noise: float) -> Array:
        """The same, with any rougher face as clutter."""
        return backend.xp.where(self.noises[self.faces] < noise, self.faces, -1)


class Ground(NamedTuple):
    is_ground: Array
    heights: Array  # in the units of the points
    side: float  # of a plan cell
    cells: Bins


class Terrain(NamedTuple):
    plan: Plan
    profiles: Profiles
    planes: Array
    noise: float


def find_ground(backend: Backend, scan: Scan, side: float, cells: Bins) -> Ground:
    """From the cells that hold a crowd."""
    xp, points = backend.xp, scan.points
    plan, profiles, planes, noise = _quiet_terrain(backend, scan, side, cells)
    is_ground, heights = xp.empty(len(points), bool), xp.empty(len(points))
    poll = Poll.among(backend, scan.faces_within(backend, c.SMOOTH * plan.side), len(scan.noises))
    backend.run(_measure, points, plan, profiles, planes, noise, poll, is_ground, heights)
    # The planes pass through each cell's lowest point, which lies low by chance.
    heights -= (heights * is_ground)[: scan.own].sum() / xp.maximum(is_ground[: scan.own].sum(), 1)
    return Ground(is_ground, heights, plan.side, Bins(plan.cells, plan.lows))


def _quiet_terrain(backend: Backend, scan: Scan, side: float, cells: Bins) -> Terrain:
    """A dense scan's noise looks like steps, so it gets wider cells. Rough land is no quieter in those."""
    terrain = finest = _terrain(backend, scan, side, cells)
    for factor in COARSER:
        if terrain.noise < c.NOISIEST:
            break
        cells = cells_of(backend, scan.points, factor * side, every=factor**2)
        terrain = _terrain(backend, scan, factor * side, cells)
    return terrain if terrain.noise < c.NOISIEST else finest


def _terrain(backend: Backend, scan: Scan, side: float, cells: Bins) -> Terrain:
    xp, plan = backend.xp, draw_plan(backend, scan.points, side, cells)
    faces, planes = scan.faces_within(backend, c.COHERENT * side), xp.empty((len(plan.sites), 3))
    profiles = peel(backend, plan, faces, len(scan.noises))
    backend.run(_fit_planes, plan, profiles, planes)
    if len(lost := xp.flatnonzero(xp.isinf(planes[:, LEVEL]))):  # no line of theirs meets the ground
        kept = plan.sites[profiles.is_kept]
        nearest = build_index(backend, kept[:, :2]).query(plan.sites[lost, :2], 1)[0]
        planes[lost, LEVEL] = kept[nearest[:, 0], 2]
    return Terrain(plan, profiles, planes, _noise(backend, scan, plan, profiles, planes))


def _noise(backend: Backend, scan: Scan, plan: Plan, profiles: Profiles, planes: Array) -> float:
    """The ground's own, in cells. That of the faces would not do, since a forest can be a thick one."""
    if not len(kept := backend.xp.flatnonzero(profiles.is_kept & (plan.lows < scan.own))):
        return 0.0
    kept = kept[:: -(-len(kept) // PROBES)]
    return float(np.median(np.abs(backend.to_host(plan.sites[kept, 2] - planes[kept, LEVEL])))) / TYPICAL


@program
def _fit_planes(team: Team, plan: Plan, profiles: Profiles, planes: Array) -> None:
    trace(team, plan, profiles)
    for cell in items(team, len(planes)):
        _fit_plane(plan.sites, cell, profiles.is_kept[cell], profiles.near[cell], planes[cell])


@routine
def _fit_plane(sites: Array, cell: int, is_kept: bool, near: Array, plane: Array) -> None:
    """Weighted by inverse distance, which runs straight along each line under a roof."""
    total, mean, xx, xy, yy, xz, yz = 0.0, floats(3), 0.0, 0.0, 0.0, 0.0, 0.0
    for slot in range(2 * DIRECTIONS + is_kept):
        other = near[slot] if slot < 2 * DIRECTIONS else cell
        if other >= 0:
            x, y, z = offset(sites, cell, other)
            weight = 1 / math.sqrt(x * x + y * y + 0.5)
            total, mean[0], mean[1] = total + weight, mean[0] + weight * x, mean[1] + weight * y
            xx, xy, yy = xx + weight * x * x, xy + weight * x * y, yy + weight * y * y
            mean[2], xz, yz = mean[2] + weight * z, xz + weight * x * z, yz + weight * y * z
    plane[LEVEL], plane[TO_EAST], plane[TO_NORTH] = math.inf, 0.0, 0.0
    if total > 0:
        east, north, up = mean[0] / total, mean[1] / total, mean[2] / total
        xx, xy, yy = xx / total - east * east, xy / total - east * north, yy / total - north * north
        xz, yz, ridge = xz / total - east * up, yz / total - north * up, STIFF * (abs(xx + yy) + 1)
        determinant = (xx + ridge) * (yy + ridge) - xy * xy
        plane[TO_EAST] = ((yy + ridge) * xz - xy * yz) / determinant
        plane[TO_NORTH] = ((xx + ridge) * yz - xy * xz) / determinant
        plane[LEVEL] = sites[cell, 2] + up - plane[TO_EAST] * east - plane[TO_NORTH] * north


@program
def _measure(
    team: Team,
    points: Array,
    plan: Plan,
    profiles: Profiles,
    planes: Array,
    noise: float,
    poll: Poll,
    is_ground: Array,
    heights: Array,
) -> None:
    """A face is ground or not as most of it is, so the foot of a wall is not, and the brink of a cliff is."""
    for point in items(team, len(points)):
        site, plane = plan.sites[plan.cells[point]], planes[plan.cells[point]]
        east, north, up = _from_site(points[point], site, plan.side)
        height = up + site[2] - plane[LEVEL] - plane[TO_EAST] * east - plane[TO_NORTH] * north
        tolerance = _tolerance(plane, noise)
        heights[point], is_ground[point] = height * plan.side, -c.BELOW * tolerance < height < tolerance
        poll.ayes[point] = poll.faces[point] if is_ground[point] else -1
    count_poll(team, poll)
    for point in items(team, len(points)):
        face, cell, own = poll.faces[point], plan.cells[point], heights[point] / plan.side
        if face >= 0 and not is_carried(poll, face):
            is_ground[point] = False
        elif face >= 0 and abs(own) > c.NOISY * noise + c.COARSE:
            least = _height_over_neighbors(points[point], plan, profiles, cell)
            least = least if abs(least) < abs(own) else own
            if abs(least) < _tolerance(planes[cell], c.VOUCHED * noise):
                heights[point], is_ground[point] = least * plan.side, True


@routine
def _from_site(point: Array, site: Array, side: float) -> tuple[float, float, float]:
    return point[0] / side - site[0], point[1] / side - site[1], point[2] / side - site[2]


@routine
def _tolerance(plane: Array, noise: float) -> float:
    slope = math.sqrt(plane[TO_EAST] ** 2 + plane[TO_NORTH] ** 2)
    return c.NOISY * noise + c.COARSE + c.SLOPING * min(slope, 2 * c.STEEPEST)


@routine
def _height_over_neighbors(point: Array, plan: Plan, profiles: Profiles, cell: int) -> float:
    """The least, over the ground in the cells around as it would go on."""
    least = math.inf
    for slot in range(2 * DIRECTIONS):
        other = profiles.near[cell, slot]
        if other >= 0:
            east, north, up = _from_site(point, plan.sites[other], plan.side)
            height = up - profiles.slopes[other, 0] * east - profiles.slopes[other, 1] * north
            if east * east + north * north < ADJACENT and abs(height) < abs(least):
                least = height
    return least
