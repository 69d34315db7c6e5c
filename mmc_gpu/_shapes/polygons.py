"""The border of a surface: of the triangles between its points, those that span no empty space."""

from __future__ import annotations

import numpy as np
import shapely
from scipy.spatial import Delaunay, QhullError

# The longest side of a triangle, in point spacings and in widths of the finest fit. Random points seldom
# leave a longer one, and that fit is wider than the gaps between scan lines.
SPACINGS, WIDTHS = 4.5, 3.0
# The share of its area that a surface shows its best plane, below which it wraps round: a hemisphere shows
# a half, and three quarters of a pipe two fifths.
OPEN = 0.45
UPRIGHT = 0.7  # the normal's z from which a surface is drawn in plan, so that it is a valid polygon there
STRAIGHTENING = 0.25  # of that longest side: wiggles that are the sampling's, and not the border's


def plane_outline(
    points: np.ndarray, areas: np.ndarray, widths: np.ndarray, origin: np.ndarray, normal: np.ndarray
) -> shapely.Geometry | None:
    """`areas` are what the points stand for."""
    axes, longest = np.linalg.svd(normal[None])[2][1:], _longest_sides(areas, widths)
    region = shapely.simplify(
        _region((points - origin) @ axes.T, longest), STRAIGHTENING * np.median(longest)
    )
    if region.is_empty:
        return None
    # The outermost points lie a little inside the true border.
    margin = np.clip((areas.sum() - region.area) / region.length, 0, np.sqrt(np.median(areas)))
    region = shapely.force_3d(region.buffer(margin, join_style="mitre", mitre_limit=2))
    return _as_parts(shapely.transform(region, lambda places: origin + places[:, :2] @ axes, include_z=True))


def surface_outline(points: np.ndarray, areas: np.ndarray, widths: np.ndarray) -> shapely.Geometry | None:
    """Through its outermost points. `areas` are 0 if the points make no surface."""
    if len(points) < 3:
        return None
    axes, longest = np.linalg.eigh(np.cov(points.T))[1].T[::-1], _longest_sides(areas, widths)
    is_plan = abs(axes[2, 2]) >= UPRIGHT
    region = _region(points[:, :2] if is_plan else points @ axes[:2].T, longest)
    if not region.area / (abs(axes[2, 2]) if is_plan else 1) > OPEN * areas.sum() > 0:
        return _footprint(points, longest)
    return _as_parts(
        shapely.transform(region, lambda places: points[places[:, 2].astype(int)], include_z=True)
    )


def _longest_sides(areas: np.ndarray, widths: np.ndarray) -> np.ndarray:
    return np.maximum(SPACINGS * np.sqrt(areas), WIDTHS * widths)


def _as_parts(region: shapely.Geometry) -> shapely.Geometry:
    return shapely.orient_polygons(shapely.multipolygons(shapely.get_parts(region)))


def _footprint(points: np.ndarray, longest: np.ndarray) -> shapely.Geometry | None:
    """All that lies inside its border in plan, at the height of its lowest point."""
    rings = shapely.get_exterior_ring(shapely.get_parts(_region(points[:, :2], longest)))
    region = shapely.union_all(shapely.polygons(rings))
    hull = shapely.convex_hull(shapely.linestrings(points[:, :2]))
    region = region if region.area > 0.1 * hull.area else hull  # the wall of a tank is only a ring
    if not region.area:
        return None
    return _as_parts(shapely.force_3d(shapely.force_2d(region), points[:, 2].min()))


def _region(places: np.ndarray, longest: np.ndarray) -> shapely.Geometry:
    """Polygons in the plane of the places, with each vertex's row as its z."""
    try:
        mesh = Delaunay(places - places.mean(axis=0))
    except QhullError:  # they lie on a line
        return shapely.Polygon()
    corners = places[mesh.simplices]
    sides = np.square(corners - corners[:, [1, 2, 0]]).sum(axis=2).max(axis=1)
    is_kept = np.append(sides <= np.square(longest[mesh.simplices].max(axis=1)), False)
    triangles, opposite = np.nonzero(is_kept[:-1, None] & ~is_kept[mesh.neighbors])
    ends = mesh.simplices[triangles[:, None], (opposite[:, None] + [1, 2]) % 3]
    region = shapely.build_area(
        shapely.multilinestrings(np.concatenate([places[ends], ends[:, :, None]], axis=2))
    )
    return _without_specks(region, np.median(longest) ** 2) if len(ends) else shapely.Polygon()


def _without_specks(region: shapely.Geometry, least: float) -> shapely.Geometry:
    """A hole or an island of a triangle or two is chance."""
    parts = shapely.get_parts(region)
    areas, filled = shapely.area(parts), []
    for part in parts[areas >= min(least, areas.max())]:
        shell, *holes = shapely.get_rings(part)
        filled.append(
            shapely.polygons(shell, [hole for hole in holes if shapely.polygons(hole).area > least] or None)
        )
    return shapely.multipolygons(filled)
