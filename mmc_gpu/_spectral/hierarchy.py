"""The merge tree of a graph, in which two groups merge by the weight between them over their price."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from mmc_gpu._arrays.draws import draw
from mmc_gpu._arrays.merge_tree import MergeTree
from mmc_gpu._arrays.pairs import Pairs, follow
from mmc_gpu._arrays.phases import LOW, NO_KEY, accumulate, from_sortable, key_of, step_of
from mmc_gpu._backends import Array, Backend
from mmc_gpu._spectral.partition import Network
from mmc_gpu._spectral.price import AVERAGE_LINKAGE, Price, entropy_of, price_of
from mmc_gpu._spectral.weighted import Rows
from mmc_gpu.kernels.programs import (
    Record,
    Records,
    Team,
    again,
    another_round,
    atomic_add,
    atomic_max,
    atomic_min,
    items,
    program,
    routine,
    width,
)

# A node joins its best partner if their link is this share of the partner's best. At 1 the order is exact,
# but a hub takes a round for each link. Large graphs are hastier, while their groups are mere specks.
PATIENT, HASTY = 0.9, 0.4
MANY_NODES = 20_000
JITTER = 2e-5  # of a mass; without it, equal links such as a grid's would chain a whole row of nodes at once
MANY_LINKS, STINT = 200_000, 6  # from so many, the rows of dead links are dropped every few rounds
MERGED, ROUNDS = range(2)
WEIGHT, AGREEMENT = range(2)


class Group(Record):
    round: int  # that made it: 0 for a node, and -1 in a row that holds no group
    parent: int
    mass: float
    height: float  # the price over the weight of its weakest merge so far
    host: int  # the group that it joined, or -1 if it stayed put. Of that merge:
    cost: float  # the height,
    entropy: float  # the information lost,
    joint: float  # the weight across the border,
    agreement: float  # and the mean agreement there


@dataclass
class Hierarchy:
    groups: Records[Group]  # the n nodes, then at n + i the group whose weakest merge moved node i
    rounds: int
    merged: int
    hosts: Array  # of each node that moved: what it joined,
    costs: Array  # at what height,
    times: Array  # and in which round

    def in_order(self, backend: Backend) -> tuple[MergeTree, Array]:
        """The merges, in which the first of each pair is the node that moved, and their heights."""
        xp, n = backend.xp, len(self.hosts)
        by_time = xp.argsort(self.times, kind="stable")[n - self.merged :]
        movers = by_time[xp.argsort(self.costs[by_time], kind="stable")].astype(xp.int32)
        return MergeTree(n, xp.stack([movers, self.hosts[movers]], axis=1)), self.costs[movers]


class _Growth(NamedTuple):
    """A group lives in the row of one of its nodes. Weights and masses are counted in whole steps."""

    price: Price
    weight: Array  # in all,
    mass: Array  # and likewise
    masses: Array
    bids: Array  # the key of each group's best link
    weakest: Array  # and of its weakest merge in this round
    borders: Array  # the row of that link
    tops: Array  # the row of `groups` that describes it
    labels: Array  # what it has joined, or else itself
    has_grown: Array
    wants: Array  # to join its best partner
    jittered: Array  # its mass
    costs: Array  # of the merge that moved it,
    times: Array  # and the round
    counts: Array


def grow_hierarchy(network: Network, price: Price = AVERAGE_LINKAGE, agreed: Array = None) -> Hierarchy:
    """Merge, many groups in a round, until each component is one.

    `agreed` may give the weight of each of the graph's entries times its agreement, which is about 1 or less.
    """
    backend, xp, graph, n = network.backend, network.backend.xp, network.graph, len(network)
    columns = *xp.empty((3, n), xp.int64), *xp.empty((5, n), xp.int32), *xp.empty((2, n))
    notes = *columns, xp.zeros(n, xp.int32), xp.zeros(2, xp.int32)
    growth = _Growth._make([price, graph.data.sum(keepdims=True), network.mass.sum(keepdims=True), *notes])
    groups, count = Records.empty(xp, Group, 2 * n), graph.nnz // 2
    agreed, sums = (graph.data[:0], 1) if agreed is None else (agreed, 2)
    links = Pairs.over(backend, xp.empty((count, 2), xp.int32), xp.empty((count, sums), xp.int64))
    given = Rows.of(graph), agreed, network.mass, xp.zeros(n + 1, xp.int64)
    backend.run(_begin, *given, links, growth, groups)
    rounds = 0
    while True:
        last = rounds + STINT if len(links.ends) > MANY_LINKS else n
        backend.run(_grow, links, growth, groups, rounds, last)
        merged, rounds = backend.to_host(growth.counts).tolist()
        if rounds < last:
            break
        ends, sums, live = links.ends, links.sums, xp.flatnonzero(links.ends[:, 0] >= 0)
        del links
        links = Pairs.over(backend, ends[live], sums[live])
    return Hierarchy(groups, rounds, merged, growth.labels, growth.costs, growth.times)


def merge(network: Network, count: int) -> Array:
    """Label the nodes by average linkage until `count` parts are left, or no two are linked."""
    return grow_hierarchy(network).in_order(network.backend)[0].cut(network.backend, count)


@program
def _begin(
    team: Team,
    graph: Rows,
    agreed: Array,
    mass: Array,
    offsets: Array,
    links: Pairs,
    growth: _Growth,
    groups: Records[Group],
) -> None:
    n = len(mass)
    _list_links(team, graph, agreed, offsets, links, growth.weight)
    for node in items(team, n):
        growth.masses[node] = int(mass[node] / step_of(growth.mass))
        growth.tops[node], growth.labels[node], growth.has_grown[node] = node, node, 1
        groups[node].round, groups[node].parent, groups[n + node].round = 0, -1, -1
        groups[node].height, groups[node].host, groups[n + node].host = 0.0, -1, -1


@program
def _grow(team: Team, links: Pairs, growth: _Growth, groups: Records[Group], turn: int, last: int) -> None:
    while turn < last and another_round(team):
        turn += 1
        _find_partners(team, links, growth, groups, turn)
        _move(team, links, growth, groups, turn)
        follow(team, links, growth.labels, growth.has_grown, False)


@routine
def _list_links(team: Team, graph: Rows, agreed: Array, offsets: Array, links: Pairs, total: Array) -> None:
    for node in items(team, len(offsets) - 1):
        for entry in range(graph.offsets[node], graph.offsets[node + 1]):
            offsets[node + 1] += graph.columns[entry] > node
    accumulate(team, offsets)
    for node in items(team, len(offsets) - 1):
        row = offsets[node]
        for entry in range(graph.offsets[node], graph.offsets[node + 1]):
            if graph.columns[entry] > node:
                links.ends[row, 0], links.ends[row, 1] = node, graph.columns[entry]
                links.sums[row, WEIGHT] = max(int(graph.weights[entry] / step_of(total)), 1)
                if len(agreed):
                    links.sums[row, AGREEMENT] = int(agreed[entry] / step_of(total))
                row += 1


@routine
def _find_partners(team: Team, links: Pairs, growth: _Growth, groups: Records[Group], turn: int) -> None:
    n = len(growth.labels)
    for node in items(team, n):
        growth.bids[node], growth.weakest[node] = NO_KEY, -1
        if growth.labels[node] == node:
            mass = max(growth.masses[node], 1) * step_of(growth.mass)
            growth.jittered[node] = mass * (1 + JITTER * draw(turn, node))
    for row in items(team, len(links.ends)):
        first, second = links.ends[row, 0], links.ends[row, 1]
        if first >= 0:
            price = price_of(growth.price, growth.jittered[first], growth.jittered[second])
            distance = price / (links.sums[row, WEIGHT] * step_of(growth.weight))
            atomic_min(growth.bids, first, key_of(distance, second))
            atomic_min(growth.bids, second, key_of(distance, first))
    for row in items(team, len(links.ends) if width(links.sums) > AGREEMENT else 0):
        for side in range(2 if links.ends[row, 0] >= 0 else 0):
            if growth.bids[links.ends[row, side]] & LOW == links.ends[row, 1 - side]:
                growth.borders[links.ends[row, side]] = row
    for node in items(team, n):
        growth.wants[node] = _is_ready(growth, node) and _gives_way(growth, node, turn)
        if growth.has_grown[node]:
            groups[growth.tops[node]].mass = growth.masses[node] * step_of(growth.mass)


@routine
def _distance(growth: _Growth, node: int) -> float:
    return from_sortable(growth.bids[node] & ~LOW)


@routine
def _is_ready(growth: _Growth, node: int) -> bool:
    share = HASTY if len(growth.labels) - growth.counts[MERGED] > MANY_NODES else PATIENT
    return growth.bids[node] != NO_KEY and share * _distance(growth, node) <= _distance(
        growth, growth.bids[node] & LOW
    )


@routine
def _gives_way(growth: _Growth, node: int, turn: int) -> bool:
    """Of two that are ready the lighter moves, so one always does."""
    partner = growth.bids[node] & LOW
    own, other = (
        growth.masses[node] * (1 + JITTER * draw(-turn, node)),
        growth.masses[partner] * (1 + JITTER * draw(-turn, partner)),
    )
    return own < other or (own == other and node < partner) or not _is_ready(growth, partner)


@routine
def _move(team: Team, links: Pairs, growth: _Growth, groups: Records[Group], turn: int) -> None:
    """A group joins its partner only if that stays put."""
    n, labels, tops = len(growth.labels), growth.labels, growth.tops
    for node in items(team, n):
        if growth.wants[node] > 0 and growth.wants[growth.bids[node] & LOW] == 0:
            host = growth.bids[node] & LOW
            cost = max(_distance(growth, node), max(groups[tops[node]].height, groups[tops[host]].height))
            labels[node], growth.costs[node], growth.times[node] = host, cost, turn
            atomic_max(growth.weakest, host, key_of(cost, node))
            again(team)
    for node in items(team, n):
        if growth.times[node] == turn:
            host, made = labels[node], n + (growth.weakest[labels[node]] & LOW)
            group = groups[tops[node]]
            group.parent, group.host, group.cost = made, tops[host], growth.costs[node]
            group.entropy, group.joint, group.agreement = (
                entropy_of(group.mass, groups[tops[host]].mass),
                0.0,
                0.0,
            )
            if width(links.sums) > AGREEMENT:
                sums = links.sums[growth.borders[node]]
                group.joint, group.agreement = (
                    sums[WEIGHT] * step_of(growth.weight),
                    sums[AGREEMENT] / sums[WEIGHT],
                )
            atomic_add(growth.counts, MERGED, 1)
            atomic_max(growth.counts, ROUNDS, turn)
            atomic_add(growth.masses, host, growth.masses[node])
            if made == n + node:
                groups[made].round, groups[made].parent, groups[made].height = turn, -1, growth.costs[node]
    for node in items(team, n):
        growth.has_grown[node] = growth.weakest[node] >= 0
        if growth.has_grown[node]:
            made = n + (growth.weakest[node] & LOW)
            groups[tops[node]].parent = made
            tops[node] = made
