"""An atlas's segments as clusters: as many as there are, or as many as are asked for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mmc_gpu._arrays.groups import commonest, majorities, tally
from mmc_gpu._arrays.merge_tree import MergeTree
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.atlas import Atlas
from mmc_gpu._atlas.charts import MAX_DIMENSION
from mmc_gpu._atlas.choices import Booth, choice_of, enter, offer, stray_of
from mmc_gpu._atlas.graph import cell_graph
from mmc_gpu._atlas.method import Segmentation
from mmc_gpu._atlas.tree import Leaves, find_leaves, grow_tree
from mmc_gpu._atlas.votes import Votes
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._cloud.projection import Space, project
from mmc_gpu._options import Options
from mmc_gpu._search.neighbors import build_index
from mmc_gpu._spectral.cuts import cut_labels, cut_points
from mmc_gpu.kernels.programs import Records, Team, blank, items, program, width


@dataclass
class AtlasModel(Segmentation):
    settings: dict[str, Any]
    space: Space
    options: Options
    cells: tuple[Array, Array, Sparse] | None = None  # when the graph is first asked for
    leaves: Leaves | None = None  # when a count is first asked for,
    tree: MergeTree | None = None  # and one below theirs
    cut_stage: str = "clusters"
    smallest: int = c.SMALLEST

    @property
    def is_explained(self) -> Array:
        return self.votes.strays < 1

    @property
    def consulted(self) -> int:
        return c.SUPPORT if self.space.basis is None else 1

    def nodes(self, backend: Backend) -> Array:
        return self._cells(backend)[0][self.space.rows]

    def graph(self, backend: Backend) -> Sparse:
        return self._cells(backend)[2]

    def _cells(self, backend: Backend) -> tuple[Array, Array, Sparse]:
        given = self.space.points, self.sites, self.atlas, self.votes.choices
        self.cells = self.cells or cell_graph(backend, *given)
        return self.cells

    def cut(self, backend: Backend, count: int | None) -> Array:
        points, labels = self.space.points, self.atlas.labels.take(self.votes.choices)
        if count is None:
            return backend.xp.where(self.is_explained, labels, -1)[self.space.rows]
        self.leaves = self.leaves or find_leaves(
            backend, points, len(self.segments), labels, self.is_explained
        )
        leaves, found = self.leaves.labels, len(self.leaves.origins)
        if found < count:
            return self._split(backend, leaves, found, self.leaves.clump_count, count)[self.space.rows]
        if found > count:
            self.tree = self.tree or grow_tree(backend, points, self.segments, self.leaves)
            leaves = self.tree.cut(backend, count).take(leaves)
        return leaves[self.space.rows]

    def _split(self, backend: Backend, leaves: Array, found: int, clumps: int, count: int) -> Array:
        """More clusters than segments: cut the graph of cells, or of points if there are too few cells."""
        xp, options, (nodes, sites, graph) = backend.xp, self.options, self._cells(backend)
        if clumps < count < len(sites):
            labels = cut_labels(backend, graph, sites, count - clumps, options.laplacian, options.seed)
            labels = xp.where(leaves < found - clumps, labels.take(nodes), count - found + leaves)
            if bool(tally(backend, labels, count).all()):
                return labels.astype(xp.int32)
        return cut_points(backend, self.space.points, count, options)

    def dimensions(self, backend: Backend, labels: Array, count: int) -> Array:
        on_charts = self.atlas.fits.column("dimension").take(self.votes.choices) * self.is_explained
        return commonest(backend, labels, count, on_charts[self.space.rows], MAX_DIMENSION + 1)

    def firmness(self, backend: Backend, labels: Array) -> Array:
        """1 within the noise of a fit, and falling with the squared distance beyond that."""
        xp = backend.xp
        distances = c.STRAY * self.votes.strays.astype(xp.float64)
        return 1 / xp.square(xp.clip(distances, 1, 1e100))[self.space.rows]

    def predict(
        self, backend: Backend, labels: Array, points: Array, near: Array, steps: Array, has_clutter: bool
    ) -> Array:
        """A point votes among the fits of the fitted points around it, and gets the label of most on that."""
        xp, atlas, space = backend.xp, self.atlas, self.space
        places, nearest = project(backend, points, space.basis), near[:, 0]
        if space.basis is not None:
            near = build_index(backend, space.points, "exact").query(places, c.SUPPORT)[0]
        votes = Votes.empty(backend, len(points))
        like = atlas.fits.none_of(Booth, places.shape[1])
        backend.run(_vote, atlas, self.votes.choices.take(near), places, like, votes)
        usual = majorities(backend, self.votes.choices[space.rows], len(atlas.fits), labels)[votes.choices]
        dropped = xp.square(steps).sum(axis=1) - xp.square(project(backend, steps, space.basis)).sum(axis=1)
        allowed = 2 / atlas.fits.column("limits")[votes.choices, -1] + 2 * c.STRAY**2 * space.dropped
        is_charted = (votes.strays < 1) & (dropped <= allowed)
        return xp.where(is_charted & (usual >= 0), usual, -1 if has_clutter else labels[nearest])


@program
def _vote(
    team: Team, atlas: Atlas, candidates: Array, places: Array, like: Records[Booth], votes: Votes
) -> None:
    for row in items(team, len(places)):
        booth = blank(like[0])
        enter(booth, places[row])
        for rank in range(width(candidates)):
            fit = candidates[row, rank]
            if fit >= 0 and (rank == 0 or fit != candidates[row, rank - 1]):
                offer(booth, atlas.fits[fit], atlas.prices[fit], fit, rank)
        choice = choice_of(booth.keys[0])
        votes.choices[row], votes.strays[row] = choice, stray_of(atlas.fits, choice, places[row])
