"""The terrain, as a plane in each cell through the ground around it, and how each point lies to that."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._backends import Array, Backend
from mmc_gpu._objects import constants as c
from mmc_gpu._objects.peeling import Poll, count_poll, is_carried, peel
from mmc_gpu._objects.plan import DIRECTIONS, Bins, Plan, choose_cells, draw_plan
from mmc_gpu._objects.profiles import Profiles, offset, trace
from mmc_gpu._search.neighbors import build_index
from mmc_gpu.kernels.programs import Team, floats, items, program, routine

LEVEL, TO_EAST, TO_NORTH = range(3)  # a plane's height at its cell's site, and its slopes
STIFF = 0.01  # of the neighbours' spread: levels a plane across neighbours that lie in a row
ADJACENT = 4.0  # a squared distance that takes in the cells around a point


class Scan(NamedTuple):
    points: Array  # with z up, and in a space-filling order
    faces: Array  # each point's curve or surface, or -1
    face_count: int
    noise: float  # the standard deviation about those


class Ground(NamedTuple):
    is_ground: Array
    heights: Array  # in the units of the points
    side: float
    cells: Bins


def find_ground(backend: Backend, scan: Scan, cells: tuple[float, Bins] | None = None) -> Ground:
    xp, points = backend.xp, scan.points
    side, bins = cells or choose_cells(backend, points, scan.noise)
    plan = draw_plan(backend, points, side, bins)
    profiles, planes = peel(backend, plan, scan.faces, scan.face_count), xp.empty((len(plan.sites), 3))
    backend.run(_fit_planes, plan, profiles, planes)
    if len(lost := xp.flatnonzero(xp.isinf(planes[:, LEVEL]))):  # no line of theirs meets the ground
        kept = plan.sites[profiles.is_kept]
        nearest = build_index(backend, kept[:, :2]).query(plan.sites[lost, :2], 1)[0]
        planes[lost, LEVEL] = kept[nearest[:, 0], 2]
    is_ground, heights = xp.empty(len(points), bool), xp.empty(len(points))
    backend.run(
        _measure,
        scan,
        plan,
        profiles,
        planes,
        Poll.among(backend, scan.faces, scan.face_count),
        is_ground,
        heights,
    )
    # The planes pass through each cell's lowest point, which lies low by chance.
    heights -= heights @ is_ground / xp.maximum(is_ground.sum(), 1)
    return Ground(is_ground, heights, side, bins)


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
    scan: Scan,
    plan: Plan,
    profiles: Profiles,
    planes: Array,
    poll: Poll,
    is_ground: Array,
    heights: Array,
) -> None:
    """A face is ground or not as most of it is, so the foot of a wall is not, and the brink of a cliff is."""
    for point in items(team, len(heights)):
        site, plane = plan.sites[plan.cells[point]], planes[plan.cells[point]]
        east, north, up = _from_site(scan.points[point], site, plan.side)
        height = up + site[2] - plane[LEVEL] - plane[TO_EAST] * east - plane[TO_NORTH] * north
        tolerance = _tolerance(plane, scan.noise / plan.side)
        heights[point], is_ground[point] = height * plan.side, -c.BELOW * tolerance < height < tolerance
        poll.ayes[point] = scan.faces[point] if is_ground[point] else -1
    count_poll(team, poll)
    for point in items(team, len(heights)):
        face, cell = scan.faces[point], plan.cells[point]
        if face >= 0 and not is_carried(poll, face):
            is_ground[point] = False
        elif face >= 0 and abs(heights[point]) > c.NOISY * scan.noise + c.COARSE * plan.side:
            least = plan.side * _height_over_neighbors(scan.points[point], plan, profiles, cell)
            least = least if abs(least) < abs(heights[point]) else heights[point]
            # The face has vouched for its noise once more.
            if abs(least) < plan.side * _tolerance(planes[cell], 2 * scan.noise / plan.side):
                heights[point], is_ground[point] = least, True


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
