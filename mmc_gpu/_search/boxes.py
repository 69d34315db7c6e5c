"""A tree of boxes over rows that lie in a space-filling order."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Team, items, routine, width

WINDOW = 16  # one node begins in every window of this many children, so a node has fewer than a warp's 32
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
        xp, nodes = backend.xp, _nodes(len(points))
        corners = xp.empty((2, nodes, points.shape[1]))
        return cls(points, corners[0], corners[1], xp.empty((nodes, 3), xp.int32), 0).reused(points)

    def reused(self, points: Array) -> Tree:
        """The same in the memory of this tree, for no more rows than it had."""
        nodes = _nodes(len(points))
        return Tree(
            points, self.lower[:nodes], self.upper[:nodes], self.links[:nodes], -(-len(points) // WINDOW)
        )


def _nodes(rows: int) -> int:
    level = -(-rows // WINDOW)
    return level + (_nodes(level) if level > 1 else 0)


@routine
def is_absent(row: Array) -> bool:
    return row[len(row) - 1] == ABSENT


@routine
def build(team: Team, tree: Tree) -> None:
    first_child, children, first = 0, len(tree.points), 0
    while first < len(tree.links):
        nodes = (children + WINDOW - 1) // WINDOW
        # Cutting the curve at its longest jump in each window keeps boxes from spanning empty space.
        for window in items(team, nodes if nodes > 1 else 0):
            longest, cut, start = -1.0, 0, 0
            for child in range(window * WINDOW, min(window * WINDOW + WINDOW, children)):
                position = tree.links[first_child + child, 2] if first else child
                jump = _jump(tree.points, position)
                if jump > longest:
                    longest, cut, start = jump, first_child + child, position
            tree.links[first + window, 0], tree.links[first + window, 2] = cut, start
        for item in items(team, nodes * width(tree.points)):
            node, axis = first + item // width(tree.points), item % width(tree.points)
            stop = tree.links[node + 1, 0] if node + 1 < first + nodes else first_child + children
            start = tree.links[node, 0] if nodes > 1 else first_child
            if axis == 0:
                tree.links[node, 1] = stop
                if nodes == 1:
                    tree.links[node, 0], tree.links[node, 2] = start, 0
            _bound(tree, node, start, stop, axis)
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
def _bound(tree: Tree, node: int, start: int, stop: int, axis: int) -> None:
    low, high = math.inf, -math.inf
    for child in range(start, stop):
        if node >= tree.leaves:
            low, high = min(low, tree.lower[child, axis]), max(high, tree.upper[child, axis])
        elif not is_absent(tree.points[child]):
            low, high = min(low, tree.points[child, axis]), max(high, tree.points[child, axis])
    tree.lower[node, axis], tree.upper[node, axis] = low, high
