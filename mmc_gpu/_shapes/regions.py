"""Polygons in two dimensions, kept valid. A plural takes an array, which GEOS works through on its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import shapely

MARGINS = -0.5, 1.25  # spacings by which a border may move, for the area in the table
POLYGONAL = shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON


def sound(regions: np.ndarray) -> np.ndarray:
    """Valid polygons alone, in place. An overlay may leave lines, and a mitred buffer may cross itself."""
    kinds = shapely.get_type_id(regions)
    for row in np.flatnonzero((kinds != POLYGONAL[0]) & (kinds != POLYGONAL[1]) | ~shapely.is_valid(regions)):
        mended = shapely.make_valid(regions[row], method="structure", keep_collapsed=False)
        parts = shapely.get_parts(shapely.get_parts(mended))
        regions[row] = shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))
    return regions


def widened(regions: np.ndarray, margins: Any) -> np.ndarray:
    return sound(shapely.buffer(regions, margins, join_style="mitre", mitre_limit=2))


def with_areas(
    areas: Any, regions: np.ndarray, grow: Callable[[Any], np.ndarray], borders: Any, spacings: Any
) -> np.ndarray:
    """Grown by the margins that give them these areas, within reason. `borders` are the lengths that move."""
    margins, grown = 0.0, regions
    for _ in range(2):
        margins = np.clip(
            margins + (areas - shapely.area(grown)) / borders, *np.multiply.outer(MARGINS, spacings)
        )
        grown = grow(margins)
    return np.where(shapely.is_empty(grown), regions, grown)


def without_specks(region: shapely.Geometry, least: float) -> shapely.Geometry:
    """A hole or an island below this area is chance."""
    if shapely.get_num_geometries(region) == 1 and not shapely.get_num_interior_rings(
        shapely.get_geometry(region, 0)
    ):
        return region
    parts = shapely.get_parts(region)
    areas, filled = shapely.area(parts), []
    for part in parts[areas >= min(least, areas.max(initial=0))]:
        rings = shapely.get_rings(part)
        filled.append(
            shapely.Polygon(rings[0], list(rings[1:][shapely.area(shapely.polygons(rings[1:])) > least]))
        )
    return sound(np.array([shapely.MultiPolygon(filled)]))[0]


def lifted(region: shapely.Geometry, lift: Callable[[np.ndarray], np.ndarray]) -> shapely.Geometry:
    """From two coordinates to three."""
    return as_parts(
        shapely.transform(shapely.force_3d(region), lambda each: lift(each[:, :2]), include_z=True)
    )


def as_parts(region: shapely.Geometry) -> shapely.Geometry:
    return shapely.orient_polygons(shapely.multipolygons(shapely.get_parts(region)))
