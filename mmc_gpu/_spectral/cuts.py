"""Our own labelling of a graph: propose partitions from its eigenvectors, and judge them by their cuts."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mmc_gpu._arrays.groups import count_pairs
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._options import Options
from mmc_gpu._spectral import weighted
from mmc_gpu._spectral.affinity import graph_of_points
from mmc_gpu._spectral.eigen import node_mass
from mmc_gpu._spectral.filtering import filtered_modes
from mmc_gpu._spectral.hierarchy import merge
from mmc_gpu._spectral.kmeans import kmeans, means, nearest
from mmc_gpu._spectral.partition import Network, Parts, coarsen, refine
from mmc_gpu._spectral.spectral import DEBRIS, Core, label_core, modes

MOST_NODES = 100_000  # larger graphs are coarsened first, which is much quicker and a little less accurate
MOST_ENTRIES = 6_000_000  # of the block of eigenvectors; many clusters get fewer nodes each
MOST_CLUSTERS = 300  # beyond it too few nodes would be left to each, and we only merge
EXTRA_VECTORS = 6  # a long cluster spends several vectors on its own length
DIFFUSION = 0.75  # the walk's time, in units of the relaxation time of the first vector past the count
CLEARLY_CHEAPER = 0.45  # cuts of real data vary twofold among equally good partitions
SMALLEST_RIVAL = 0.05  # share of an average cluster; cutting off specks is cheap and proves nothing
STRAIGHT_ALLOWANCE = 2.5  # a border that winds through chance gaps is up to this much cheaper than the true


def cut_labels(
    backend: Backend, graph: Sparse, points: Array, count: int, laplacian: str, seed: int
) -> Array:
    """Exactly `count` labels. Components share one only when they outnumber them. `points` may be None."""

    def split(core: Core) -> Array:
        if core.found == count:
            return core.piece
        whole = Network(backend, core.graph, node_mass(backend, core.graph, laplacian), seed)
        labels = _partition(whole, count, core.piece if core.found > 1 else None)
        return labels if points is None else _straighten(whole, labels, count, points[core.nodes], core.piece)

    # Without points, nothing has tied the specks to their surroundings.
    return label_core(
        backend, graph, points, count, DEBRIS * graph.shape[0] / count * (points is None), split
    )


def cut_points(backend: Backend, points: Array, count: int, options: Options) -> Array:
    """The same from the points' neighbours, for a route that has too few nodes of its own."""
    graph = graph_of_points(backend, points, len(points) / count, options.neighbors)
    return cut_labels(backend, graph, points, count, options.laplacian, options.seed)


def _partition(network: Network, count: int, piece: Array) -> Array:
    """Solve on a coarse copy of the graph, and refine the borders on the way back. One `piece` is None."""
    if count > MOST_CLUSTERS:
        return refine(network, merge(network, count), count)
    if step := coarsen(network, min(MOST_NODES, MOST_ENTRIES // (2 * count))):
        coarse, parts = step
        if len(coarse) >= count:
            piece = None if piece is None else weighted.pieces(network.backend, coarse.graph)[1]
            return refine(network, _partition(coarse, count, piece)[parts], count)
    if len(network) == count:
        return network.backend.xp.arange(count, dtype="int32")
    rivals = [_settle(network, *proposal, count, piece) for proposal in _proposals(network, count)]
    rivals.append(merge(network, count))
    parts = network.measure(rivals, count)
    costs = _costs(parts)
    costs[1:][parts.sizes[1:].min(axis=1) < SMALLEST_RIVAL * len(network) / count] = np.inf
    costs[0] *= CLEARLY_CHEAPER
    return rivals[costs.argmin()]


def _proposals(network: Network, count: int) -> Iterator[tuple[Array, int]]:
    """Partitions and their numbers of parts, which are `count` or more. The most trusted is first."""
    backend, xp, seed = network.backend, network.backend.xp, network.seed
    width = min(len(network), count + max(count, EXTRA_VECTORS))
    values, vectors = filtered_modes(network, width) or modes(
        backend, network.graph, network.mass, width, seed
    )
    # Where a short random walk from each node ends. Fading the vectors out, in place of stopping at
    # `count`, keeps tight little groups from crowding out the classes.
    walks = (vectors * xp.exp(-DIFFUSION * values / xp.maximum(values[count], 1e-300)))[:, : 2 * count]
    yield kmeans(backend, _directions(backend, walks), count, seed), count
    # The next finds a small cluster among large ones. The last follows long ones, as does the tree.
    yield kmeans(backend, vectors[:, :count], count, seed, restarts=2), count
    yield kmeans(backend, _directions(backend, vectors), width, seed, restarts=1), width


def _directions(backend: Backend, rows: Array) -> Array:
    return rows / backend.xp.linalg.norm(rows, axis=1, keepdims=True)


def _settle(network: Network, labels: Array, found: int, count: int, piece: Array) -> Array:
    """Divide the parts that span components, then merge down to `count`."""
    if piece is not None:
        _, _, sizes, labels = count_pairs(network.backend, labels, piece)
        labels, found = labels.astype("int32"), len(sizes)
    return labels if found == count else merge(network.contract(labels, found), count)[labels]


def _costs(parts: Parts) -> np.ndarray:
    """The normalised cut, but with the mean cut for every part, so that a sealed speck is no bargain."""
    return parts.cuts.mean(axis=1) * (1 / parts.masses).sum(axis=1)


def _straighten(network: Network, labels: Array, count: int, points: Array, piece: Array) -> Array:
    """Label by the nearest mean unless the graph objects, which is best for round clusters that overlap."""
    backend, xp = network.backend, network.backend.xp
    rounds, home = [labels], xp.empty(count, dtype=piece.dtype)
    home[labels] = piece
    for _ in range(2):
        centres = means(backend, points, rounds[-1], count).astype(points.dtype)
        closest, _ = nearest(backend, centres, points, "exact")
        rounds.append(xp.where(home[closest] == piece, closest, labels))
    if not (parts := network.measure(rounds, count)).sizes.all():
        return labels
    costs = _costs(parts)
    return rounds[-1] if costs[-1] < STRAIGHT_ALLOWANCE * costs[0] else labels
