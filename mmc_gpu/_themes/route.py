"""The route through the graph of neighbours, and the evidence for whitening the points first."""

from __future__ import annotations

import numpy as np

from mmc_gpu._arrays.batches import require_memory
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.copies import Lists, merge_copies
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu._cloud.reach import Reach
from mmc_gpu._cloud.whitening import Whitening
from mmc_gpu._job import Job
from mmc_gpu._search.neighbors import build_index, list_others, nearest_others
from mmc_gpu._spectral import weighted
from mmc_gpu._spectral.affinity import (
    MOST_NEIGHBORS,
    REACHES,
    graph_of_points,
    neighbor_count,
    neighbor_graph,
)
from mmc_gpu._spectral.hierarchy import merge
from mmc_gpu._spectral.partition import Network
from mmc_gpu._themes import constants as c
from mmc_gpu._themes.model import GraphModel

NEIGHBOR_BYTES = 1500  # the peak per point, as tracemalloc shows it on the CPU


def find_places(job: Job, cloud: Cloud) -> tuple[Cloud, Lists]:
    """The cloud without its near-copies, and its points' lists of nearest others."""
    backend, options, n = job.backend, job.options, len(cloud.points)
    k = min(options.n_neighbors or MOST_NEIGHBORS, n - 1)
    require_memory(backend, n, NEIGHBOR_BYTES * max(k / MOST_NEIGHBORS, 1))
    with job.stage("graph"):
        index = build_index(backend, cloud.points, options.neighbors)
        lists = list_others(backend, index, cloud.points, k)
        smallest = min(c.SMALLEST, options.min_cluster_size or c.SMALLEST, n // (options.n_clusters or 1))
        merged = merge_copies(backend, cloud, index, lists, smallest, options.neighbors)
    return merged if len(merged[0].points) >= (options.n_clusters or 0) else (cloud, lists)


def read_themes(job: Job, cloud: Cloud, lists: Lists, leading: np.ndarray | None = None) -> GraphModel:
    """With the cloud's `leading` axes, whitening is tried too."""
    backend, options, points, n = job.backend, job.options, cloud.points, len(cloud.points)
    size: float | None = options.n_clusters and n / int(options.n_clusters)
    if _has_tiny_groups(backend, lists[1], options.min_cluster_size or c.SMALLEST):  # long lists drown them
        size = c.SMALLEST + (options.min_cluster_size or 0)
    (k, reach), gap = neighbor_count(n, size), 1.0 if size else c.GAP
    if options.n_neighbors:
        k, reach = lists[0].shape[1], max(1.0, options.n_neighbors / REACHES)
    settings = {"model": "neighbors", "n_neighbors": k}
    with job.stage("graph"):
        if whitening := None if leading is None else _whitening(backend, cloud, leading):
            points, settings["whitened"] = whitening.apply(backend, points), True
            lists = nearest_others(backend, points, lists[0].shape[1], options.neighbors)
        limits, (graph, overlaps) = Reach.of(backend, *lists), neighbor_graph(backend, *lists, k, reach, gap)
    return GraphModel(graph, settings, points, cloud.copies(backend), options, limits, overlaps, whitening)


def _has_tiny_groups(backend: Backend, squared: Array, smallest: int) -> bool:
    """Whether the typical point's list leaps after a group that is allowed, but under the default size."""
    ranks = range(max(smallest - 1, 1), min(c.SMALLEST - 1, squared.shape[1]))
    return any(
        float(backend.xp.median(squared[:, at - 1] / (squared[:, at] + 1e-30))) < c.LEAP for at in ranks
    )


def _whitening(backend: Backend, cloud: Cloud, leading: np.ndarray) -> Whitening | None:
    """It applies if a sample then falls into parts more cleanly."""
    if not (whitening := Whitening.of(backend, cloud, leading)):
        return None
    sample = backend.xp.ascontiguousarray(cloud.points[:: -(-len(cloud.points) // c.TRIAL)])
    before, after = (_leak(backend, each) for each in (sample, whitening.apply(backend, sample)))
    return whitening if after < c.CLEANER * before else None


def _leak(backend: Backend, points: Array) -> float:
    """The share of the weight that is cut by parts of a fixed size, over that which chance would cut."""
    graph = graph_of_points(backend, points)
    network = Network(backend, graph, weighted.degrees(backend, graph), 0)
    labels = merge(network, max(len(points) // c.TRIAL_PART, 2))
    parts = network.measure([labels], len(points))
    total = parts.masses.sum()
    return float(parts.cuts.sum() / (total - (parts.masses**2).sum() / total))
