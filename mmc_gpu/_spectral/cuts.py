"""Our own labelling of a graph: propose partitions from its eigenvectors, and judge them by their cuts."""

from __future__ import annotations

from collections.abc import Iterator

from mmc_gpu._arrays.groups import count_pairs
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._options import Options
from mmc_gpu._spectral import weighted
from mmc_gpu._spectral.affinity import graph_of_points
from mmc_gpu._spectral.eigen import node_mass
from mmc_gpu._spectral.hierarchy import merge
from mmc_gpu._spectral.kmeans import kmeans, means, nearest
from mmc_gpu._spectral.partition import Network, coarsen, refine
from mmc_gpu._spectral.spectral import DEBRIS, label_core, modes

MOST_NODES = 100_000  # larger graphs are coarsened first, which is much quicker and a little less accurate
MOST_ENTRIES = 6_000_000  # of the block of eigenvectors; many clusters get fewer nodes each
MOST_CLUSTERS = 300  # beyond it too few nodes would be left to each, and we only merge
EXTRA_VECTORS = 6  # a long cluster spends several vectors on its own length
DIFFUSION = 0.75  # the walk's time, in units of the relaxation time of the first vector past the count
CLEARLY_CHEAPER = 0.45  # cuts of real data vary twofold among equally good partitions
SMALLEST_RIVAL = 0.05  # share of an average cluster; cutting off specks is cheap and proves nothing
STRAIGHT_ALLOWANCE = (
    2.5  # a border that winds through chance gaps is up to this much cheaper than the true one
)


def cut_labels(
    backend: Backend, graph: Sparse, points: Array, count: int, laplacian: str, seed: int
) -> Array:
    """Exactly `count` labels. Components share one only when they outnumber them. `points` may be None."""

    def split(core: Sparse, nodes: Array) -> Array:
        found, piece = weighted.pieces(backend, core)
        if found == count:
            return piece
        whole = Network(backend, core, node_mass(backend, core, laplacian), seed)
        labels = _partition(whole, count)
        return labels if points is None else _straighten(whole, labels, count, points[nodes], piece)

    # Without points, nothing has tied the specks to their surroundings.
    return label_core(
        backend, graph, points, count, DEBRIS * graph.shape[0] / count * (points is None), split
    )


def cut_points(backend: Backend, points: Array, count: int, options: Options) -> Array:
    """The same from the points' neighbours, for a route that has too few nodes of its own."""
    graph = graph_of_points(backend, points, len(points) / count, options.neighbors)
    return cut_labels(backend, graph, points, count, options.laplacian, options.seed)


def _partition(network: Network, count: int) -> Array:
    """Solve on a coarse copy of the graph, and refine the borders on the way back."""
    if count > MOST_CLUSTERS:
        return refine(network, merge(network, count), count)
    if step := coarsen(network, min(MOST_NODES, MOST_ENTRIES // (2 * count))):
        coarse, parts = step
        if len(coarse) >= count:
            return refine(network, _partition(coarse, count)[parts], count)
    if len(network) == count:
        return network.backend.xp.arange(count, dtype="int32")
    _, piece = weighted.pieces(network.backend, network.graph)
    first, *others = (_settle(network, labels, count, piece) for labels in _proposals(network, count))
    least = SMALLEST_RIVAL * len(network) / count
    rivals = [labels for labels in others if int(network.backend.xp.bincount(labels).min()) >= least]
    costs = [
        CLEARLY_CHEAPER * _cost(network, first, count),
        *(_cost(network, rival, count) for rival in rivals),
    ]
    return [first, *rivals][costs.index(min(costs))]


def _proposals(network: Network, count: int) -> Iterator[Array]:
    """Partitions into `count` parts or more, the most trusted first."""
    backend, xp, seed = network.backend, network.backend.xp, network.seed
    width = min(len(network), count + max(count, EXTRA_VECTORS))
    values, vectors = modes(backend, network.graph, network.mass, width, seed)
    # Where a short random walk from each node ends. Fading the vectors out, in place of stopping at
    # `count`, keeps tight little groups from crowding out the classes.
    walks = (vectors * xp.exp(-DIFFUSION * values / xp.maximum(values[count], 1e-300)))[:, : 2 * count]
    yield kmeans(backend, _directions(backend, walks), count, seed)
    yield kmeans(
        backend, vectors[:, :count], count, seed, restarts=2
    )  # finds a small cluster among large ones
    yield kmeans(
        backend, _directions(backend, vectors), width, seed, restarts=1
    )  # these two follow long ones
    yield xp.arange(len(network), dtype=xp.int32)


def _directions(backend: Backend, rows: Array) -> Array:
    return rows / backend.xp.linalg.norm(rows, axis=1, keepdims=True)


def _settle(network: Network, labels: Array, count: int, piece: Array) -> Array:
    """Divide the parts that span components, then merge down to `count`."""
    _, _, sizes, parts = count_pairs(network.backend, labels, piece)
    parts = parts.astype(network.backend.xp.int32)
    return merge(network.contract(parts, len(sizes)), count)[parts]


def _cost(network: Network, labels: Array, count: int) -> float:
    """The normalised cut, but with the mean cut for every part, so that a sealed speck is no bargain."""
    parts = network.contract(labels, count)
    return float(parts.degrees().mean() * (1 / parts.mass).sum())


def _straighten(network: Network, labels: Array, count: int, points: Array, piece: Array) -> Array:
    """Label by the nearest mean unless the graph objects, which is best for round clusters that overlap."""
    backend, xp = network.backend, network.backend.xp
    straight = labels
    for _ in range(2):
        centres = means(backend, points, straight, count).astype(points.dtype)
        straight, _ = nearest(backend, centres, points, "exact")
        home = xp.empty(count, dtype=piece.dtype)
        home[labels] = piece
        straight = xp.where(home[straight] == piece, straight, labels)
        if not bool(xp.bincount(straight, minlength=count).all()):
            return labels
    allowed = STRAIGHT_ALLOWANCE * _cost(network, labels, count)
    return straight if _cost(network, straight, count) < allowed else labels
