"""Make neighbouring faces of a roof share the line where their planes meet. All is worked out in plan."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mmc_gpu._arrays.tables import Table
from mmc_gpu._shapes.outlines import PER_SIDE
from mmc_gpu._shapes.regions import lifted, sound, widened, with_areas, without_specks
from mmc_gpu.kernels._threads import thread_count

STEEPEST = 75.0  # degrees; a wall shows too little in plan
LARGEST = 10**6  # points; level ground would be the neighbour of a whole survey
LEAST_FOLD = 0.03  # the difference between two planes' slopes; any less, and their line could lie anywhere
GAP, RAGGED = 1.5, 4.0  # spacings by which a face may stop short of its ridge, and may stray over it
ALONG = 0.25  # the share of two faces' common border that their line must follow; else they meet at a step
HAIR = 1e-3  # spacings, for what only rounding keeps apart
BATCH = 32  # roofs to a thread at a time


@dataclass
class Faces(Table):
    regions: np.ndarray
    areas: np.ndarray  # that they should have
    spacings: np.ndarray  # of the fewest points that can have drawn them
    points: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, outlines: np.ndarray) -> tuple[Faces, np.ndarray]:
        """Those that may be roofs, and their rows."""
        is_roof = (table["shape"] == "plane") & (table["slope"] < STEEPEST) & (table["size"] < LARGEST)
        rows = np.flatnonzero(is_roof & (table["area"] > 0) & (shapely.area(outlines) > 0))
        areas, sizes, normals = (table[name][rows] for name in ("area", "size", "normal"))
        corners, owners = shapely.get_coordinates(outlines[rows], include_z=True, return_index=True)
        spacings = np.sqrt(areas / np.minimum(sizes, PER_SIDE * np.sqrt(sizes)))
        planes = corners[np.searchsorted(owners, np.arange(len(rows)))], -normals[:, :2] / normals[:, -1:]
        return cls(sound(shapely.force_2d(outlines[rows])), areas * normals[:, -1], spacings, *planes), rows

    def boxes(self) -> np.ndarray:
        """In plan, with room for a gap."""
        return shapely.bounds(self.regions) + GAP * self.spacings[:, None] * [-1, -1, 1, 1]

    def heights(self, rows: np.ndarray | int, places: np.ndarray) -> np.ndarray:
        return self.points[rows, 2] + ((places - self.points[rows, :2]) * self.slopes[rows]).sum(axis=1)

    def lift(self, row: int, places: np.ndarray) -> np.ndarray:
        return np.c_[places, self.heights(row, places)]


@dataclass
class Ridges(Table):
    pairs: np.ndarray  # of faces
    ends: np.ndarray
    aheads: np.ndarray  # a step along it, as long as a border may be ragged
    asides: np.ndarray  # the same across it, towards each face


def reach_of(table: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    """The corners of a box in plan. Faces can meet only if their boxes do."""
    boxes = Faces.of(table, outlines)[0].boxes()
    return np.array([boxes[:, :2].min(axis=0, initial=np.inf), boxes[:, 2:].max(axis=0, initial=-np.inf)])


def meet_at_ridges(table: np.ndarray, outlines: np.ndarray, count: int | None = None) -> np.ndarray:
    """New outlines for the first `count` rows, or for all. The others are there as neighbours."""
    (faces, rows), outlines = Faces.of(table, outlines), outlines.copy()
    pairs, spacings = _candidates(faces), faces.spacings
    roofs = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(rows),) * 2), directed=False)[
        1
    ]
    pairs = pairs[np.isin(roofs[pairs[:, 0]], roofs[rows < len(outlines[:count])])]
    batches = np.unique(roofs[pairs[:, 0]], return_inverse=True)[1] // BATCH
    work = (pairs[batches == batch] for batch in np.unique(batches))
    with ThreadPoolExecutor(thread_count()) as threads:  # GEOS releases the interpreter
        for met, regions in threads.map(partial(_redraw, faces), work):
            for row, region in zip(met, regions, strict=True):
                outlines[rows[row]] = lifted(
                    without_specks(region, spacings[row] ** 2), partial(faces.lift, row)
                )
    return outlines[:count]


def _candidates(faces: Faces) -> np.ndarray:
    """Pairs, the finer first, whose planes cross where their boxes overlap."""
    boxes, spacings = faces.boxes(), faces.spacings
    firsts, seconds = shapely.STRtree(shapely.box(*boxes.T)).query(shapely.box(*boxes.T))
    low, high = (
        np.maximum(boxes[firsts], boxes[seconds])[:, :2],
        np.minimum(boxes[firsts], boxes[seconds])[:, 2:],
    )
    middles, folds = (low + high) / 2, faces.slopes[firsts] - faces.slopes[seconds]
    apart = np.abs(faces.heights(firsts, middles) - faces.heights(seconds, middles))
    crosses = (apart < (np.abs(folds) * (high - low)).sum(axis=1) / 2) & (np.hypot(*folds.T) > LEAST_FOLD)
    ranks = np.argsort(np.argsort(spacings, kind="stable"))
    return np.c_[firsts, seconds][crosses & (ranks[firsts] < ranks[seconds])]


def _redraw(faces: Faces, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The faces that have a ridge, and their new regions. Their eaves move until their areas are right."""
    ridges, fills = _with_sides(faces, *_stretches(faces, pairs))
    if not len(ridges):
        return np.empty(0, int), fills
    met, owners = np.unique(ridges.pairs.ravel(), return_inverse=True)
    own, across = faces[met], owners.reshape(-1, 2)[:, ::-1].ravel()
    sides, cuts = (
        _unions(_strips(ridges.ends, asides), owners) for asides in (ridges.asides, ridges.asides[:, ::-1])
    )
    regions = sound(shapely.difference(_filled(own, owners, across, sides, fills), cuts))
    others = _unions(regions[across], owners)
    roofs = widened(sound(shapely.union(regions, others)), HAIR * own.spacings)
    # Where two valleys meet, as above a dormer, each cuts a notch that only the largest face can close.
    is_largest = np.bincount(owners, own.areas[across] > own.areas[owners]) == 0
    for row in range(len(met)):
        if shapely.get_num_interior_rings(shapely.get_parts(roofs[row])).any():
            whole = without_specks(roofs[row], (RAGGED * own.spacings[row]) ** 2)
            notches, roofs[row] = whole - roofs[row], whole
            if is_largest[row]:
                regions[row] |= notches.buffer(2 * HAIR * own.spacings[row], join_style="bevel")
    beyond = _strips(ridges.ends + np.array([[-1], [1]]) * ridges.aheads[:, None], ridges.asides[:, ::-1])
    taken = _unions(np.r_[sound(regions)[across], beyond], np.r_[owners, owners])

    def grow(margins: np.ndarray) -> np.ndarray:
        grown, out = regions.copy(), margins > 0
        eaves = sound(shapely.difference(widened(regions[out], margins[out]), taken[out]))
        grown[out] = shapely.union(regions[out], eaves)
        grown[~out] = shapely.intersection(regions[~out], widened(roofs[~out], margins[~out]))
        return sound(grown)

    lengths = np.hypot(*(ridges.ends[:, 1] - ridges.ends[:, 0] - 4 * GAP / RAGGED * ridges.aheads).T)
    eaves = np.maximum(shapely.length(regions) - np.bincount(owners, lengths.repeat(2)), own.spacings)
    grown = with_areas(own.areas, regions, grow, eaves, own.spacings)
    grown = sound(shapely.simplify(grown, HAIR**2 * own.spacings))  # overlays leave many vertices in a row
    return met, np.where(shapely.is_empty(grown), own.regions, grown)


