"""The stages in order, from distinct points to labels."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._options import Options
from mmc_gpu._stages.affinity import neighbor_graph, symmetric_graph
from mmc_gpu._stages.atlas import Atlas, build_atlas
from mmc_gpu._stages.charts import MAX_DIMENSION
from mmc_gpu._stages.count import Clusters, exact_clusters, natural_clusters, patch_graph
from mmc_gpu._stages.cuts import cut_labels
from mmc_gpu._stages.graph import PathRule, annular_edges
from mmc_gpu._stages.components import components
from mmc_gpu._stages.neighbors import nearest_others
from mmc_gpu._stages.ordering import spatial_order
from mmc_gpu._stages.patches import RIVALS, Patches
from mmc_gpu._stages.prepare import Cloud
from mmc_gpu._stages.projection import leading_axes, project
from mmc_gpu._stages.seeds import THIN, Seeds, find_seeds
from mmc_gpu._stages.sheets import weave
from mmc_gpu._stages.spectral import spectral_labels


class Reading(NamedTuple):
    """A way to look for thin structure."""

    seed_size: int
    max_dimension: int
    thickness: float
    share: float  # of the points that its patches must explain


USUAL = Reading(16, MAX_DIMENSION, THIN, 0.5)
FINE_CURVES = Reading(8, 1, 0.15, 0.9)  # wires so close that the usual seeds take them for a ribbon
THICK_CURVES = Reading(64, 1, 0.45, 0.95)  # curves that cross again before they have become thin
MIN_SEEDED_SHARE = 0.1
MOSTLY_CURVES = 0.3
MAX_STRAIN = 0.05  # share of points forced into a cluster, beyond which another reading is tried
PROBE = 20_000  # points that answer a yes-or-no question about a large cloud
CLEAN_CUT = 0.005  # share of a cluster's edge weight that may leave it, for it to be clearly apart


@dataclass
class Result:
    labels: Array  # one per distinct point, in any numbering; -1 is clutter
    graph: Sparse
    nodes: Array  # the graph's node for each distinct point
    settings: dict[str, Any]
    patches: Patches | None = None
    patch_labels: Array | None = None
    basis: Array | None = None  # of the coordinates that the patches live in
    strain: float = 0.0


@dataclass
class Job:
    backend: Backend
    options: Options
    verbose: bool = False
    timings: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        if self.verbose:
            print(f"{name} ...", file=sys.stderr, flush=True)
        start = time.perf_counter()
        yield
        self.backend.synchronize()
        self.timings[name] = self.timings.get(name, 0.0) + time.perf_counter() - start

    def run(self, cloud: Cloud) -> Result:
        points, count = cloud.points, self.options.n_clusters
        if count is not None and count > len(points):
            raise ValueError(
                f"n_clusters={count} is more than the {len(points)} distinct points in X "
                f"(n_samples={len(cloud.inverse)}). Ask for fewer clusters."
            )
        basis = leading_axes(self.backend, points)
        if self.options.affinity == "path":
            return self._by_paths(cloud, basis)
        result = self._by_patches(cloud, basis)
        if result is None or (result.strain > MAX_STRAIN and self._falls_apart(points)):
            return self._by_paths(cloud, basis) if self.options.given else self._by_neighbors(points)
        return result

    def _by_patches(self, cloud: Cloud, basis: Array | None) -> Result | None:
        """The first reading that fits the count without strain, or else the usual one."""
        if cloud.points.shape[1] > 3 and not len(self._probe(cloud, basis)):
            return None
        points, rows = self._in_space(cloud.points, basis)
        usual = self._seeds(points, USUAL, cloud)
        curved = int(usual.sizes[usual.dimensions == 1].sum()) / max(int(usual.sizes.sum()), 1)
        readings = [FINE_CURVES, USUAL] if MOSTLY_CURVES < curved < 1 else [USUAL, FINE_CURVES]
        best = None
        for reading in [*readings, THICK_CURVES] if self.options.n_clusters else readings[: readings.index(USUAL) + 1]:
            seeds = usual if reading is USUAL else self._seeds(points, reading, cloud)
            result = self._read(points, seeds, reading, cloud.scale)
            if result and (result.strain < min(best.strain if best else 1, 0.25) or (not best and reading is not THICK_CURVES)):
                best = result
            if best and best.strain <= MAX_STRAIN:
                break
        return best and replace(best, labels=best.labels[rows], nodes=best.nodes[rows], basis=basis)

    def _read(self, points: Array, seeds: Seeds, reading: Reading, scale: float) -> Result | None:
        backend, options = self.backend, self.options
        share = reading.share if options.n_clusters or not len(seeds) or _dimension(seeds) == 1 else MIN_SEEDED_SHARE
        if int(seeds.sizes.sum()) <= share / 2 * len(points):
            return None
        rule = options.rule(_patch_rule(seeds))
        with self.stage("patches"):
            atlas = build_atlas(backend, points, seeds, rule.in_units_of(scale))
        if atlas is None or len(atlas.patches) <= (options.n_clusters or 0) or float(atlas.explained.mean()) < share:
            return None
        with self.stage("clusters"):
            if options.n_clusters is None:
                clusters = natural_clusters(backend, atlas)
            else:
                clusters = exact_clusters(backend, points, atlas, options.n_clusters, options.laplacian, options.seed)
            graph = patch_graph(backend, atlas)
        settings = _patch_settings(backend, atlas, scale) | _given(rule) | {"seed_size": reading.seed_size}
        return clusters and Result(clusters.labels, graph, atlas.homes, settings, atlas.patches, clusters.patch_labels, strain=clusters.strain)

    def _in_space(self, points: Array, basis: Array | None) -> tuple[Array, Array | None]:
        """Projected points in space-filling order, and the row that each original point moved to."""
        if basis is None:
            return points, slice(None)
        points = project(self.backend, points, basis)
        order = spatial_order(self.backend, points)
        return points[order], self.backend.xp.argsort(order)

    def _probe(self, cloud: Cloud, basis: Array | None) -> Seeds:
        """Seeds of a sample, which tell cheaply whether there is thin structure and of what dimension."""
        sample = self.backend.xp.ascontiguousarray(cloud.points[:: -(-len(cloud.points) // PROBE)])
        return self._seeds(self._in_space(sample, basis)[0], USUAL, cloud)

    def _seeds(self, points: Array, reading: Reading, cloud: Cloud) -> Seeds:
        d = points.shape[1]
        room = d - 1 - (cloud.metric == "cosine" and d == cloud.points.shape[1])  # the unit sphere is no find
        most = min(reading.max_dimension, room)
        seeds = find_seeds(self.backend, points, reading.seed_size, most, reading.thickness, self.options.neighbors)
        if int(seeds.sizes.sum()) < MIN_SEEDED_SHARE * len(points):
            return seeds[:0]
        return weave(self.backend, points, seeds) if most > 1 else seeds

    def _falls_apart(self, points: Array) -> bool:
        """Whether empty space alone parts the cloud into the count."""
        backend, count = self.backend, self.options.n_clusters
        sample = backend.xp.ascontiguousarray(points[:: -(-len(points) // PROBE)])
        near = nearest_others(backend, sample, 6, self.options.neighbors)[0]
        heads = backend.xp.repeat(backend.xp.arange(len(sample), dtype=near.dtype), 6)
        sizes = backend.xp.bincount(components(backend, len(sample), heads, near.ravel())[1])
        return count is not None and int((sizes > 0.05 * len(sample) / count).sum()) == count

    def _by_neighbors(self, points: Array) -> Result:
        backend, options = self.backend, self.options
        with self.stage("graph"):
            graph, settings = neighbor_graph(backend, points, options.n_clusters, options.neighbors)
        with self.stage("spectral"):
            labels = cut_labels(backend, graph, points, options.n_clusters, options.laplacian, options.seed)
        return Result(labels, graph, backend.xp.arange(len(points)), {"model": "neighbors"} | settings)

    def _by_paths(self, cloud: Cloud, basis: Array | None) -> Result:
        """The method as published."""
        backend, options, points = self.backend, self.options, cloud.points
        with self.stage("graph"):
            rule = options.rule(_published_rule(self._probe(cloud, basis), len(points)))
            heads, tails = annular_edges(backend, points, rule.in_units_of(cloud.scale), options.neighbors)
            graph = symmetric_graph(backend, len(points), heads, tails, backend.xp.ones(len(heads)))
        with self.stage("spectral"):
            if options.n_clusters is None:
                labels = cut_labels(backend, graph, points, None, options.laplacian, options.seed)
            else:
                labels = spectral_labels(backend, graph, points, options.n_clusters, options.laplacian, options.seed)
        return Result(labels, graph, backend.xp.arange(len(points)), {"model": "paths"} | _given(rule))


def _dimension(seeds: Seeds) -> int:
    """The highest dimension that is more than an accident."""
    return max(m for m in range(1, MAX_DIMENSION + 1) if float((seeds.dimensions >= m).mean()) > 0.1)


def _patch_rule(seeds: Seeds) -> PathRule:
    """The annulus begins where patches stop being rivals. Hops go to the 4m nearest, about one ring."""
    return PathRule(25.0, 3 * RIVALS, RIVALS, 4 * _dimension(seeds))


def _published_rule(seeds: Seeds, n: int) -> PathRule:
    """The authors' 6 : 4 : 1 with 5 · 2^m hops. Without thin structure cones are empty, so hops are edges."""
    if not len(seeds):
        return PathRule(60.0, 10, 0, 10)
    kappa = max(2, min(5 * 2 ** _dimension(seeds), n // 50))
    return PathRule(10.0, 6 * kappa, 4 * kappa, kappa)


def _given(rule: PathRule) -> dict[str, Any]:
    return {name: value for name, value in asdict(rule).items() if value is not None}


def _patch_settings(backend: Backend, atlas: Atlas, scale: float) -> dict[str, Any]:
    xp, patches = backend.xp, atlas.patches
    return {
        "model": "patches",
        "patches": len(patches),
        "pieces": atlas.count,
        "dimension": int(xp.median(patches.dimensions)),
        "noise": math.sqrt(xp.median(patches.charts.noises)) * scale,
        "patch_radius": 2 * math.sqrt(xp.median(patches.extents.variances[:, 0])) * scale,
    }
