"""A tree of boxes over rows that lie in a space-filling order, and a search for programs to use."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Team, floats, integers, items, routine, width

WINDOW = 16  # one node begins in every window of this many children, so a node has fewer than a warp's 32
STACK = 8 * 2 * WINDOW  # nodes that can wait in a search, since ids are int32
MOST_NEAREST = 16
# One tree can hold several clouds, this far apart along a last axis. A search stays in its query's cloud.
APART = 2.0**60
WITHIN = APART**2 / 4
ABSENT = -APART  # on that axis, for a row that is in none


class Tree(NamedTuple):
    points: Array
    lower: Array  # corners of the nodes' boxes, from the leaves to the root
    upper: Array
    links: Array  # the start and stop of each node's children, and its first point
    leaves: int  # the children of so many nodes are points

    @classmethod
    def unbuilt(cls, backend: Backend, points: Array) -> Tree:
        """Room for a tree over at least one row. A program can write the rows, and then `build`."""
        xp, levels = backend.xp, [-(-len(points) // WINDOW)]
        while levels[-1] > 1:
            levels.append(-(-levels[-1] // WINDOW))
        lower, upper = xp.empty((2, sum(levels), points.shape[1]))
        return cls(points, lower, upper, xp.empty((sum(levels), 3), xp.int32), levels[0])


@routine
def is_absent(row: Array) -> bool:
    return row[len(row) - 1] == ABSENT


@routine
def build(team: Team, tree: Tree) -> None:
    first_child, children, first = 0, len(tree.points), 0
    while first < len(tree.links):
        nodes = (children + WINDOW - 1) // WINDOW
        # Cutting the curve at its longest jump in each window keeps boxes from spanning empty space.
        for window in items(team, nodes):
            longest = -1.0
            for child in range(window * WINDOW, min(window * WINDOW + WINDOW, children)):
                position = tree.links[first_child + child, 2] if first else child
                jump = _jump(tree.points, position)
                if jump > longest:
                    longest = jump
                    tree.links[first + window, 0], tree.links[first + window, 2] = (
                        first_child + child,
                        position,
                    )
        for window in items(team, nodes):
            node = first + window
            tree.links[node, 1] = tree.links[node + 1, 0] if window + 1 < nodes else first_child + children
            _bound(tree, node)
        first_child, children, first = first, nodes, first + nodes


@routine
def _jump(points: Array, position: int) -> float:
    """The length of the step that leads to a row."""
    if position > 0 and is_absent(points[position]):
        return 0.0
    for before in range(position - 1, max(position - WINDOW, 0) - 1, -1):
        if not is_absent(points[before]):
            length = 0.0
            for axis in range(width(points)):
                length += abs(points[position, axis] - points[before, axis])
            return length
    return math.inf


@routine
def _bound(tree: Tree, node: int) -> None:
    for axis in range(width(tree.points)):
        low, high = math.inf, -math.inf
        for child in range(tree.links[node, 0], tree.links[node, 1]):
            if node >= tree.leaves:
                low, high = min(low, tree.lower[child, axis]), max(high, tree.upper[child, axis])
            elif not is_absent(tree.points[child]):
                low, high = min(low, tree.points[child, axis]), max(high, tree.points[child, axis])
        tree.lower[node, axis], tree.upper[node, axis] = low, high


@routine
def _box_distance(tree: Tree, node: int, query: Array) -> float:
    squared = 0.0
    for axis in range(width(tree.points)):
        squared += (query[axis] - min(max(query[axis], tree.lower[node, axis]), tree.upper[node, axis])) ** 2
    return squared


@routine
def search(tree: Tree, query: Array, ids: Array) -> float:
    """Fill `ids` with the nearest rows, and then -1. Returns the squared distance to the first.

    One item does it all, which suits a few queries. `tree.nearest` is several times quicker for many.
    """
    distances, waiting, size, last = floats(MOST_NEAREST), integers(STACK), 1, len(ids) - 1
    for rank in range(len(ids)):
        ids[rank], distances[rank] = -1, WITHIN
    waiting[0] = len(tree.links) - 1
    while size:
        size -= 1
        node, nearest = waiting[size], math.inf
        if _box_distance(tree, node, query) >= distances[last]:
            continue
        for child in range(tree.links[node, 0], tree.links[node, 1]):
            if node < tree.leaves:
                _rank(tree.points, child, query, ids, distances)
                continue
            squared = _box_distance(tree, child, query)
            if squared < distances[last]:
                waiting[size] = child
                if squared > nearest:  # the nearest child stays on top
                    waiting[size], waiting[size - 1] = waiting[size - 1], child
                size, nearest = size + 1, min(nearest, squared)
    return distances[0]


@routine
def _rank(points: Array, row: int, query: Array, ids: Array, distances: Array) -> None:
    squared, hole = 0.0, len(ids) - 1
    for axis in range(width(points)):
        squared += (query[axis] - points[row, axis]) ** 2
    if squared < distances[hole]:
        while hole > 0 and distances[hole - 1] > squared:
            ids[hole], distances[hole] = ids[hole - 1], distances[hole - 1]
            hole -= 1
        ids[hole], distances[hole] = row, squared


@routine
def find_nearest_rows(team: Team, tree: Tree, near: Array) -> None:
    """Build the tree, and list for each row itself and the nearest others. An absent row gets -1."""
    build(team, tree)
    for row in items(team, len(near)):
        if is_absent(tree.points[row]):
            for rank in range(width(near)):
                near[row, rank] = -1
        else:
            search(tree, tree.points[row], near[row])


@routine
def is_listed(near: Array, row: int, other: int) -> bool:
    count = 0
    for rank in range(width(near)):  # quicker than stopping at a place that cannot be predicted
        count += near[row, rank] == other
    return count > 0


@routine
def partner_at(near: Array, slot: int) -> tuple[int, int]:
    """The pair that a slot of the lists stands for, lower row first, or -1 if it is empty or a repeat."""
    row = slot // width(near)
    other = near[row, slot - row * width(near)]
    if other < 0 or other == row or (other < row and is_listed(near, other, row)):
        return -1, -1
    return min(row, other), max(row, other)
