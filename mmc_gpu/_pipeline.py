"""From distinct points to labels: by patches, by plain neighbours, or by the method as published."""

from __future__ import annotations

from mmc_gpu._backends import Array, Backend
from mmc_gpu._job import Job, Result
from mmc_gpu._readings import EASY_STRAIN, MIN_GROUND, USUAL, read_patches, seeds_of
from mmc_gpu._stages.affinity import neighbor_graph, symmetric_graph
from mmc_gpu._stages.clumps import find_islands
from mmc_gpu._stages.cuts import cut_labels
from mmc_gpu._stages.graph import PathRule, annular_edges
from mmc_gpu._stages.groups import tally
from mmc_gpu._stages.prepare import Cloud
from mmc_gpu._stages.projection import leading_axes, space_of
from mmc_gpu._stages.spectral import spectral_labels

PROBE = 20_000  # points that answer a yes-or-no question about a large cloud
FEW_PATCHES = 12  # per cluster; so coarse an atlas misplaces the tips that plain neighbours get right
ISLAND = 0.05  # share of an average cluster from which a group of points counts as an island
ISLAND_NEIGHBORS = (12, 6, 3)  # from enough to hold a random sample together to few enough to part a spiral
ON_ISLANDS = 0.95  # share of the points; with more strays than that, gaps prove nothing
SAME_PARTS = 0.8  # share of each island that carries one label, if islands and clusters are the same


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
        # Searching all of an embedding for seeds would take longer than clustering it.
        if (
            cloud.points.shape[1] <= 3
            or _thin_dimension(job, cloud, basis)
            or (basis is not None and basis.shape[1] <= 2)
        ):
            result = read_patches(job, space_of(job.backend, cloud, basis))
            if (
                result is None
                and job.options.n_clusters is None
                and basis is not None
                and basis.shape[1] <= 2
            ):
                # The cloud fills a line or a plane. Beside an empty axis, that is thin too.
                spare = job.backend.xp.concatenate([basis, 0 * basis[:, :1]], axis=1)
                result = read_patches(job, space_of(job.backend, cloud, spare))
            if result is not None and not _gaps_say_more(job, cloud.points, result):
                return result
        if not job.options.given:
            return _by_neighbors(job, cloud.points)
    return _by_paths(job, cloud, _thin_dimension(job, cloud, basis))


def _probe(points: Array) -> slice:
    return slice(None, None, -(-len(points) // PROBE))


def _thin_dimension(job: Job, cloud: Cloud, basis: Array | None) -> int:
    """The dimension of the curves or surfaces in a sample, or 0 if there are none."""
    space = space_of(job.backend, cloud, basis, _probe(cloud.points))
    seeds = seeds_of(job, space, USUAL)
    return seeds.dimension if int(seeds.sizes.sum()) >= MIN_GROUND * len(space.points) else 0


def _gaps_say_more(job: Job, points: Array, result: Result) -> bool:
    """Whether empty space alone parts the cloud into the clusters, where the patches are weak evidence."""
    backend, count = job.backend, job.options.n_clusters
    is_strained, is_coarse = result.strain > EASY_STRAIN, result.graph.shape[0] < FEW_PATCHES * (count or 0)
    if count is None or count == 1 or not (is_strained or is_coarse):
        return False
    sample, labels = backend.xp.ascontiguousarray(points[_probe(points)]), result.labels[_probe(points)]
    for k in ISLAND_NEIGHBORS:
        found, islands = find_islands(backend, sample, k, ISLAND * len(sample) / count)
        if found == count and float((islands >= 0).mean()) >= ON_ISLANDS:
            return is_strained or _nearly_alike(backend, islands, labels, found)
    return False


def _nearly_alike(backend: Backend, islands: Array, labels: Array, count: int) -> bool:
    """Whether the labels follow the islands but for some slips, rather than joining islands on purpose."""
    table = tally(backend, (islands * count + labels)[islands >= 0], count * count).reshape(count, count)
    purity = min(float((table.max(axis) / (table.sum(axis) + 1e-9)).min()) for axis in (0, 1))
    return purity >= SAME_PARTS and int((table > 0).sum()) > count


def _by_neighbors(job: Job, points: Array) -> Result:
    backend, options = job.backend, job.options
    with job.stage("graph"):
        graph, settings = neighbor_graph(backend, points, options.n_clusters, options.neighbors)
    with job.stage("spectral"):
        labels = cut_labels(backend, graph, points, options.n_clusters, options.laplacian, options.seed)
    return Result(labels, graph, backend.xp.arange(len(points)), {"model": "neighbors"} | settings)


def _by_paths(job: Job, cloud: Cloud, dimension: int) -> Result:
    backend, options, points = job.backend, job.options, cloud.points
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
    kappa = max(2, min(5 * 2**dimension, n // 50))
    return PathRule(10.0, 6 * kappa, 4 * kappa, kappa)
