"""From distinct points to labels: by patches, by plain neighbours, or by the method as published."""

from __future__ import annotations

from dataclasses import replace

from mmc_gpu._arrays.batches import require_memory
from mmc_gpu._backends import Array
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu._cloud.projection import leading_axes, probe, space_of
from mmc_gpu._islands import prefer_islands
from mmc_gpu._job import Job, Result
from mmc_gpu._paths.graph import PathRule, annular_edges
from mmc_gpu._readings import MIN_GROUND, USUAL, read_patches, seeds_of
from mmc_gpu._spectral.affinity import neighbor_graph, symmetric_graph
from mmc_gpu._spectral.cuts import cut_labels
from mmc_gpu._spectral.spectral import spectral_labels

# The peak of each route, per point, as tracemalloc shows it on the CPU.
PATCH_BYTES, PATH_BYTES, NEIGHBOR_BYTES = 350, 1500, 3300


def run(job: Job, cloud: Cloud) -> Result:
    count = job.options.n_clusters
    if count is not None and count > len(cloud.points):
        raise ValueError(
            f"n_clusters={count} is more than the {len(cloud.points)} distinct points in X "
            f"(n_samples={len(cloud.inverse)}). Ask for fewer clusters."
        )
    with job.stage("prepare"):
        basis = leading_axes(job.backend, cloud.points)
    if job.options.affinity == "tangent":
        if (result := _by_patches(job, cloud, basis)) is not None:
            return prefer_islands(job, cloud.points, result)
        if not job.options.given:
            result = _by_neighbors(job, cloud.points)
            # In space a gap is sure evidence, and a wide neighbourhood can jump it.
            return (
                prefer_islands(job, cloud.points, replace(result, strain=1))
                if cloud.points.shape[1] <= 3
                else result
            )
    return _by_paths(job, cloud, _thin_dimension(job, cloud, basis))


def _by_patches(job: Job, cloud: Cloud, basis: Array | None) -> Result | None:
    backend, axes = job.backend, (cloud.points if basis is None else basis).shape[1]
    # Searching all of an embedding for seeds would take longer than clustering it.
    if axes > 3 and not _thin_dimension(job, cloud, basis):
        return None
    require_memory(backend, len(cloud.points), PATCH_BYTES * max(axes / 3, 1) ** 2)
    result = read_patches(job, space_of(backend, cloud, basis))
    if result is None and job.options.n_clusters is None and basis is not None and axes <= 2:
        # The cloud fills a line or a plane. Beside an empty axis, that is thin too.
        spare = backend.xp.concatenate([basis, 0 * basis[:, :1]], axis=1)
        return read_patches(job, space_of(backend, cloud, spare))
    return result


def _thin_dimension(job: Job, cloud: Cloud, basis: Array | None) -> int:
    """The dimension of the curves or surfaces in a sample, or 0 if there are none."""
    space = space_of(job.backend, cloud, basis, probe(cloud.points))
    seeds = seeds_of(job, space, USUAL)
    return seeds.dimension if int(seeds.sizes.sum()) >= MIN_GROUND * len(space.points) else 0


def _by_neighbors(job: Job, points: Array) -> Result:
    backend, options = job.backend, job.options
    require_memory(backend, len(points), NEIGHBOR_BYTES)
    with job.stage("graph"):
        graph, settings = neighbor_graph(backend, points, options.n_clusters, options.neighbors)
    with job.stage("spectral"):
        labels = cut_labels(backend, graph, points, options.n_clusters, options.laplacian, options.seed)
    return Result(labels, graph, backend.xp.arange(len(points)), {"model": "neighbors"} | settings)


def _by_paths(job: Job, cloud: Cloud, dimension: int) -> Result:
    backend, options, points = job.backend, job.options, cloud.points
    require_memory(backend, len(points), PATH_BYTES)
    rule = options.rule(_published_rule(dimension, len(points)))
    with job.stage("graph"):
        heads, tails = annular_edges(backend, points, rule.in_units_of(cloud.scale), options.neighbors)
        graph = symmetric_graph(backend, len(points), heads, tails, backend.xp.ones(len(heads)))
    with job.stage("spectral"):
        if options.n_clusters is None:  # the paper has no rule for the count
            labels = cut_labels(backend, graph, points, None, options.laplacian, options.seed)
        else:
            labels = spectral_labels(
                backend, graph, points, options.n_clusters, options.laplacian, options.seed
            )
    return Result(labels, graph, backend.xp.arange(len(points)), {"model": "paths"} | rule.as_dict())


def _published_rule(dimension: int, n: int) -> PathRule:
    """The authors' 6 : 4 : 1 with κ = 5 · 2^m. Without thin structure cones are empty, so hops are edges."""
    if not dimension:
        return PathRule(60.0, 10, 0, 10)
    # Small samples need smaller neighbourhoods, and so a wider cone to find a path in.
    kappa = max(2, min(5 * 2**dimension, max(10, n // 300), n // 50))
    return PathRule(10.0 if kappa == 5 * 2**dimension else 15.0, 6 * kappa, 4 * kappa, kappa)
