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
