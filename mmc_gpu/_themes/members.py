"""Who belongs to the clusters of a graph of points: how firmly, and who is a stray."""

from __future__ import annotations

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral import weighted
from mmc_gpu._themes import constants as c
from mmc_gpu._themes.moves import SLOTS, add_vote
from mmc_gpu.kernels.programs import Team, floats, integers, items, program, routine


def adopt(backend: Backend, graph: Sparse, labels: Array) -> Array:
    """Give nodes labelled -1 the label that most of their weight leads to. Sealed groups keep -1."""
    turns = backend.xp.empty((2, len(labels)), "int32")
    backend.run(_adopt, weighted.Rows.of(graph), labels, turns)
    return turns[c.ADOPTIONS % 2]


@program
def _adopt(team: Team, graph: weighted.Rows, labels: Array, turns: Array) -> None:
    for turn in range(c.ADOPTIONS + 1):
        for node in items(team, len(labels)):
            is_free = turn > 0 and labels[node] < 0
            turns[turn % 2, node] = _favourite(graph, turns[1 - turn % 2], node) if is_free else labels[node]


@routine
def _favourite(graph: weighted.Rows, labels: Array, node: int) -> int:
    names, sums, degree, best = integers(SLOTS), floats(SLOTS), 0.0, 0
    for entry in range(graph.offsets[node], graph.offsets[node + 1]):
        degree += graph.weights[entry]
        if labels[graph.columns[entry]] >= 0:
            add_vote(names, sums, labels[graph.columns[entry]], graph.weights[entry])
    for slot in range(SLOTS):
        best = slot if sums[slot] > sums[best] else best
    return names[best] - 1 if sums[best] >= c.ADOPTING * degree else -1


def are_strays(backend: Backend, graph: Sparse, labels: Array) -> Array:
    degrees, links = weighted.degrees(backend, graph), backend.xp.diff(graph.indptr)
    return (degrees < c.WEAK * degrees.mean()) & (_inside(backend, graph, labels)[1] < c.TORN * links)


def firmness(backend: Backend, graph: Sparse, labels: Array) -> Array:
    """The weight of each node's links within its cluster, over the mean there, and at most 1."""
    own = _inside(backend, graph, labels)[0]
    usual = Groups(backend, labels + 1, int(labels.max()) + 2).mean(own)[labels + 1]
    return backend.xp.where(own < usual, own / (usual + 1e-300), 1.0)


def weight_inside(backend: Backend, graph: Sparse, labels: Array) -> Array:
    return _inside(backend, graph, labels)[0]


def _inside(backend: Backend, graph: Sparse, labels: Array) -> Array:
    """The weight and the number of each node's links within its cluster."""
    sums = backend.xp.empty((2, len(labels)))
    backend.run(_sum_inside, weighted.Rows.of(graph), labels.astype("int32", copy=False), sums)
    return sums


@program
def _sum_inside(team: Team, graph: weighted.Rows, labels: Array, sums: Array) -> None:
    for node in items(team, len(labels)):
        weight, links = 0.0, 0
        for entry in range(graph.offsets[node], graph.offsets[node + 1]):
            if labels[graph.columns[entry]] == labels[node]:
                weight, links = weight + graph.weights[entry], links + 1
        sums[0, node], sums[1, node] = weight, links
