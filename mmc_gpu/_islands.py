"""A second opinion on a given count: whether empty space alone parts the cloud into that many islands."""

from __future__ import annotations

from mmc_gpu._arrays.components import components
from mmc_gpu._arrays.groups import renumber, tally
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.projection import probe
from mmc_gpu._job import Job, Result
from mmc_gpu._readings import EASY_STRAIN
from mmc_gpu._search.neighbors import build_index, nearest_others
from mmc_gpu._spectral.affinity import symmetric_graph

NEIGHBORS = (12, 6, 3)  # from enough to hold a random sample together to few enough to part a spiral
FEW_PATCHES = 25  # per cluster; so coarse an atlas misplaces points that plain neighbours get right
SMALLEST = 0.2  # share of an average cluster from which a group of points is an island
ASHORE = 0.95  # share of the points on islands; with more strays than that, gaps prove nothing
ALIKE = 0.8  # share of each island that carries one label, if islands and clusters are the same


def prefer_islands(job: Job, points: Array, result: Result) -> Result:
    """The islands, if `result` fits the count badly or differs from them only by slips; else `result`."""
    backend, count = job.backend, job.options.n_clusters or 0
    is_strained = result.strain > EASY_STRAIN
    if count < 2 or not (is_strained or result.graph.shape[0] < FEW_PATCHES * count):
        return result
    xp, sample = backend.xp, backend.xp.ascontiguousarray(points[probe(points)])
    near, squared = nearest_others(backend, sample, min(max(NEIGHBORS), len(sample) - 1), "exact")
    for k in (min(k, near.shape[1]) for k in NEIGHBORS):
        heads, slots = xp.nonzero(squared[:, :k] <= squared[:, k - 1][near[:, :k]])  # mutual neighbours
        heads, tails = heads.astype(xp.int32), near[heads, slots]
        found, islands = components(backend, len(sample), heads, tails)
        large = tally(backend, islands, found) >= SMALLEST * len(sample) / count
        islands = renumber(backend, large)[islands]
        ashore = xp.flatnonzero(islands >= 0)
        if int(large.sum()) != count or len(ashore) < ASHORE * len(sample):
            continue
        if not (
            is_strained
            or _differ_by_slips(backend, islands[ashore], result.labels[probe(points)][ashore], count)
        ):
            break
        nodes = ashore[build_index(backend, sample[ashore], "exact").query(points, 1)[0][:, 0]]
        graph = symmetric_graph(backend, len(sample), heads, tails, xp.ones(len(heads)))
        return Result(islands[nodes], graph, nodes, {"model": "islands", "n_neighbors": k})
    return result


def _differ_by_slips(backend: Backend, islands: Array, labels: Array, count: int) -> bool:
    """Whether labels and islands nearly agree. More than slips means that islands were joined on purpose."""
    keys, sizes = backend.xp.unique(islands.astype("int64") * count + labels, return_counts=True)
    shares = sizes / backend.xp.maximum(
        tally(backend, islands, count)[keys // count], tally(backend, labels, count)[keys % count]
    )
    return int((shares >= ALIKE).sum()) == count < len(keys)
