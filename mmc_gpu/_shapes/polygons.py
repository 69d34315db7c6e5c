"""The border of a surface: of the triangles between its points, those that span no empty space."""

from __future__ import annotations

from functools import partial

import numpy as np
import shapely
from scipy.ndimage import distance_transform_cdt
from scipy.spatial import Delaunay, KDTree, QhullError

from mmc_gpu._shapes.regions import as_parts, lifted, widened, with_areas, without_specks

# The longest side of a triangle, in point spacings and in widths of the finest fit. Random points seldom
# leave a longer one, and that fit is wider than the gaps between scan lines.
SPACINGS, WIDTHS = 4.5, 3.0
# The share of its area that a surface shows its best plane, below which it wraps round: a hemisphere shows
# a half, and three quarters of a pipe two fifths.
OPEN = 0.45
UPRIGHT = 0.7  # the normal's z from which a surface is drawn in plan, so that it is a valid polygon there
STRAIGHTENING = 0.25  # of that longest side: wiggles that are the sampling's, and not the border's
CELL = 0.5  # of that longest side, for a grid whose empty cells show where the border is
LEANING = 1e-4  # the least z of a normal: an exactly upright polygon would be no valid one in plan
NEAREST, PROBES = 8, 256  # points that give the height and slope at a place; places that give the mean slope


def plane_outline(
    points: np.ndarray, areas: np.ndarray, widths: np.ndarray, origin: np.ndarray, normal: np.ndarray
) -> shapely.Geometry | None:
    """`areas` are what the points stand for."""
    axes, longest = _axes_across(normal), _longest_sides(areas, widths)
    return _in_plane(_region((points - origin) @ axes.T, longest), areas, longest, origin, axes)


def surface_outline(points: np.ndarray, areas: np.ndarray, widths: np.ndarray) -> shapely.Geometry | None:
    """At the heights of its border or, if it is steep, in its best plane. `areas` are 0 for no surface."""
    if len(points) < 3:
        return None
    normal, origin = np.linalg.eigh(np.cov(points.T))[1][:, 0], points.mean(axis=0)
    is_plan, longest = abs(normal[2]) >= UPRIGHT, _longest_sides(areas, widths)
    axes = np.eye(3)[:2] if is_plan else _axes_across(normal)
    region = _region((points - origin) @ axes.T, longest)
    if not region.area / (abs(normal[2]) if is_plan else 1) > OPEN * areas.sum() > 0:
        return _footprint(points, longest)
    if not is_plan:
        return _in_plane(region, areas, longest, origin, axes)
    tree = KDTree(points[:, :2], balanced_tree=False)
    slopes = _draped(points[:: -(-len(points) // PROBES), :2], points, tree)[1]
    region = _widened(region, areas * np.mean((1 + np.square(slopes).sum(axis=1)) ** -0.5))
    return lifted(region, lambda places: _draped(places + origin[:2], points, tree)[0])


def _axes_across(normal: np.ndarray) -> np.ndarray:
    return np.linalg.svd(np.r_[normal[:2], normal[2] if abs(normal[2]) > LEANING else LEANING][None])[2][1:]


def _in_plane(
    region: shapely.Geometry, areas: np.ndarray, longest: np.ndarray, origin: np.ndarray, axes: np.ndarray
) -> shapely.Geometry | None:
    region = shapely.simplify(region, STRAIGHTENING * np.median(longest))
    return None if region.is_empty else lifted(_widened(region, areas), lambda places: origin + places @ axes)


def _widened(region: shapely.Geometry, areas: np.ndarray) -> shapely.Geometry:
    """To the sum of the areas: the outermost points lie a little inside the true border."""
    regions = np.array([region])
    return with_areas(
        areas.sum(), regions, partial(widened, regions), region.length, np.sqrt(np.median(areas))
    )[0]


def _draped(places: np.ndarray, points: np.ndarray, tree: KDTree) -> tuple[np.ndarray, np.ndarray]:
    """Each place on the plane of the points nearest to it, and that plane's slopes."""
    near = points[tree.query(places, min(NEAREST, len(points)))[1]]
    centres = near.mean(axis=1)
    plan, up = np.split(near - centres[:, None], [2], axis=2)
    spread = plan.mT @ plan
    spread += (1e-3 * np.linalg.trace(spread) + 1e-100)[:, None, None] * np.eye(2)  # they may lie in a row
    slopes = np.linalg.solve(spread, plan.mT @ up)[:, :, 0]
    return np.c_[places, centres[:, 2] + ((places - centres[:, :2]) * slopes).sum(axis=1)], slopes


def _longest_sides(areas: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Beside a wall the finest fit can be a wide one, so no point's counts for more than most do."""
    spacings = np.sqrt(areas)
    if not spacings.any():
        return WIDTHS * widths
    usual = np.quantile(widths[spacings > 0] / spacings[spacings > 0], 0.75)
    return np.maximum(SPACINGS * spacings, WIDTHS * np.minimum(widths, usual * spacings))


def _footprint(points: np.ndarray, longest: np.ndarray) -> shapely.Geometry | None:
    """All that lies inside its border in plan, at the height of its lowest point."""
    rings = shapely.get_exterior_ring(shapely.get_parts(_region(points[:, :2], longest)))
    region = shapely.union_all(shapely.polygons(rings))
    hull = shapely.convex_hull(shapely.linestrings(points[:, :2]))
    region = region if region.area > 0.1 * hull.area else hull  # the wall of a tank is only a ring
    if not region.area:
        return None
    return as_parts(shapely.force_3d(region, points[:, 2].min()))


def _region(places: np.ndarray, longest: np.ndarray) -> shapely.Geometry:
    """Polygons in the plane of the places."""
    speck, (places, longest) = np.median(longest) ** 2, _near_border(places, longest)
    try:
        mesh = Delaunay(places - places.mean(axis=0))
    except QhullError:  # they lie on a line
        return shapely.Polygon()
    corners = places[mesh.simplices]
    sides = np.square(corners - corners[:, [1, 2, 0]]).sum(axis=2).max(axis=1)
    is_kept = np.append(sides <= np.square(longest[mesh.simplices].max(axis=1)), False)
    triangles, opposite = np.nonzero(is_kept[:-1, None] & ~is_kept[mesh.neighbors])
    ends = mesh.simplices[triangles[:, None], (opposite[:, None] + [1, 2]) % 3]
    region = shapely.build_area(shapely.multilinestrings(places[ends]))
    return without_specks(region, speck) if len(ends) else shapely.Polygon()


def _near_border(places: np.ndarray, longest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Triangulating costs most, so places deep inside go. Those left next to them may span any length."""
    cells = ((places - places.min(axis=0)) / (CELL * np.median(longest) + 1e-300)).clip(max=2**20).astype(
        int
    ) + 1
    if (cells.max(axis=0) + 2).prod() > 4 * len(places):
        return places, longest
    depths = np.zeros(cells.max(axis=0) + 2, bool)
    depths[*cells.T] = True
    depths = distance_transform_cdt(depths)[*cells.T]
    is_kept = depths == 1
    is_kept[np.unique((cells[:, 0] << 21 | cells[:, 1]) * (depths == 2), return_index=True)[1]] = True
    return places[is_kept], np.where(depths == 1, longest, np.inf)[is_kept]
