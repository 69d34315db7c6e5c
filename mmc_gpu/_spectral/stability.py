"""Choose the clusters in a hierarchy, with no count.

A group's *contrast* is the log of how much harder it is to cut in two than to cut off, both as ratio cuts.
The height at which the groups have the most contrast says how large a cluster is here. Then each branch gives
the groups of most contrast, less a toll for being larger or smaller than that.
"""

from __future__ import annotations

import math

from mmc_gpu._arrays.phases import GRID, accumulate
from mmc_gpu._backends import Array, Backend
from mmc_gpu._spectral.hierarchy import Group, Hierarchy
from mmc_gpu.kernels.programs import Records, Team, atomic_add, items, program, routine

# Links, in mean degrees of a point, that are presumed across every cut. They keep a sealed speck's contrast
# small, and give some to a single row with many copies.
UNSEEN_OUTER, UNSEEN_INNER = 0.1, 0.03
# The contrast that parts need to beat the graph as one cluster is this, plus what even the dull groups of
# about a neighbourhood's size have: chance gives more to the parts of a plane than to those of a solid.
WHOLE, WHOLE_RANGE, FINE = 1.1, (0.5, 1.2), (16, 64)
CLEAR = 3.0  # more contrast counts for no more, or a remote group would beat its own distinct parts
SEALED = 5.0  # the contrast by which the toll for being small has faded, so that rare classes are kept
TOLL_ABOVE, TOLL_BELOW = 2.5, 1.5  # for each factor of e from the usual size; lumping is the worse fault
WORST = -1.0  # the contrast after tolls at which a group's points are better off with their neighbours


def stable_groups(backend: Backend, hierarchy: Hierarchy, smallest: int, unit: float) -> Array:
    """A label for each node, or -1. `unit` is the weight of one point's links."""
    xp, groups, n = backend.xp, hierarchy.groups, hierarchy.tree.count
    total, contrasts = float(groups[:n].column("mass").sum()), xp.empty(2 * n)
    steps = xp.zeros((2 * n, 2), xp.int64)
    backend.run(_weigh, groups, total, smallest, unit, xp.zeros(3, xp.int64), contrasts, steps)
    # The mean log size of a point's group, at the height where the mean contrast is greatest.
    running = xp.concatenate([steps[:n].sum(axis=0)[None], steps[n + hierarchy.tree.merges[:, 0]]]).cumsum(
        axis=0
    )
    usual = float(running[running[:, 0].argmax(), 1]) / (GRID * total)
    labels, numbers = xp.empty(2 * n, xp.int32), xp.zeros(2 * n, xp.int32)
    backend.run(
        _choose, groups, hierarchy.rounds, contrasts, usual, xp.zeros(2 * n, xp.int64), numbers, labels
    )
    return labels[:n]


@program
def _weigh(
    team: Team,
    groups: Records[Group],
    total: float,
    smallest: int,
    unit: float,
    fine: Array,
    contrasts: Array,
    steps: Array,
) -> None:
    """`steps` gets what each group adds, over its parts, to the sums of contrast and of log size."""
    for row in items(team, len(groups)):
        group, contrasts[row] = groups[row], -math.inf
        if group.round >= 0 and group.mass >= smallest:
            inner = (group.joint / unit + UNSEEN_INNER) / group.sides
            outer = (group.outer / unit + UNSEEN_OUTER) * total / (group.mass * max(total - group.mass, 1.0))
            contrasts[row] = math.log(inner / outer)
            for power in range(3 if FINE[0] <= group.mass < FINE[1] else 0):
                atomic_add(fine, power, int(GRID * contrasts[row] ** power))
    for row in items(team, len(groups)):
        group = groups[row]
        if group.round >= 0:
            mean = fine[1] / max(fine[0], 1)
            spread = math.sqrt(max(fine[2] / max(fine[0], 1) - mean**2, 0.0))
            whole = _clip(WHOLE + mean - spread, WHOLE_RANGE[0], WHOLE_RANGE[1])
            # Most of the graph, with no more contrast than chance gives, is just the whole less its strays.
            if group.mass == total or (2 * group.mass > total and whole < contrasts[row] < WHOLE_RANGE[1]):
                contrasts[row] = whole
            for column in range(2):
                made = int(
                    GRID
                    * group.mass
                    * (math.log(group.mass) if column else _clip(contrasts[row], 0.0, CLEAR))
                )
                atomic_add(steps[row], column, made)
                if group.parent >= 0:
                    atomic_add(steps[group.parent], column, -made)


@routine
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@program
def _choose(
    team: Team,
    groups: Records[Group],
    rounds: int,
    contrasts: Array,
    usual: float,
    best: Array,
    numbers: Array,
    labels: Array,
) -> None:
    """Going up, a group is marked if it is worth more than its best parts. Going down, the first wins."""
    for turn in range(rounds + 1):
        for row in items(team, len(groups)):
            if groups[row].round == turn:
                worth = int(GRID * max(_worth(groups[row].mass, contrasts[row], usual), 0.0))
                numbers[row] = worth > best[row]
                if groups[row].parent >= 0:
                    atomic_add(best, groups[row].parent, max(worth, best[row]))
    for turn in range(rounds, -1, -1):
        for row in items(team, len(groups)):
            if groups[row].round == turn:
                above = labels[groups[row].parent] if groups[row].parent >= 0 else -1
                numbers[row] = numbers[row] > 0 and above < 0
                labels[row] = row if numbers[row] else above
    accumulate(team, numbers)
    for node in items(team, len(groups) // 2):
        labels[node] = numbers[labels[node]] - 1 if labels[node] >= 0 else -1


@routine
def _worth(mass: float, contrast: float, usual: float) -> float:
    excess = math.log(mass) - usual
    below = TOLL_BELOW * max(-excess, 0.0) * _clip((SEALED - contrast) / (SEALED - CLEAR), 0.0, 1.0)
    return mass * (min(contrast, CLEAR) - max(TOLL_ABOVE * excess, below) - WORST)
