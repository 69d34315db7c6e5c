"""Connected components, by union-find without locks. Every root is the smallest member of its set.

A parent is only ever replaced by a smaller member of the same set. So a stale read merely lengthens a walk,
and the final roots do not depend on how the items were scheduled.
"""

from __future__ import annotations

from typing import NamedTuple

from mmc_gpu._arrays.phases import accumulate
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Team, items, mark, peek, program, routine, swap_if


class Sets(NamedTuple):
    parents: Array
    counts: Array  # of the roots before each node, and then of all
    labels: Array  # that number the sets by their smallest member

    @classmethod
    def of(cls, backend: Backend, n: int) -> Sets:
        xp = backend.xp
        return cls(xp.arange(n, dtype=xp.int32), xp.zeros(n + 1, xp.int32), xp.empty(n, xp.int32))

    def counted(self) -> tuple[int, Array]:
        return int(self.counts[len(self.labels)]), self.labels


def components(backend: Backend, n: int, heads: Array, tails: Array) -> tuple[int, Array]:
    """Count the components of an edge list, and label the `n` nodes."""
    return join_edges(backend, n, heads, tails).counted()


def join_edges(backend: Backend, n: int, heads: Array, tails: Array) -> Sets:
    xp, sets = backend.xp, Sets.of(backend, n)
    backend.run(_join_edges, *(xp.ascontiguousarray(ends, dtype=xp.int32) for ends in (heads, tails)), sets)
    return sets


@program
def _join_edges(team: Team, heads: Array, tails: Array, sets: Sets) -> None:
    for edge in items(team, len(heads)):
        unite(sets.parents, heads[edge], tails[edge])
    number_sets(team, sets)


@routine
def unite(parents: Array, first: int, second: int) -> None:
    head, tail = _root(parents, first), _root(parents, second)
    while head != tail:
        low, high = min(head, tail), max(head, tail)
        parent = swap_if(parents, high, high, low)
        head, tail = low if parent == high else _root(parents, parent), low  # another may have been first


@routine
def number_sets(team: Team, sets: Sets) -> None:
    for node in items(team, len(sets.labels)):
        sets.labels[node] = _root(sets.parents, node)
        sets.counts[node + 1] = sets.labels[node] == node
    accumulate(team, sets.counts)
    for node in items(team, len(sets.labels)):
        sets.labels[node] = sets.counts[sets.labels[node]]


@routine
def _root(parents: Array, start: int) -> int:
    node, parent = start, peek(parents, start)
    while parent != node:
        above = peek(parents, parent)
        if above != parent:
            mark(parents, node, above)
        node, parent = parent, above
    return node
