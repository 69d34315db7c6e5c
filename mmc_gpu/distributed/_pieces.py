"""Cutting space into boxes of equal point count, each with a halo, from a thin sample of the points."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

SAMPLES_PER_PIECE = 512  # sets a piece's count to within about 5%
HALO_POINTS = 700  # the halo is the radius of a ball of this many points, which holds many local fits
DENSITY_NEIGHBORS = 4  # among the samples
LARGEST_HALO = 0.6  # as a share of the piece size; a sparse piece must not swallow a dense neighbour
LOW, HIGH = 0, 1  # boxes have shape (2, d) and hold the points with low <= x < high


def draw_sample(points: np.ndarray, piece_size: int, seed: int) -> np.ndarray:
    return points[np.random.default_rng(seed).random(len(points)) < SAMPLES_PER_PIECE / piece_size]


def plan(sample: np.ndarray, piece_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Cores that tile all of space, and the same boxes with their halos; each of shape (pieces, 2, d)."""
    everywhere = np.tile([[-np.inf], [np.inf]], sample.shape[1])
    leaves = list(_split(everywhere, sample))
    cores = np.array([box for box, _ in leaves])
    widths = np.array([_halo_width(points, piece_size) for _, points in leaves])
    for piece, rows in rows_in_boxes(sample, _grown(cores, widths)):
        outside = distances_outside(sample[rows], cores[piece])
        outside, most = np.sort(outside[outside > 0]), int(LARGEST_HALO * SAMPLES_PER_PIECE)
        if len(outside) > most:
            widths[piece] = outside[most]
    return cores, _grown(cores, widths)


def inside(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    mask = np.ones(len(points), bool)
    for values, low, high in zip(points.T, *box, strict=True):
        if low > -np.inf:
            mask &= values >= low
        if high < np.inf:
            mask &= values < high
    return mask


def distances_outside(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Along the axis on which each is furthest out; not positive for a point in the box."""
    return np.maximum(box[LOW] - points, points - box[HIGH]).max(axis=1)


def rows_in_boxes(points: np.ndarray, boxes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each box that holds points, in order, with their rows. Boxes listed together lie together."""

    def descend(
        rows: np.ndarray, points: np.ndarray, first: int, end: int
    ) -> Iterator[tuple[int, np.ndarray]]:
        hull = np.array([boxes[first:end, LOW].min(axis=0), boxes[first:end, HIGH].max(axis=0)])
        kept = np.flatnonzero(inside(points, hull))
        if len(kept) and end - first == 1:
            yield first, rows[kept]
        elif len(kept):
            if len(kept) < len(rows):
                rows, points = rows[kept], points.take(kept, axis=0)
            yield from descend(rows, points, first, (first + end) // 2)
            yield from descend(rows, points, (first + end) // 2, end)

    return descend(np.arange(len(points)), points, 0, len(boxes))


def _split(box: np.ndarray, sample: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    pieces = -(-len(sample) // SAMPLES_PER_PIECE)
    if pieces <= 1 or not np.ptp(sample, axis=0).any():
        yield box, sample
        return
    # The widest axis, judged without strays unless nothing else has any width.
    axis = np.lexsort([np.ptp(sample, axis=0), np.ptp(np.quantile(sample, [0.1, 0.9], axis=0), axis=0)])[-1]
    values = np.sort(sample[:, axis])
    steps = np.flatnonzero(np.diff(values)) + 1  # a cut cannot pass between equal coordinates
    step = steps[np.abs(steps - len(values) * (pieces // 2) / pieces).argmin()]
    lower, upper = box.copy(), box.copy()
    lower[HIGH, axis] = upper[LOW, axis] = values[step]
    yield from _split(lower, sample[inside(sample, lower)])
    yield from _split(upper, sample[inside(sample, upper)])


def _halo_width(sample: np.ndarray, piece_size: int) -> float:
    """The typical radius of HALO_POINTS points, scaled from the sample's as on a surface."""
    if len(sample) <= DENSITY_NEIGHBORS:
        return 0.0
    radius = np.median(KDTree(sample).query(sample, [DENSITY_NEIGHBORS + 1])[0])
    return float(radius * np.sqrt(HALO_POINTS * SAMPLES_PER_PIECE / piece_size / DENSITY_NEIGHBORS))


def _grown(cores: np.ndarray, widths: np.ndarray) -> np.ndarray:
    return cores + widths[:, None, None] * [[-1], [1]]
