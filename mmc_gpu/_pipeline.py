"""Choose the route, on evidence: an atlas, tangents, plain neighbours, or the method as published."""

from __future__ import annotations

from typing import Any

import numpy as np

from mmc_gpu._arrays.batches import require_memory
from mmc_gpu._atlas.route import read_atlas, thin_dimension
from mmc_gpu._cloud.graphs import checked_edges
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu._cloud.projection import LEVEL, MAX_AXES, leading_axes, space_of
from mmc_gpu._cloud.validation import checked_weights
from mmc_gpu._job import Job, Model
from mmc_gpu._paths.graph import PathRule, annular_edges
from mmc_gpu._spectral.affinity import symmetric_graph
from mmc_gpu._tangents.route import read_tangents
from mmc_gpu._themes.model import GraphModel
from mmc_gpu._themes.route import find_places, read_themes

# The peak of each route, per point, as tracemalloc shows it on the CPU.
PATCH_BYTES, PATH_BYTES = 550, 1500
# The share of a cloud that must be thin. Beyond three dimensions, the rest is other classes.
IN_SPACE, IN_EMBEDDINGS = 0.5, 0.7
CHARTED = 1000  # points that curved charts need; flats do better with fewer


def run(job: Job, cloud: Cloud) -> tuple[Cloud, Model]:
    """The model, and the cloud of its points, in which near-copies may have become one."""
    if job.options.affinity == "neighbors":
        cloud, lists = find_places(job, cloud)
        return cloud, read_themes(job, cloud, lists)
    with job.stage("prepare"):
        basis = leading_axes(job.backend, cloud)
    if job.options.affinity == "path":
        sample = space_of(job.backend, cloud, basis, is_probe=True)
        return cloud, _by_paths(job, cloud, thin_dimension(job, sample, IN_SPACE / 2))

    # The atlas goes first where its few axes hold the whole cloud, or where the options speak of it.
    options, axes = job.options, cloud.points.shape[1] if basis is None else basis.shape[1]
    is_for_atlas = options.dimensions is not None or options.tolerance is not None
    is_whole = (
        basis is None or axes <= 3 or (axes < MAX_AXES and len(cloud.points) >= CHARTED) or is_for_atlas
    )
    if is_whole and (model := _by_atlas(job, cloud, basis)):
        return cloud, model
    (cloud, lists), model = find_places(job, cloud), None
    if axes > 3 and not is_for_atlas:
        with job.stage("tangents"):
            model = read_tangents(job.backend, cloud, *lists, options)
    model = model or (None if is_whole else _by_atlas(job, cloud, basis))
    return cloud, model or read_themes(job, cloud, lists, basis)


def run_on_graph(job: Job, X: Any, sample_weight: Any) -> tuple[Cloud, Model]:
    backend = job.backend
    with job.stage("graph"):
        n, *edges = checked_edges(backend, X)
        cloud = Cloud.of_nodes(backend, n, checked_weights(backend, sample_weight, n))
        graph = symmetric_graph(backend, n, *edges)
    return cloud, GraphModel(graph, {"model": "precomputed"}, None, cloud.copies(backend), job.options)


def _by_atlas(job: Job, cloud: Cloud, basis: np.ndarray | None) -> Model | None:
    """The cloud's curves and surfaces, or None if it is not made of those."""
    backend, options, d = job.backend, job.options, cloud.points.shape[1]
    axes, is_open = d if basis is None else basis.shape[1], options.n_clusters is None
    needed = IN_EMBEDDINGS if d > 3 else IN_SPACE
    is_told = options.dimensions is not None
    # Fitting all of an embedding would take longer than clustering it.
    if axes > 3 and not is_told:
        sample = space_of(backend, cloud, basis, is_probe=True)
        if not thin_dimension(job, sample, needed / 2):
            return None
    require_memory(backend, len(cloud.points), PATCH_BYTES * max(axes / 3, 1) ** 2)
    is_scan = is_open and d == axes == 3  # whose rest may be forest
    space = space_of(backend, cloud, basis)
    model = read_atlas(job, space, 0.0 if is_told or is_scan else needed)
    if not model and is_open and axes <= 2 and (axes < d or d == 1) and space.dropped <= LEVEL**2:
        # The cloud fills a line or a plane. Beside an empty axis, that is thin too.
        basis = np.ones((1, 1)) if basis is None else basis
        model = read_atlas(job, space_of(backend, cloud, np.c_[basis, 0 * basis[:, 0]]), needed)
    return model


def _by_paths(job: Job, cloud: Cloud, dimension: int) -> Model:
    backend, options, points = job.backend, job.options, cloud.points
    require_memory(backend, len(points), PATH_BYTES)
    rule = options.rule(_published_rule(dimension, len(points)))
    with job.stage("graph"):
        heads, tails = annular_edges(backend, points, rule.in_units_of(cloud.scale), options.neighbors)
        graph = symmetric_graph(backend, len(points), heads, tails, backend.xp.ones(len(heads)))
    return GraphModel(
        graph,
        {"model": "paths"} | rule.as_dict(),
        points,
        cloud.copies(backend),
        options,
    )


def _published_rule(dimension: int, n: int) -> PathRule:
    """The authors' 6 : 4 : 1 with κ = 5 · 2^m. Without thin structure cones are empty, so hops are edges."""
    if not dimension:
        return PathRule(60.0, 10, 0, 10)
    # Small samples need smaller neighbourhoods, and so a wider cone to find a path in.
    kappa = max(2, min(5 * 2**dimension, max(10, n // 300), n // 50))
    return PathRule(10.0 if kappa == 5 * 2**dimension else 15.0, 6 * kappa, 4 * kappa, kappa)
