"""Coarsen and refine the parts of a graph whose nodes have masses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmc_gpu._arrays.components import components
from mmc_gpu._arrays.draws import uniform
from mmc_gpu._arrays.groups import totals
from mmc_gpu._arrays.phases import step_of
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral import weighted
from mmc_gpu.kernels.programs import Team, atomic_add, items, program

MOVING = 0.7  # share of the nodes that may move in a round; if all did, neighbours would swap for ever
REFINING_ROUNDS = 6


class Parts(NamedTuple):
    """Of each part of each labelling, on the host."""

    cuts: np.ndarray  # the weight that leads out
    masses: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True)
class Network:
    """A graph and its nodes' masses. Both lie on a binary grid, so their sums are exact."""

    backend: Backend
    graph: Sparse
    mass: Array
    seed: int

    def __len__(self) -> int:
        return len(self.mass)

    def degrees(self) -> Array:
        return weighted.degrees(self.backend, self.graph)

    def contract(self, labels: Array, count: int) -> Network:
        graph = weighted.contract(self.backend, self.graph, labels, count)
        return Network(self.backend, graph, totals(self.backend, labels, self.mass, count), self.seed)

    def measure(self, labellings: list[Array], count: int) -> Parts:
        """Nodes labelled -1 are in no part."""
        xp, sums = self.backend.xp, self.backend.xp.zeros((len(labellings) * count, 3))
        whole = self.graph.data.sum(keepdims=True), self.mass.sum(keepdims=True)
        given = weighted.Rows.of(self.graph), self.mass, xp.stack(labellings).astype(xp.int32, copy=False)
        self.backend.run(_measure, *given, *whole, sums.view(xp.int64), sums)
        return Parts(*self.backend.to_host(sums).T.reshape(3, len(labellings), count))

    def partners(self) -> Array:
        """Each node's neighbour of highest weight, or -1."""
        # Without the jitter, equal links such as a grid's would chain a whole row of nodes at once.
        jitter = 1 / (1 + 1e-6 * uniform(self.backend, len(self), self.seed, len(self)))
        return weighted.best_columns(self.backend, self.graph, jitter)[0]

    def join(self, nodes: Array, partners: Array) -> tuple[Network, Array]:
        """Unite the nodes with their partners. Returns the network of the parts, and each node's part."""
        count, parts = components(self.backend, len(self), nodes.astype(partners.dtype), partners[nodes])
        return self.contract(parts, count), parts


@program
def _measure(
    team: Team,
    graph: weighted.Rows,
    masses: Array,
    labellings: Array,
    weight: Array,
    mass: Array,
    steps: Array,
    sums: Array,
) -> None:
    n, count = len(masses), len(sums) // len(labellings)
    for item in items(team, len(labellings) * n):
        at, node, labels, cut = item // n, item % n, labellings[item // n], 0.0
        if labels[node] >= 0:
            for entry in range(graph.offsets[node], graph.offsets[node + 1]):
                cut += graph.weights[entry] if labels[graph.columns[entry]] != labels[node] else 0.0
            own = steps[at * count + labels[node]]
            if cut > 0:
                atomic_add(own, 0, int(cut / step_of(weight)))
            atomic_add(own, 1, int(masses[node] / step_of(mass)))
            atomic_add(own, 2, 1)
    for part in items(team, len(sums)):
        sums[part, 0], sums[part, 1] = steps[part, 0] * step_of(weight), steps[part, 1] * step_of(mass)
        sums[part, 2] = steps[part, 2]


def coarsen(network: Network, most: int) -> tuple[Network, Array] | None:
    """One step towards `most` nodes, in which the light ones follow their strongest link; None at the end."""
    xp = network.backend.xp
    if len(network) <= most:
        return None
    partners = network.partners()
    light = xp.flatnonzero((network.mass * most < network.mass.sum()) & (partners >= 0))
    lightest = light[xp.argsort(network.mass[light], kind="stable")[: len(network) - most // 2]]
    return network.join(lightest, partners) if len(lightest) else None


def refine(network: Network, labels: Array, count: int) -> Array:
    """Move nodes across borders while that lowers the sum of cut over mass. No part is emptied.

    With degrees as masses that sum is the normalised cut, and with ones the ratio cut.
    """
    backend, xp = network.backend, network.backend.xp
    degree, mass, nodes = network.degrees(), network.mass, xp.arange(len(network), dtype=xp.int32)
    best_cost, best_labels = float("inf"), labels
    for attempt in range(REFINING_ROUNDS + 1):
        crossing = weighted.crossings(backend, network.graph, nodes, labels, is_once=False)
        links = weighted.from_entries(backend, *crossing, (len(mass), count))
        outward = weighted.degrees(backend, links)
        cuts, masses = totals(backend, labels, outward, count), totals(backend, labels, mass, count)
        if not bool(masses.all()) or (cost := float((cuts / masses).sum())) > best_cost:
            break
        best_cost, best_labels = cost, labels
        node, target, link = weighted.entries(links)
        home = labels[node]
        staying = masses[home] - mass[node]
        left_behind = (cuts[home] + degree[node] - 2 * outward[node]) / xp.where(staying > 0, staying, 1.0)
        joined = (cuts[target] + degree[node] - 2 * link) / (masses[target] + mass[node])
        saved = cuts[home] / masses[home] + cuts[target] / masses[target] - left_behind - joined
        moves, _ = weighted.best_columns(backend, links, xp.ones(count), saved * (staying > 0))
        if int(moves.max()) < 0:
            break
        may_move = uniform(backend, len(mass), network.seed, attempt) < MOVING
        labels = xp.where((moves >= 0) & may_move, moves, labels)
    return best_labels
