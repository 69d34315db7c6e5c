"""Move single nodes to the cluster that their links favour, as Louvain does, but all at once."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.phases import key_of, scatter, step_of
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral.partition import Network
from mmc_gpu._spectral.price import Price, price_of
from mmc_gpu._spectral.weighted import Rows, degrees
from mmc_gpu.kernels.programs import (
    Team,
    again,
    another_round,
    atomic_add,
    floats,
    integers,
    items,
    mark,
    program,
    routine,
)

ROUNDS = 6
SLOTS, TRIES = 128, 8  # of a node's table of labels; only a hub meets more, and it then overlooks some


class _Moves(NamedTuple):
    price: Price
    mass: Array  # in all
    may_empty: bool  # whether a node may leave a cluster of which it is the greater part
    is_flat: bool
    masses: Array  # of the nodes,
    totals: Array  # and of the clusters, in whole steps
    labels: Array
    targets: Array  # where each node would go, or its own label
    gains: Array
    tolls: Array  # what that adds to the price of the clusters
    is_due: Array  # to be looked at
    is_moving: Array


def move_nodes(network: Network, price: Price, labels: Array = None) -> Array:
    """Improve labels from 0 to the number of nodes. With none, each node starts as a cluster of its own."""
    given = price, network.mass.sum(keepdims=True), labels is None, False, network.mass
    return _run(network.backend, network.graph, given, labels)


def move_points(backend: Backend, graph: Sparse, price: Price, labels: Array) -> Array:
    """The same by the roots of the weights, so that more neighbours have a say. Their sums are the masses."""
    masses = degrees(backend, graph, of_roots=True)
    return _run(backend, graph, (price, masses.sum(keepdims=True), False, True, masses), labels)


def _run(backend: Backend, graph: Sparse, given: tuple[object, ...], labels: Array) -> Array:
    xp, n = backend.xp, graph.shape[0]
    start = xp.arange(n, dtype=xp.int32) if labels is None else labels.astype(xp.int32)
    notes = xp.zeros(n + 1, xp.int64), start, start.copy(), *xp.empty((2, n)), *xp.ones((2, n), xp.int32)
    backend.run(_move, Rows.of(graph), _Moves._make([*given, *notes]))
    return start


@program
def _move(team: Team, graph: Rows, moves: _Moves) -> None:
    labels, targets, turn = moves.labels, moves.targets, 0
    for node in items(team, len(labels)):
        atomic_add(moves.totals, labels[node], int(moves.masses[node] / step_of(moves.mass)))
    while turn < ROUNDS and another_round(team):
        turn += 1
        for node in items(team, len(labels)):
            if moves.is_due[node]:
                _propose(graph, moves, node)
        for node in items(team, len(labels)):
            moves.is_due[node] = targets[node] != labels[node]
            moves.is_moving[node] = targets[node] != labels[node] and _still_gains(graph, moves, node)
        for node in items(team, len(labels)):
            if moves.is_moving[node]:
                atomic_add(moves.totals, labels[node], -int(moves.masses[node] / step_of(moves.mass)))
                atomic_add(moves.totals, targets[node], int(moves.masses[node] / step_of(moves.mass)))
                labels[node] = targets[node]
                for entry in range(graph.offsets[node], graph.offsets[node + 1]):
                    mark(moves.is_due, graph.columns[entry], 1)
                again(team)


@routine
def _propose(graph: Rows, moves: _Moves, node: int) -> None:
    names, sums, home, own = integers(SLOTS), floats(SLOTS), moves.labels[node], 0.0
    for entry in range(graph.offsets[node], graph.offsets[node + 1]):
        label = moves.labels[graph.columns[entry]]
        if label == home:
            own += _weight(graph, moves, entry)
        else:
            add_vote(names, sums, label, _weight(graph, moves, entry))
    mass = moves.masses[node]
    rest = (moves.totals[home] - int(mass / step_of(moves.mass))) * step_of(moves.mass)
    saved, target, best, least = price_of(moves.price, mass, rest), home, 0.0, 0.0
    for slot in range(SLOTS if moves.may_empty or rest >= mass else 0):
        if sums[slot] > 0 and sums[slot] - own + saved > best:
            toll = price_of(moves.price, mass, moves.totals[names[slot] - 1] * step_of(moves.mass)) - saved
            if sums[slot] - own - toll > best:
                target, best, least = names[slot] - 1, sums[slot] - own - toll, toll
    moves.targets[node], moves.gains[node], moves.tolls[node] = target, best, least


@routine
def _weight(graph: Rows, moves: _Moves, entry: int) -> float:
    return math.sqrt(graph.weights[entry]) if moves.is_flat else graph.weights[entry]


@routine
def add_vote(names: Array, sums: Array, label: int, weight: float) -> None:
    """To a table of SLOTS, in which a label's name is one more than it."""
    first = scatter(0, label, SLOTS)
    for step in range(TRIES):
        slot = (first + step) % SLOTS
        if names[slot] == 0 or names[slot] == label + 1:
            names[slot], sums[slot] = label + 1, sums[slot] + weight
            return


@routine
def _still_gains(graph: Rows, moves: _Moves, node: int) -> bool:
    """Once those that gain more have moved, as in Gilbert and others' Jet. Or two would swap for ever."""
    gain, own = -moves.tolls[node], moves.gains[node]
    for entry in range(graph.offsets[node], graph.offsets[node + 1]):
        other = graph.columns[entry]
        is_lighter = key_of(moves.masses[other], other) < key_of(moves.masses[node], node)
        goes_first = moves.gains[other] > own or (moves.gains[other] == own and is_lighter)
        label = moves.targets[other] if goes_first else moves.labels[other]
        side = int(label == moves.targets[node]) - int(label == moves.labels[node])
        gain += side * _weight(graph, moves, entry)
    return gain > 0
