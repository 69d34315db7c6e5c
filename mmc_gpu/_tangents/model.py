"""Flats as the nodes of a graph, whose merge tree gives the clusters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmc_gpu._arrays.groups import Groups, commonest, count_pairs, majorities, renumber, tally
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._cloud.reach import Reach, islands
from mmc_gpu._options import Options
from mmc_gpu._spectral.affinity import symmetric_graph
from mmc_gpu._spectral.cuts import cut_labels, cut_points
from mmc_gpu._spectral.hierarchy import grow_hierarchy, merge
from mmc_gpu._spectral.partition import Network
from mmc_gpu._spectral.price import Price
from mmc_gpu._tangents.flats import MOST_AXES, Flats
from mmc_gpu._tangents.mixture import NEIGHBORS, Claims, claim
from mmc_gpu._themes.choice import Terms, choose
from mmc_gpu._themes.members import adopt

SOFTNESS = 16.0  # the margin at which a point's link between its two flats has faded by e
STRAY = 25.0  # the misfit beyond which a point lies on no flat
WEAK = 0.14  # a link's weight over its entropy, above which it parts no manifolds
LEAP, CHANCE = 1.35, 20.0  # the ratio of two links in turn that is a leap, plus this over the number of flats
SMALLEST = 15  # points of a cluster, by default


@dataclass
class TangentModel:
    affinity: Sparse
    homes: Array
    settings: dict[str, Any]
    points: Array
    flats: Flats
    mass: Array  # rows of X on each flat
    misfits: Array  # of each point
    flat_dimensions: Array
    reach: Reach
    islands: Array  # of the points; a flat can span two small ones
    options: Options
    cut_stage: str = "clusters"
    smallest: int = SMALLEST
    consulted: int = NEIGHBORS

    @classmethod
    def of(
        cls,
        backend: Backend,
        points: Array,
        copies: Array,
        flats: Flats,
        claims: Claims,
        dimensions: Array,
        lists: tuple[Array, Array],
        options: Options,
    ) -> TangentModel:
        """Two flats are linked by the points that both explain well, which at a crossing are few."""
        xp, mass = backend.xp, Groups(backend, claims.homes, len(flats)).sum(copies)
        kept = mass > 0
        numbers, torn = renumber(backend, kept), xp.flatnonzero((claims.rivals >= 0) & kept[claims.rivals])
        flats, mass, nodes = flats[kept], mass[kept], numbers[claims.homes]
        weights = xp.exp(-xp.minimum(claims.margins[torn] / SOFTNESS, 15))
        graph = symmetric_graph(backend, len(flats), nodes[torn], numbers[claims.rivals[torn]], weights)
        usual = int(tally(backend, dimensions[claims.homes], MOST_AXES + 1)[1:].argmax()) + 1
        settings = {"model": "tangents", "patches": len(flats), "dimension": usual}
        return cls(
            graph,
            nodes,
            settings,
            points,
            flats,
            mass,
            claims.misfits,
            dimensions[kept],
            Reach.of(backend, *lists),
            islands(backend, *lists),
            options,
        )

    def nodes(self, backend: Backend) -> Array:
        return self.homes

    def graph(self, backend: Backend) -> Sparse:
        return self.affinity

    def cut(self, backend: Backend, count: int | None) -> Array:
        xp, options = backend.xp, self.options
        if count is None:
            labels = self._without_count(backend)[self.homes]
            labels = xp.where(labels < 0, -1, count_pairs(backend, labels + 1, self.islands)[3])
            return xp.where((self.misfits > STRAY) | self.reach.is_remote, -1, labels)
        if count > len(self.flats):
            return cut_points(backend, self.points, count, options)
        labels = merge(Network(backend, self.affinity, self.mass, 0), count)
        if int(labels.max()) >= count:  # components outnumber the clusters
            labels = cut_labels(
                backend, self.affinity, self.flats.centres, count, options.laplacian, options.seed
            )
        return labels[self.homes]

    def _without_count(self, backend: Backend) -> Array:
        """The tree is cut at the first leap to weak links. How strong the others are varies tenfold."""
        points = tally(backend, self.homes, len(self.mass))  # links count each once, whatever its copies
        hierarchy = grow_hierarchy(Network(backend, self.affinity, points, 0), Price(1.0, 0.0))
        links = np.r_[np.inf, 1 / backend.to_host(hierarchy.in_order(backend)[1]), 0.0]
        leap = LEAP + CHANCE / len(self.mass)
        last = links[((links[:-1] > leap * links[1:]) & (links[1:] < WEAK)).argmax()]
        resolution = min(last / leap**0.5, WEAK * leap**0.5)
        terms = Terms(
            float(resolution), float(self.options.min_cluster_size or SMALLEST), 1.0, float(len(self.homes))
        )
        return adopt(backend, self.affinity, choose(backend, hierarchy, self.mass, points, terms))

    def dimensions(self, backend: Backend, labels: Array, count: int) -> Array:
        return commonest(backend, labels, count, self.flat_dimensions[self.homes], MOST_AXES + 1)

    def firmness(self, backend: Backend, labels: Array) -> Array:
        return 1 / backend.xp.maximum(self.misfits, 1)

    def predict(
        self, backend: Backend, labels: Array, points: Array, near: Array, steps: Array, has_clutter: bool
    ) -> Array:
        """The label of most points on the likeliest flat around."""
        xp, nearest = backend.xp, near[:, 0]
        nowhere = xp.full(len(points), -1, xp.int32)
        found = claim(backend, points.astype(xp.float32), near, self.homes, nowhere, self.flats, self.mass)
        is_beyond = self.reach.is_beyond(backend, (steps * steps).sum(axis=1), nearest, labels >= 0)
        usual = majorities(backend, self.homes, len(self.flats), labels)[found.homes]
        home = majorities(backend, labels + 1, int(labels.max()) + 2, self.islands)[usual + 1]
        labels = xp.where(has_clutter & (home != self.islands[nearest]), labels[nearest], usual)
        is_stray = (found.misfits > STRAY) | is_beyond
        return xp.where(is_stray & has_clutter, -1, labels)
