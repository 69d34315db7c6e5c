"""The straight runs of a pipe: cylinders grown from seeds, the fullest first. The rest are fittings."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

SEEDS, GROWTHS, MOST_RUNS = 4, 4, 64
FEWEST = 40  # points of the sample to a run
OFF, ASKEW = 0.15, 0.25  # how far from its cylinder a point may be, in radii, and its normal, as a sine
SHORTEST = 4.0  # radii, for a run, and for a gap that ends one
BOWED = 0.05  # radii by which a run's axis may bow; a hose or a coil has no straight runs
CURVED = 0.75  # the mean squared cosine between a patch's normals and its seed's
SPOILING = 8  # points on a run that one beside it outweighs, at its ends
NEIGHBORS = 9


def find_runs(points: np.ndarray, normals: np.ndarray) -> np.ndarray | None:
    """Each point's run or fitting, or None if this is not a pipe of several runs."""
    pieces = np.full(len(points), -1)
    for run in range(MOST_RUNS):
        free = np.flatnonzero(pieces < 0)
        if len(free) < FEWEST:
            break
        seeds = (np.arange(SEEDS) * 2 + 1) * len(free) // (2 * SEEDS)
        members = _fullest(points[free], normals[free], seeds)
        if not len(members):
            break
        pieces[free[members]] = run
    if pieces.max() < 1 or np.mean(pieces >= 0) < 0.5:
        return None
    return _with_fittings(points, pieces)


def _fullest(points: np.ndarray, normals: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    best = np.empty(0, int)
    for seed in seeds:
        if seed not in best:
            best = max(best, _grown(points, normals, _patch(points, normals, seed)), key=len)
    return best


def _patch(points: np.ndarray, normals: np.ndarray, seed: int) -> np.ndarray:
    """Enough of the points nearest the seed to curve well round."""
    order, count = np.argsort(np.square(points - points[seed]).sum(axis=1)), FEWEST
    while count < len(order) and np.square(normals[order[:count]] @ normals[seed]).mean() > CURVED:
        count *= 2
    return order[:count]


def _grown(points: np.ndarray, normals: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The points of the run that these lie on, or none."""
    for _ in range(GROWTHS):
        own, centre = normals[members], points[members].mean(axis=0)
        frame = np.linalg.eigh(own.T @ own)[1]  # the axis is first, since no normal leans along it
        local, leaning = (points - centre) @ frame, normals @ frame[:, 0]
        along, across = local[:, 0], local[:, 1:]
        # A circle whose centre moves along the run, which mends an axis that the normals give only roughly
        terms = np.c_[2 * across, 2 * across * along[:, None], np.ones(len(along)), along, along**2]
        fitted = np.linalg.lstsq(terms[members], np.square(across[members]).sum(axis=1))[0]
        outwards = across - fitted[:2] - along[:, None] * fitted[2:4]
        distances = np.hypot(*outwards.T)
        radius = np.median(distances[members])
        misses = distances - radius
        near = np.flatnonzero((np.abs(misses) < OFF * radius) & (np.abs(leaning) < ASKEW))
        if len(near) < FEWEST or np.isin(members, near).mean() < 0.5:
            return near[:0]
        near = near[np.argsort(along[near], kind="stable")]
        stretches = np.cumsum(np.diff(along[near], prepend=-np.inf) > SHORTEST * radius)
        members = near[stretches == stretches[np.abs(along[near]).argmin()]]
    members = _trimmed(members, np.flatnonzero((np.abs(misses) >= OFF * radius) & (misses < radius)), along)
    if len(members) < FEWEST or np.ptp(along[members]) < SHORTEST * radius:
        return members[:0]
    places = 2 * (along[members] - along[members].min()) / np.ptp(along[members]) - 1
    terms = np.hstack([outwards[members] / radius * places[:, None] ** power for power in (2, 1, 0)])
    bow = np.hypot(*np.linalg.lstsq(terms, misses[members])[0][:2])
    return members if bow < BOWED * radius else members[:0]


def _trimmed(members: np.ndarray, others: np.ndarray, along: np.ndarray) -> np.ndarray:
    """To the stretch where the pipe is round all the way: a bend's top and bottom go on as the run does."""
    totals = np.arange(len(members)) - SPOILING * np.searchsorted(np.sort(along[others]), along[members])
    stop = int((totals - np.minimum.accumulate(totals)).argmax()) + 1
    return members[totals[:stop].argmin() : stop]


def _with_fittings(points: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """A stray takes the run around it. Each stretch of what is still left becomes a piece."""
    near = KDTree(points).query(points, NEIGHBORS)[1]
    usual = np.sort(pieces[near], axis=1)[:, NEIGHBORS // 2]
    pieces = np.where((pieces[near] == usual[:, None]).mean(axis=1) > 0.5, usual, pieces)
    heads, slots = np.nonzero((pieces < 0)[:, None] & (pieces[near] < 0))
    graph = csr_array((np.ones(len(heads)), (heads, near[heads, slots])), shape=(len(points), len(points)))
    stretches = connected_components(graph, directed=False)[1]
    pieces = np.where(
        np.bincount(stretches)[stretches] >= 2 * NEIGHBORS, pieces.max() + 1 + stretches, pieces
    )
    placed = np.flatnonzero(pieces >= 0)
    return np.unique(pieces[placed], return_inverse=True)[1][KDTree(points[placed]).query(points)[1]]
