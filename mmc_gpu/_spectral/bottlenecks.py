"""Count the clusters of a graph by cutting it at bottlenecks until none is left."""

from __future__ import annotations

from mmc_gpu._backends import Array
from mmc_gpu._spectral import weighted
from mmc_gpu._spectral.partition import Network, coarsen
from mmc_gpu._spectral.spectral import modes

MOST_NODES = 20_000  # larger graphs are coarsened first; it leaves several nodes to the smallest cluster
SWEEPS = 3  # eigenvectors tried per piece; the very lowest may run along a long cluster
DIP = 0.8  # a bottleneck's cut is under this share of the mean cut on each side, after allowing for chance
CHANCE = 3.0  # standard deviations allowed; a cut worth m nodes' links varies by about a share 1/√m


def smallest_cluster(n: int) -> float:
    """The fewest nodes that count as a cluster. Chance clumps grow with the sample, but more slowly."""
    return max(2.0, min(20.0, n / 6), n**0.5 / 2)


def count_clusters(network: Network) -> int:
    xp, n = network.backend.xp, len(network)
    least = float(network.mass.mean()) * smallest_cluster(n)
    node_links = float(network.degrees().mean())
    while step := coarsen(network, MOST_NODES):
        network, _ = step
    count, waiting = 0, [network]
    while waiting:
        network = waiting.pop()
        found, parts = weighted.pieces(network.backend, network.graph)
        if found == 1 and (parts := _bisect(network, least, node_links)) is None:
            count += 1
            continue
        substantial = xp.flatnonzero(xp.bincount(parts, network.mass) >= least).tolist()
        waiting += [network.select(xp.flatnonzero(parts == part)) for part in substantial]
    return max(count, 1)


def _bisect(network: Network, least: float, node_links: float) -> Array | None:
    """The two sides of the deepest bottleneck along the lowest eigenvectors, if there is one."""
    if len(network) <= SWEEPS or float(network.mass.sum()) < 2 * least:
        return None
    _, vectors = modes(network.backend, network.graph, network.mass, 1 + SWEEPS, network.seed)
    sweeps = (_sweep(network, vectors[:, 1 + index], least, node_links) for index in range(SWEEPS))
    dip, sides = min(sweeps, key=lambda sweep: sweep[0])
    return sides if dip < DIP else None


def _sweep(network: Network, vector: Array, least: float, node_links: float) -> tuple[float, Array]:
    """Of all cuts by a threshold on `vector`, the lowest relative to the mean cut on either side of it."""
    xp, n = network.backend.xp, len(network)
    order = xp.argsort(vector, kind="stable")
    rank = xp.argsort(order)
    rows, columns, weights = weighted.entries(network.graph)
    steps = xp.bincount(rank[rows], xp.where(rank[columns] > rank[rows], weights, -weights), n)
    cuts = xp.cumsum(steps)[:-1] / node_links  # cuts[i] parts the first i + 1 nodes from the others
    # Summed as integers, because a running sum of floats may round differently from run to run.
    sums = xp.cumsum(xp.ceil(cuts * 2**16).astype(xp.int64)) / 2**16
    before = xp.arange(1, n)
    usual = xp.minimum(sums / before, (sums[-1] - sums + cuts) / (n - before))
    dips = xp.log(cuts / usual) + CHANCE / xp.sqrt(usual)
    mass = xp.cumsum(network.mass[order])
    dips = xp.where(xp.minimum(mass[:-1], mass[-1] - mass[:-1]) >= least, dips, xp.inf)
    best = dips.argmin()
    return float(xp.exp(xp.minimum(dips[best], 0.0))), (rank > best).astype(xp.int32)
