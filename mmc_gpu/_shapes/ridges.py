"""Make neighbouring faces of a roof share the line where their planes meet. All is worked out in plan."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import shapely

from mmc_gpu._shapes.outlines import PER_SIDE
from mmc_gpu._shapes.polygons import lifted, margin_for, sound, widened_by, without_specks
from mmc_gpu.kernels._threads import thread_count

STEEPEST = 75.0  # degrees; a wall shows too little in plan
LEAST_FOLD = 0.03  # the difference between two planes' slopes; any less, and their line could lie anywhere
GAP, RAGGED = 1.5, 4.0  # spacings by which a face may stop short of its ridge, and may stray over it
ALONG = 0.25  # the share of two faces' common border that their line must follow; else they meet at a step


@dataclass
class Face:
    region: shapely.Geometry
    area: float  # that it should have
    spacing: float
    point: np.ndarray
    slopes: np.ndarray
    neighbors: list[Face] = field(default_factory=list)
    fills: list[shapely.Geometry] = field(default_factory=list)  # up to its ridges
    cuts: list[shapely.Geometry] = field(default_factory=list)  # beyond them
    claim: shapely.Geometry = None

    def lift(self, places: np.ndarray) -> np.ndarray:
        return np.c_[places, self.point[2] + (places - self.point[:2]) @ self.slopes]


def roof_rows(table: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    is_roof = (table["shape"] == "plane") & (table["slope"] < STEEPEST) & (table["area"] > 0)
    return np.flatnonzero(is_roof & ~shapely.is_missing(outlines))


def spacings_of(table: np.ndarray) -> np.ndarray:
    """Of the fewest points that can have drawn each outline."""
    return np.sqrt(table["area"] / np.minimum(table["size"], PER_SIDE * np.sqrt(table["size"])))


def meet_at_ridges(table: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    """A face's new outline depends only on the faces that it meets, and on those that they meet."""
    rows, outlines = roof_rows(table, outlines), outlines.copy()
    if len(rows) < 2:
        return outlines
    regions, normals, spacings = shapely.force_2d(outlines[rows]), table["normal"][rows], spacings_of(table[rows])
    corners = (shapely.get_coordinates(each, include_z=True)[0] for each in outlines[rows])
    by_face = regions, table["area"][rows] * normals[:, 2], spacings, corners, -normals[:, :2] / normals[:, 2:]
    faces = list(map(Face, *by_face))
    near = shapely.STRtree(regions).query(regions, "dwithin", 2 * GAP * spacings).T
    pairs = [(faces[a], faces[b]) for a, b in near if (spacings[a], a) < (spacings[b], b)]
    with ThreadPoolExecutor(thread_count()) as threads:  # GEOS releases the interpreter
        for pair, sides in zip(pairs, threads.map(_sides_of_ridge, pairs), strict=True):
            for face, other, (fill, cut) in zip(pair, pair[::-1], sides, strict=False):
                face.neighbors.append(other)
                face.fills.append(fill)
                face.cuts.append(cut)
        met = [at for at, face in enumerate(faces) if face.neighbors]
        for at, claim in zip(met, threads.map(_claim, [faces[at] for at in met]), strict=True):
            faces[at].claim = claim
        outlines[rows[met]] = list(threads.map(_redrawn, [faces[at] for at in met]))
    return outlines


def _sides_of_ridge(pair: tuple[Face, Face]) -> list[tuple[shapely.Geometry, shapely.Geometry]]:
    """What each face gains and loses, or nothing if they have no ridge. The first is the finer."""
    first, second = pair
    fold, spacing = first.slopes - second.slopes, first.spacing
    if (steepness := np.hypot(*fold)) < LEAST_FOLD:
        return []
    border = sound(widened_by(first.region, GAP * spacing) & widened_by(second.region, GAP * spacing))
    if border.is_empty:
        return []
    middle, across = shapely.get_coordinates(border.centroid), fold / steepness
    middle = middle[0] - across * (first.lift(middle) - second.lift(middle))[0, 2] / steepness
    ahead = np.array([across[1], -across[0]]) * np.ptp(shapely.get_coordinates(border), axis=0).sum()
    line = border & shapely.LineString([middle - ahead, middle + ahead])
    if line.length < max(ALONG * border.length / 2, 4 * GAP * spacing) or line.geom_type == "GeometryCollection":
        return []
    left, right = (sound(line.buffer(side * RAGGED * spacing, single_sided=True)) for side in (1, -1))
    leanings = [(face.region & left).area - (face.region & right).area for face in pair]
    if leanings[0] * leanings[1] >= 0:
        return []
    both = widened_by(widened_by(first.region | second.region, 2 * GAP * spacing), -2 * GAP * spacing)
    sides = (left, right) if leanings[0] > 0 else (right, left)
    return [(own & both, other) for own, other in (sides, sides[::-1])]


def _claim(face: Face) -> shapely.Geometry:
    return sound(shapely.union_all([face.region, *map(sound, face.fills)]) - shapely.union_all(face.cuts))


def _redrawn(face: Face) -> shapely.Geometry:
    """It keeps what no neighbour claims, as above a dormer. Then its eaves move until its area is right."""
    others, cuts = shapely.union_all([other.claim for other in face.neighbors]), shapely.union_all(face.cuts)
    speck = face.spacing / 100
    region = sound(face.claim | sound(face.region - widened_by(others, speck / 100)))
    region = without_specks(widened_by(widened_by(region, -speck), speck) | face.claim, face.spacing**2)
    roof = widened_by(region | others, speck)
    eaves = (region.boundary - widened_by(others, speck)).length
    grow = partial(_with_eaves, region, widened_by(roof, -speck), cuts | others)
    moved = grow(margin_for(face.area, grow, eaves + speck, face.spacing))
    return lifted(face.region if moved.is_empty else without_specks(moved, face.spacing**2), face.lift)


def _with_eaves(
    region: shapely.Geometry, roof: shapely.Geometry, taken: shapely.Geometry, margin: float
) -> shapely.Geometry:
    if margin < 0:
        return sound(region & widened_by(roof, margin))
    return sound(region | sound(widened_by(region, margin) - taken)) if margin else region
