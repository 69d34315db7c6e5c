"""An atlas's pieces as clusters: as many as there are, or as many as are asked for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mmc_gpu._arrays.groups import commonest, majorities, tally
from mmc_gpu._arrays.merge_tree import MergeTree
from mmc_gpu._atlas.assignment import REACH, STRAY, Assignment, is_within, settle
from mmc_gpu._atlas.charts import MAX_DIMENSION
from mmc_gpu._atlas.finishing import Finished
from mmc_gpu._atlas.links import Links, seam_misfits
from mmc_gpu._atlas.offsets import measure_offsets
from mmc_gpu._atlas.patches import Patch
from mmc_gpu._atlas.pieces import Piece
from mmc_gpu._atlas.tree import grow_tree
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._cloud.projection import Space, project
from mmc_gpu._options import Options
from mmc_gpu._shapes.extents import measure_tiles
from mmc_gpu._shapes.texture import Texture
from mmc_gpu._spectral.affinity import symmetric_graph
from mmc_gpu._spectral.cuts import cut_labels, cut_points
from mmc_gpu.kernels.programs import Records, Team, items, program

MIN_PIECE = 15  # points; fewer than a seed's worth can lie in a plane by chance
CREASE_DISCOUNT = 100.0  # makes a cut along a crease that was too faint to part two pieces the cheapest


@dataclass
class AtlasModel:
    settings: dict[str, Any]
    space: Space
    atlas: Finished
    wanted: int  # a bit for each dimension that is looked for
    options: Options
    grown: tuple[Array, MergeTree] | None = None  # the leaves and the tree, when a count is first asked for
    cut_stage: str = "clusters"
    smallest: int = MIN_PIECE

    @property
    def nodes(self) -> Array:
        return self.atlas.assignment.homes[self.space.rows]

    def graph(self, backend: Backend) -> Sparse:
        patches, links = self.atlas.patches, self.atlas.links
        weights = backend.xp.empty(len(links.pairs))
        backend.run(_weigh, patches, links, weights)
        return symmetric_graph(backend, len(patches), links.pairs[:, 0], links.pairs[:, 1], weights)

    def cut(self, backend: Backend, count: int | None) -> Array:
        xp, atlas, found = backend.xp, self.atlas, self.atlas.assignment
        if count is None:
            labels = xp.empty(len(found.homes), xp.int32)
            backend.run(_label, atlas.patches, atlas.pieces, atlas.is_foliage, self.wanted, found, labels)
            return labels[self.space.rows]
        leaves, tree = self.grown = self.grown or grow_tree(
            backend, self.space.points, atlas, _are_explained(found), self.wanted
        )
        if int((tally(backend, leaves, tree.count) > 0).sum()) >= count:
            return tree.cut(backend, count).take(leaves)[self.space.rows]
        return self._split(backend, leaves, tree, count)[self.space.rows]

    def _split(self, backend: Backend, leaves: Array, tree: MergeTree, count: int) -> Array:
        """More clusters than pieces: cut the graph of patches, or of points if there are too few patches."""
        xp, atlas, options, clumps = backend.xp, self.atlas, self.options, tree.count - len(self.atlas.pieces)
        if clumps < count < len(atlas.patches):
            centres = xp.ascontiguousarray(atlas.patches.column("extent.centre"))
            labels = cut_labels(
                backend, self.graph(backend), centres, count - clumps, options.laplacian, options.seed
            )
            labels = xp.where(
                leaves < len(atlas.pieces), labels.take(atlas.assignment.homes), count - tree.count + leaves
            )
            if bool(tally(backend, labels, count).all()):
                return labels.astype(xp.int32)
        return cut_points(backend, self.space.points, count, options)

    def dimensions(self, backend: Backend, labels: Array, count: int) -> Array:
        found = self.atlas.assignment
        on_charts = self.atlas.patches.column("dimension").take(found.homes) * _are_explained(found)
        return commonest(backend, labels, count, on_charts[self.space.rows], MAX_DIMENSION + 1)

    def texture(self, backend: Backend, labels: Array, dimensions: Array) -> Texture:
        xp, patches, found, rows = backend.xp, self.atlas.patches, self.atlas.assignment, self.space.rows
        explained, ordered = _are_explained(found), xp.empty_like(labels)
        ordered[rows] = labels
        sizes = patches.column("size").take(found.homes)
        ordered = xp.where(explained, ordered, -1)
        shares, thickness = measure_tiles(backend, self.space.points, ordered, dimensions, sizes)[rows].T
        noises = patches.column("chart.noise") + patches.column("floor")
        widths = xp.sqrt(patches.column("extent.variances")[:, 1])
        noises, widths = ((column.take(found.homes) * explained)[rows] for column in (noises, widths))
        return Texture(xp.maximum(noises, thickness), shares, widths)

    def offsets(self, backend: Backend) -> tuple[Array, Array]:
        """Each point's distance from its chart, and the normal there, in the cloud's own axes."""
        xp, space = backend.xp, self.space
        distances, normals = xp.empty(len(space.points)), xp.empty(space.points.shape)
        backend.run(
            measure_offsets, self.atlas.patches, self.atlas.assignment.homes, space.points, distances, normals
        )
        return distances[space.rows], (normals if space.basis is None else normals @ space.basis.T)[
            space.rows
        ]

    def firmness(self, backend: Backend, labels: Array) -> Array:
        """1 within the noise of a chart, and falling with the squared distance beyond that or its patch."""
        xp, found = backend.xp, self.atlas.assignment
        usual = xp.sqrt(self.space.points.shape[1] - self.atlas.patches.column("dimension"))[found.homes]
        distances = xp.maximum(1 + (found.heights - 1) / usual, found.reaches / REACH)
        return 1 / xp.square(xp.clip(distances, 1, 1e100))[self.space.rows]

    def predict(
        self, backend: Backend, labels: Array, points: Array, nearest: Array, steps: Array, has_clutter: bool
    ) -> Array:
        """A point on a chart gets the label of most of that patch's points."""
        xp, patches, nodes, basis = backend.xp, self.atlas.patches, self.nodes, self.space.basis
        cells = xp.concatenate([project(backend, points, basis), xp.zeros((len(points), 1))], axis=1)
        found = Assignment.empty(backend, len(points))._replace(homes=nodes[nearest])
        settle(backend, cells, patches, found, is_for_all=True)
        usual = majorities(backend, nodes, len(patches), labels)[found.homes]
        dropped = xp.square(steps).sum(axis=1) - xp.square(project(backend, steps, basis)).sum(axis=1)
        noises = (patches.column("chart.noise") + patches.column("floor"))[found.homes]
        is_charted = _are_explained(found) & (dropped <= STRAY**2 * (noises + self.space.dropped))
        return xp.where(is_charted & (usual >= 0), usual, -1 if has_clutter else labels[nearest])


def _are_explained(found: Assignment) -> Array:
    return (found.heights <= STRAY) & (found.reaches <= STRAY)


@program
def _label(
    team: Team,
    patches: Records[Patch],
    pieces: Records[Piece],
    is_foliage: Array,
    wanted: int,
    found: Assignment,
    labels: Array,
) -> None:
    for point in items(team, len(labels)):
        piece = patches[found.homes[point]].piece
        is_cluster = wanted >> pieces[piece].dimension & 1 == 1 and not is_foliage[piece]
        labels[point] = piece if is_cluster and is_within(found, point, STRAY, STRAY) else -1


@program
def _weigh(team: Team, patches: Records[Patch], links: Links, weights: Array) -> None:
    for link in items(team, len(weights)):
        weights[link] = 0.0
        if links.pairs[link, 0] >= 0:
            first, second = patches[links.pairs[link, 0]], patches[links.pairs[link, 1]]
            misfit, _ = seam_misfits(first, second, first.chart, second.chart)
            weights[link] = links.closeness[link] / (1 + CREASE_DISCOUNT * misfit) ** 2
