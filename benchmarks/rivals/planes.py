"""The two usual ways to find roof faces. Both find their own count and leave clutter at -1."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from benchmarks.rivals.graphs import local_axes, nearest

MIN_FACE = 15  # points, as in our default
NEIGHBORS = 12
DRAWS = 200  # candidate planes per face


def sequential_ransac(X: np.ndarray, tolerance: float) -> np.ndarray:
    """Take out the plane with the most points within `tolerance`, again and again."""
    rng, labels = np.random.default_rng(0), np.full(len(X), -1)
    while len(free := np.flatnonzero(labels < 0)) >= MIN_FACE:
        inliers = _best_plane(X[free] - X[free].mean(axis=0), tolerance, rng)
        if inliers.sum() < MIN_FACE:
            break
        labels[free[inliers]] = labels.max() + 1
    return _adopt_leftovers(X, labels, tolerance)


def region_growing(X: np.ndarray, tolerance: float, angle: float) -> np.ndarray:
    """From the flattest free point, add neighbours that fit the region's plane in distance and in normal."""
    ids, labels = nearest(X, NEIGHBORS)[1], np.full(len(X), -1)
    variances, axes = local_axes(X, NEIGHBORS)
    normals = axes[:, :, 0]
    for seed in np.argsort(variances[:, 0] / variances.sum(axis=1)):
        if labels[seed] >= 0:
            continue
        region, centre, normal = np.array([seed]), X[seed], normals[seed]
        while True:
            ring = np.setdiff1d(ids[region], region)
            fits = (labels[ring] < 0) & (np.abs((X[ring] - centre) @ normal) < tolerance)
            fits &= np.abs(normals[ring] @ normal) > np.cos(np.radians(angle))
            if not fits.any():
                break
            region = np.r_[region, ring[fits]]
            if len(region) >= NEIGHBORS:
                centre, normal = _plane(X[region])
        if len(region) >= MIN_FACE:
            labels[region] = labels.max() + 1
    return _adopt_leftovers(X, labels, tolerance)


def _plane(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return points.mean(axis=0), np.linalg.eigh(np.cov(points.T))[1][:, 0]


def _best_plane(points: np.ndarray, tolerance: float, rng: np.random.Generator) -> np.ndarray:
    """The inliers of the best plane through three nearby points, after one refit."""
    first = rng.integers(len(points), size=DRAWS)
    around = KDTree(points).query(points[first], min(4 * NEIGHBORS, len(points)))[1]
    second, third = rng.permuted(around[:, 1:], axis=1)[:, :2].T
    normals = np.cross(points[second] - points[first], points[third] - points[first])
    heights = np.abs(points @ normals.T - (points[first] * normals).sum(axis=1))
    inliers = heights < tolerance * np.linalg.norm(normals, axis=1)
    best = inliers[:, inliers.sum(axis=0).argmax()]
    if best.sum() < MIN_FACE:
        return best
    centre, normal = _plane(points[best])
    return np.abs((points - centre) @ normal) < tolerance


def _adopt_leftovers(X: np.ndarray, labels: np.ndarray, tolerance: float) -> np.ndarray:
    """Give a point without a face to the neighbouring face whose plane is closest, so ridges are not lost."""
    if labels.max() < 0:
        return labels
    centres, normals = np.stack([_plane(X[labels == face]) for face in range(labels.max() + 1)], axis=1)
    faces = labels[nearest(X, NEIGHBORS)[1]]
    heights = np.where(
        faces < 0, np.inf, np.abs(((X[:, None] - centres[faces]) * normals[faces]).sum(axis=2))
    )
    closest = faces[np.arange(len(X)), heights.argmin(axis=1)]
    return np.where((labels < 0) & (heights.min(axis=1) < 2 * tolerance), closest, labels)
