"""Choose the route, once and on evidence: an atlas, plain neighbours, or the method as published."""

from __future__ import annotations

from mmc_gpu._arrays.batches import require_memory
from mmc_gpu._atlas.route import Survey, read_atlas, survey
from mmc_gpu._backends import Array
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu._cloud.projection import leading_axes, probe, space_of
from mmc_gpu._job import Job, Model
from mmc_gpu._paths.graph import PathRule, annular_edges
from mmc_gpu._spectral.affinity import neighbor_graph, symmetric_graph
from mmc_gpu._spectral.model import GraphModel

# The peak of each route, per point, as tracemalloc shows it on the CPU.
PATCH_BYTES, PATH_BYTES, NEIGHBOR_BYTES = 400, 1500, 3300
# The share of a cloud that seeds must cover. Beyond three dimensions, what they leave over is other classes.
IN_SPACE, IN_EMBEDDINGS = 0.5, 0.7


def run(job: Job, cloud: Cloud) -> Model:
    with job.stage("prepare"):
        basis = leading_axes(job.backend, cloud.points)
    if job.options.affinity == "path":
        sample = survey(job, space_of(job.backend, cloud, basis, probe(cloud.points)))
        return _by_paths(job, cloud, sample.dimension if sample.coverage >= IN_SPACE / 2 else 0)
    found = _thin_structure(job, cloud, basis)
    return (found and read_atlas(job, found)) or _by_neighbors(job, cloud.points)


def _thin_structure(job: Job, cloud: Cloud, basis: Array | None) -> Survey | None:
    """The seeds of the cloud's curves and surfaces, or None if it is not made of those."""
    backend, xp, options, d = job.backend, job.backend.xp, job.options, cloud.points.shape[1]
    axes, is_open = d if basis is None else basis.shape[1], options.n_clusters is None
    needed = IN_EMBEDDINGS if d > 3 else IN_SPACE
    is_told = options.dimensions is not None
    # Searching all of an embedding for seeds would take longer than clustering it.
    if (
        axes > 3
        and not is_told
        and survey(job, space_of(backend, cloud, basis, probe(cloud.points))).coverage < needed / 2
    ):
        return None
    require_memory(backend, len(cloud.points), PATCH_BYTES * max(axes / 3, 1) ** 2)
    found = survey(job, space_of(backend, cloud, basis))
    if found.coverage < needed and is_open and axes <= 2 and (axes < d or d == 1):
        # The cloud fills a line or a plane. Beside an empty axis, that is thin too.
        basis = xp.ones((1, 1)) if basis is None else basis
        found = survey(job, space_of(backend, cloud, xp.concatenate([basis, 0 * basis[:, :1]], axis=1)))
    is_scan = is_open and d == axes == 3  # whose rest may be forest
    return found if is_told or found.coverage >= needed or (is_scan and found.has_finds) else None


def _by_neighbors(job: Job, points: Array) -> Model:
    backend, options = job.backend, job.options
    require_memory(backend, len(points), NEIGHBOR_BYTES)
    with job.stage("graph"):
        graph, settings = neighbor_graph(backend, points, options.n_clusters, options.neighbors)
    return GraphModel(
        graph, backend.xp.arange(len(points)), {"model": "neighbors"} | settings, points, options
    )


def _by_paths(job: Job, cloud: Cloud, dimension: int) -> Model:
    backend, options, points = job.backend, job.options, cloud.points
    require_memory(backend, len(points), PATH_BYTES)
    rule = options.rule(_published_rule(dimension, len(points)))
    with job.stage("graph"):
        heads, tails = annular_edges(backend, points, rule.in_units_of(cloud.scale), options.neighbors)
        graph = symmetric_graph(backend, len(points), heads, tails, backend.xp.ones(len(heads)))
    return GraphModel(
        graph, backend.xp.arange(len(points)), {"model": "paths"} | rule.as_dict(), points, options
    )


def _published_rule(dimension: int, n: int) -> PathRule:
    """The authors' 6 : 4 : 1 with κ = 5 · 2^m. Without thin structure cones are empty, so hops are edges."""
    if not dimension:
        return PathRule(60.0, 10, 0, 10)
    # Small samples need smaller neighbourhoods, and so a wider cone to find a path in.
    kappa = max(2, min(5 * 2**dimension, max(10, n // 300), n // 50))
    return PathRule(10.0 if kappa == 5 * 2**dimension else 15.0, 6 * kappa, 4 * kappa, kappa)
