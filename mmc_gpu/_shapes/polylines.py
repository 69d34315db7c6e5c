"""The centre line of a free curve: the shortest tree through the means of its stretches."""

from __future__ import annotations

import numpy as np
import shapely
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

MOST_VERTICES = 1000
# The radius of a stretch, in standard deviations of the noise and in point spacings. Any less, and the line
# would zigzag across a thick curve.
DEVIATIONS, SPACINGS = 6.0, 4.0
CLOSING = 3.0  # radii within which the two ends of a curve make it a loop


def curve_outline(points: np.ndarray, lengths: np.ndarray, noises: np.ndarray) -> shapely.Geometry | None:
    """`lengths` are what the points stand for."""
    if len(points) < 2:
        return None
    radius = max(
        DEVIATIONS * np.sqrt(np.median(noises)), SPACINGS * np.median(lengths), lengths.sum() / MOST_VERTICES
    )
    tree, is_free, means = KDTree(points), np.ones(len(points), bool), []
    for row in range(len(points)):
        if is_free[row]:
            near = tree.query_ball_point(points[row], radius)
            is_free[near] = False
            means.append(points[near].mean(axis=0))
    vertices = np.unique(means, axis=0)
    apart = cdist(vertices, vertices)
    edges = np.transpose(minimum_spanning_tree(apart / radius).nonzero())
    tips = np.flatnonzero(np.bincount(edges.ravel()) == 1)
    if len(tips) == 2 and len(vertices) > 2 * CLOSING and apart[tips[0], tips[1]] < CLOSING * radius:
        edges = np.r_[edges, [tips]]
    if not len(edges):
        return None
    joined = shapely.line_merge(
        shapely.multilinestrings(np.c_[edges.reshape(-1, 1), np.zeros(edges.size)].reshape(-1, 2, 2))
    )
    lines = [vertices[shapely.get_coordinates(line)[:, 0].astype(int)] for line in shapely.get_parts(joined)]
    return shapely.MultiLineString(lines)
