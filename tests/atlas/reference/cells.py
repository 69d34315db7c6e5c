"""Octaves of cells, and their parts."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.sites import DIGITS, SCRAMBLE


@dataclass
class Octave:
    sites: np.ndarray  # the point that stands for each cell
    near: np.ndarray
    supports: np.ndarray = None  # among the cells of the finer octave,
    owners: np.ndarray = None  # each of which belongs to one of these

    def children(self, cell):
        return np.flatnonzero(self.owners == cell)


def nearest(places, queries, k):
    return KDTree(places).query(queries, range(1, min(k, len(places)) + 1))


def stack_octaves(points):
    """From the points themselves upwards, and each point's spacing."""
    distances, near = nearest(points, points, c.COVER)
    priorities = (distances.sum(axis=1) / distances[:, -1] * SCRAMBLE).astype(int) & DIGITS
    octaves = [Octave(np.arange(len(points)), near)]
    while len((finer := octaves[-1]).sites) > 3:
        is_covered, chosen = np.zeros(len(finer.sites), bool), []
        for cell in np.argsort(priorities[finer.sites]):
            if not is_covered[cell]:
                chosen.append(cell)
                is_covered[finer.near[cell, : c.COVER - 1]] = True
        sites, below = finer.sites[sorted(chosen)], points[finer.sites]
        near, supports = (
            nearest(among, points[sites], k)[1] for among, k in ((points[sites], c.NEAR), (below, c.SUPPORT))
        )
        octaves.append(Octave(sites, near, supports, nearest(points[sites], below, 1)[1][:, 0]))
    return octaves, distances[:, 1:].mean(axis=1)


def split_cells(octaves, labels):
    """For each cell of each octave, the points of its largest labels, by label."""
    levels = [[{label: [point]} for point, label in enumerate(labels)]]
    for octave in octaves[1:]:
        cells = [defaultdict(list) for _ in octave.sites]
        for parts, owner in zip(levels[-1], octave.owners, strict=True):
            for label, members in parts.items():
                cells[owner][label] += members
        levels.append(
            [dict(sorted(each.items(), key=lambda part: -len(part[1]))[: c.NEAR]) for each in cells]
        )
    return levels
