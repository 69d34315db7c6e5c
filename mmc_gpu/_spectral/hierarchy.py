"""The merge tree of a graph, by average linkage: the weight between two groups over both their masses."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.draws import uniform
from mmc_gpu._arrays.groups import cheapest, renumber
from mmc_gpu._arrays.merge_tree import MergeTree
from mmc_gpu._backends import Array
from mmc_gpu._spectral.partition import Network

# A node joins its best partner if their link is this share of the partner's best. At 1 the order is exact,
# but a hub takes a round for each link. Large graphs are hastier, while their groups are mere specks.
PATIENT, HASTY = 0.9, 0.4
MANY_NODES = 20_000


@dataclass
class Level:
    """The groups after one round of merging."""

    parents: Array  # the group that each group of the round before is now in
    mass: Array
    outer: Array  # the weight of its links to other groups
    heights: Array  # one over the linkage of its weakest merge so far
    merged: Array  # the groups that this round made,
    joints: Array  # and for each the weight across its weakest merge,
    sides: Array  # and the reduced mass ab / (a + b) of the two sides


@dataclass
class Hierarchy:
    levels: list[Level]  # the first holds the nodes themselves
    tree: MergeTree


def grow_hierarchy(network: Network) -> Hierarchy:
    """Merge, many groups in a round, until each component is one."""
    backend, xp, n = network.backend, network.backend.xp, len(network)
    leaves, heights = xp.arange(n, dtype=xp.int32), xp.zeros(n)
    levels = [Level(leaves, network.mass, network.degrees(), heights, leaves, xp.zeros(n), xp.ones(n))]
    merges, costs = [xp.empty((0, 2), xp.int32)], [xp.empty(0)]
    while network.graph.nnz:
        partners, closeness = network.partners(network.mass)
        moves = _are_moving(network, partners, closeness)
        movers, numbers = xp.flatnonzero(moves), renumber(backend, ~moves)
        hosts, parents = partners[movers], xp.where(moves, numbers[partners], numbers)
        merges.append(xp.stack([leaves[movers], leaves[hosts]], axis=1))
        costs.append(xp.maximum(1 / closeness[movers], xp.maximum(heights[movers], heights[hosts])))

        weakest = cheapest(backend, parents[movers], -costs[-1], len(network) - len(movers))
        merged = xp.flatnonzero(weakest >= 0)
        weakest = weakest[merged]
        first, second = network.mass[movers[weakest]], network.mass[hosts[weakest]]
        joint = closeness[movers[weakest]] * first * second, first * second / (first + second)
        leaves, heights = leaves[~moves], heights[~moves]
        heights[merged] = costs[-1][weakest]
        network = network.contract(parents, len(leaves))
        levels.append(Level(parents, network.mass, network.degrees(), heights, merged, *joint))
    order = xp.argsort(xp.concatenate(costs), kind="stable")
    return Hierarchy(levels, MergeTree(n, xp.concatenate(merges)[order]))


def merge(network: Network, count: int) -> Array:
    """Label the nodes by average linkage until `count` parts are left, or no two are linked."""
    return grow_hierarchy(network).tree.cut(network.backend, count)


def _are_moving(network: Network, partners: Array, closeness: Array) -> Array:
    """Nodes whose partner stays put. Of two that are ready the lighter moves, so one always does."""
    backend, xp, n = network.backend, network.backend.xp, len(network)
    is_ready = (partners >= 0) & (closeness >= (HASTY if n > MANY_NODES else PATIENT) * closeness[partners])
    ranks = xp.argsort(xp.argsort(network.mass * (1 + 1e-3 * uniform(backend, n, n)), kind="stable"))
    wants = is_ready & ((ranks < ranks[partners]) | ~is_ready[partners])
    return wants & ~wants[partners]
