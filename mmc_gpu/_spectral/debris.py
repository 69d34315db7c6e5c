"""Disarm tiny sealed groups, such as near-duplicates. Each would take an eigenvector or a label."""

from __future__ import annotations

from mmc_gpu._arrays.draws import uniform
from mmc_gpu._arrays.groups import tally
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral import weighted
from mmc_gpu._spectral.affinity import on_grid
from mmc_gpu._spectral.kmeans import nearest
from mmc_gpu._spectral.walks import Walk

DEBRIS = 0.03  # a sealed group under this share of an average cluster is not a cluster
STEPS = 10  # of a walk; enough to leave any group that is not sealed
PROBES = 12  # columns of noise, which give a variance to within about 40%
UNUSUAL = 4.0  # times the median variance; on curves and surfaces every walk stays close to home
STRANDED = 0.25  # a node left with this share of its links belonged with the group
PASSES = 3  # taking out a group can seal its neighbours, and the noise misses a few


def tie_debris(backend: Backend, graph: Sparse, points: Array, cluster_size: float, method: str) -> Sparse:
    """The graph in which each point of such a group hangs on the nearest ordinary point."""
    xp, n = backend.xp, len(points)
    is_free = xp.ones(n, dtype=bool)
    for seed in range(PASSES):
        is_trapped = _trapped(backend, graph, is_free, DEBRIS * cluster_size, seed)
        if not bool(is_trapped.any()):
            break
        is_free &= ~is_trapped
    degree = _degrees_among(backend, graph, is_free)
    is_free &= degree > STRANDED * weighted.degrees(backend, graph)
    found, piece = weighted.pieces(backend, graph, is_free)
    sizes = tally(backend, piece, found)
    is_core = (sizes >= DEBRIS * xp.minimum(sizes.max(), cluster_size))[piece]
    if bool((is_core & is_free).all()):
        return graph
    debris, core = (xp.flatnonzero(mask).astype(xp.int32) for mask in (~is_core, is_core))
    ties = debris, debris, degree[:0]
    if len(debris):
        hosts = core[nearest(backend, points[core], points[debris], method)[0]]
        # Ties that outweighed their host's other links would make a new sealed group.
        weights = on_grid(backend, degree[hosts] / tally(backend, hosts, n)[hosts], float(degree.max()))
        ties = debris[weights > 0], hosts[weights > 0], weights[weights > 0]
    kept = xp.where(is_core & is_free, xp.arange(n), -1)
    edges = list(weighted.crossings(backend, graph, kept, kept, is_once=True))
    for at, tie in enumerate(ties):
        edges[at] = xp.concatenate([edges[at], tie])
    return weighted.undirected(backend, n, edges)


def _degrees_among(backend: Backend, graph: Sparse, is_free: Array) -> Array:
    return is_free * weighted.multiply(backend, graph, is_free[:, None])[:, 0]


def _trapped(backend: Backend, graph: Sparse, is_free: Array, smallest: float, seed: int) -> Array:
    """Mark where a walk on the free nodes stays among fewer than `smallest` of them, unlike most walks.

    Noise that is averaged along the walk keeps a variance of one over the number of nodes it reaches.
    """
    xp, n = backend.xp, graph.shape[0]
    degree = _degrees_among(backend, graph, is_free)
    inverse = 1 / xp.where(degree > 0, degree, xp.inf)
    noise = xp.sign(uniform(backend, n * PROBES, seed).reshape(n, PROBES) - 0.5) * xp.sqrt(inverse)[:, None]
    # A walk that never paused would swap the values of a pair and not mix them.
    noise = Walk(weighted.Rows.of(graph), xp.zeros(n), inverse).power(backend, noise, STEPS, pause=0.25)
    variance = degree * (noise * noise).mean(axis=1)
    return (variance * smallest > 1) & (variance > UNUSUAL * xp.median(variance))
