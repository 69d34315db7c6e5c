"""An atlas's pieces as clusters: as many as there are, or as many as are asked for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from mmc_gpu._arrays.groups import commonest, majorities, tally
from mmc_gpu._arrays.merge_tree import MergeTree
from mmc_gpu._atlas.atlas import STRAY, Atlas
from mmc_gpu._atlas.charts import MAX_DIMENSION
from mmc_gpu._atlas.links import seam_misfits
from mmc_gpu._atlas.patches import REACH, assign
from mmc_gpu._atlas.tree import grow_tree
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._cloud.projection import Space, project
from mmc_gpu._options import Options
from mmc_gpu._spectral.affinity import symmetric_graph
from mmc_gpu._spectral.cuts import cut_labels, cut_points

MIN_PIECE = 15  # points; fewer than a seed's worth can lie in a plane by chance
CREASE_DISCOUNT = 100.0  # makes a cut along a crease that was too faint to part two pieces the cheapest


@dataclass
class AtlasModel:
    graph: Sparse
    nodes: Array
    settings: dict[str, Any]
    space: Space
    atlas: Atlas
    is_wanted: Array  # for each piece
    is_foliage: Array
    options: Options
    grown: tuple[Array, MergeTree] | None = None  # the leaves and the tree, when a count is first asked for
    cut_stage: str = "clusters"
    smallest: int = MIN_PIECE

    @classmethod
    def of(
        cls,
        backend: Backend,
        space: Space,
        atlas: Atlas,
        wanted: Array,
        is_foliage: Array,
        options: Options,
        settings: dict[str, Any],
    ) -> Self:
        links = atlas.links[atlas.pieces[atlas.links.pairs[:, 0]] == atlas.pieces[atlas.links.pairs[:, 1]]]
        misfits = seam_misfits(backend, atlas.patches, atlas.patches, links.pairs)[:, 0]
        weights = links.closeness / (1 + CREASE_DISCOUNT * misfits) ** 2
        graph = symmetric_graph(backend, len(atlas.patches), links.pairs[:, 0], links.pairs[:, 1], weights)
        dimensions = commonest(
            backend, atlas.pieces, atlas.count, atlas.patches.dimensions, MAX_DIMENSION + 1
        )
        return cls(
            graph, atlas.homes[space.rows], settings, space, atlas, wanted[dimensions], is_foliage, options
        )

    def cut(self, backend: Backend, count: int | None) -> Array:
        xp, atlas = backend.xp, self.atlas
        if count is None:
            is_cluster = self.is_wanted & ~self.is_foliage
            labels = xp.where(is_cluster[atlas.pieces], atlas.pieces, -1).take(atlas.homes)
            return xp.where(atlas.explained, labels, -1)[self.space.rows]
        leaves, tree = self.grown = self.grown or grow_tree(backend, self.space.points, atlas, self.is_wanted)
        if int((tally(backend, leaves, tree.count) > 0).sum()) >= count:
            return tree.cut(backend, count).take(leaves)[self.space.rows]
        return self._split(backend, leaves, tree, count)[self.space.rows]

    def _split(self, backend: Backend, leaves: Array, tree: MergeTree, count: int) -> Array:
        """More clusters than pieces: cut the graph of patches, or of points if there are too few patches."""
        xp, atlas, options, clumps = backend.xp, self.atlas, self.options, tree.count - self.atlas.count
        if clumps < count < len(atlas.patches):
            centres = atlas.patches.extents.centres
            labels = cut_labels(backend, self.graph, centres, count - clumps, options.laplacian, options.seed)
            labels = xp.where(leaves < atlas.count, labels.take(atlas.homes), count - tree.count + leaves)
            if bool(tally(backend, labels, count).all()):
                return labels.astype(xp.int32)
        return cut_points(backend, self.space.points, count, options)

    def dimensions(self, backend: Backend, labels: Array, count: int) -> Array:
        on_charts = backend.xp.where(
            self.atlas.explained, self.atlas.patches.dimensions.take(self.atlas.homes), 0
        )
        return commonest(backend, labels, count, on_charts[self.space.rows], MAX_DIMENSION + 1)

    def firmness(self, backend: Backend, labels: Array) -> Array:
        """1 within the noise of a chart, and falling with the squared distance beyond that or its patch."""
        xp, found, patches = backend.xp, self.atlas.assignment, self.atlas.patches
        normals = (self.space.points.shape[1] - patches.dimensions)[found.homes]
        return (
            1 / xp.maximum(xp.maximum(found.heights / normals, found.reaches / REACH**2), 1)[self.space.rows]
        )

    def predict(
        self, backend: Backend, labels: Array, points: Array, nearest: Array, steps: Array, has_clutter: bool
    ) -> Array:
        """A point on a chart gets the label of most of that patch's points."""
        xp, patches = backend.xp, self.atlas.patches
        found = assign(backend, project(backend, points, self.space.basis), self.nodes[nearest], patches)
        usual = majorities(backend, self.nodes, len(patches), labels)[found.homes]
        dropped = xp.square(steps).sum(axis=1) - xp.square(project(backend, steps, self.space.basis)).sum(
            axis=1
        )
        noises = (patches.charts.noises + patches.floors)[found.homes]
        is_charted = found.within(patches, STRAY, STRAY) & (
            dropped <= STRAY**2 * (noises + self.space.dropped)
        )
        return xp.where(is_charted & (usual >= 0), usual, -1 if has_clutter else labels[nearest])