def _filled(
    faces: Faces, owners: np.ndarray, across: np.ndarray, sides: np.ndarray, fills: np.ndarray
) -> np.ndarray:
    """Each region up to its ridges, and into the corners between them, where no face had a point."""
    roofs = sound(shapely.union(faces.regions, _unions(faces.regions[across], owners)))
    closed = widened(widened(roofs, 2 * GAP * faces.spacings), -2 * GAP * faces.spacings)
    gaps = sound(shapely.intersection(sound(shapely.difference(closed, roofs)), sides))
    rows = np.arange(len(faces))
    gaps = widened(
        widened(gaps, -HAIR * faces.spacings), 2 * HAIR * faces.spacings
    )  # less rounding's slivers
    return _unions(np.r_[faces.regions, gaps, fills], np.r_[rows, rows, owners])


def _stretches(faces: Faces, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stretches (r, 2, 2) over which two planes' line follows their faces' border, each with its pair."""
    gaps = GAP * faces.spacings[pairs[:, 0]]
    borders = sound(shapely.intersection(*(widened(faces.regions[side], gaps) for side in pairs.T)))
    pairs, gaps, borders = (each[~shapely.is_empty(borders)] for each in (pairs, gaps, borders))
    bounds, (first, second) = shapely.bounds(borders), pairs.T
    middles, folds = (bounds[:, :2] + bounds[:, 2:]) / 2, faces.slopes[first] - faces.slopes[second]
    steepness, apart = np.hypot(*folds.T), faces.heights(first, middles) - faces.heights(second, middles)
    middles -= folds * (apart / steepness**2)[:, None]
    ahead = folds[:, ::-1] * [1, -1] * (np.hypot(*(bounds[:, 2:] - bounds[:, :2]).T) / steepness)[:, None]
    lines = shapely.intersection(
        borders, shapely.linestrings(np.stack([middles - ahead, middles + ahead], 1))
    )
    parts, owners = shapely.get_parts(lines, return_index=True)
    follows = shapely.length(lines) > ALONG * shapely.length(borders) / 2
    is_ridge = follows[owners] & (shapely.length(parts) > 4 * gaps[owners])
    ends = [shapely.get_coordinates(shapely.get_point(parts[is_ridge], end)) for end in (0, -1)]
    return pairs[owners[is_ridge]], np.stack(ends, axis=1)


def _with_sides(faces: Faces, pairs: np.ndarray, ends: np.ndarray) -> tuple[Ridges, np.ndarray]:
    """The stretches that have a face to each side, and what each face fills between itself and the line."""
    aheads = ends[:, 1] - ends[:, 0]
    aheads *= (RAGGED * faces.spacings[pairs[:, 0]] / np.hypot(*aheads.T))[:, None]
    ends = ends + GAP / RAGGED * np.array([[-1], [1]]) * aheads[:, None]  # one face may go on past the other
    lefts = (aheads[:, ::-1] * [-1, 1])[:, None]
    near = shapely.intersection(faces.regions[pairs], _strips(ends - lefts, 2 * lefts)[:, None])
    centres = shapely.bounds(shapely.centroid(near))[:, :, :2]  # NaN for a face that is not near
    signs = np.sign(((centres - ends[:, :1]) * lefts).sum(axis=2))
    is_ridge = signs.prod(axis=1) < 0
    ridges = Ridges(pairs, ends, aheads, signs[:, :, None] * lefts)[is_ridge]
    corners, owners = shapely.get_coordinates(near[is_ridge].ravel(), return_index=True)
    starts, ways = ridges.ends[owners // 2, 0], ridges.aheads[owners // 2]
    feet = starts + ways * (((corners - starts) * ways).sum(axis=1) / (ways * ways).sum(axis=1))[:, None]
    hulls = shapely.convex_hull(
        shapely.multipoints(np.hstack([corners, feet]).reshape(-1, 2), indices=owners.repeat(2))
    )
    return ridges, sound(shapely.intersection(_strips(ridges.ends, ridges.asides), hulls))


def _strips(ends: np.ndarray, asides: np.ndarray) -> np.ndarray:
    """A rectangle from each stretch by each of its steps aside, all in one row."""
    far = ends[:, None, ::-1] + asides[:, :, None]
    return shapely.polygons(np.concatenate([np.broadcast_to(ends[:, None], far.shape), far], axis=2)).ravel()


def _unions(regions: np.ndarray, owners: np.ndarray) -> np.ndarray:
    order = np.argsort(owners, kind="stable")
    groups = shapely.geometrycollections(regions[order], indices=owners[order])
    return sound(shapely.union_all(groups[:, None], axis=1))
