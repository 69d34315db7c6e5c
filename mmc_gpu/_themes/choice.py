"""Choose the clusters in a hierarchy, with no count.

Two groups are one if their link pays their price at the chosen resolution, or if no valley lies between them.
The clusters are the groups whose merges have the most such evidence in all.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mmc_gpu._arrays.phases import GRID, accumulate
from mmc_gpu._backends import Array, Backend
from mmc_gpu._spectral.hierarchy import Group, Hierarchy
from mmc_gpu._themes import constants as c
from mmc_gpu.kernels.programs import Records, Team, atomic_add, items, program, routine

# What is summed over a group: its rows, up to the smallest size; its mass times its mean overlap, and times
# the log of its inner height; the evidence for its merges; and the worth of its best parts.
SIZE, OVERLAP, INNER, EVIDENCE, BEST = range(5)
TINY = 1e-30


class Terms(NamedTuple):
    resolution: float  # the weight that a link needs, for each unit of its price
    smallest: float  # rows in a cluster
    unit: float  # the mass of one point
    total: float
    seam: float = 1.0  # the overlap on a border, over that within, from which it is no valley


def find_resolution(backend: Backend, hierarchy: Hierarchy, total: float) -> float:
    """The usual one, unless there is a finer range over which little merges."""
    xp, groups, levels = backend.xp, hierarchy.groups, np.log(np.geomspace(c.USUAL, c.FINEST, 12))
    has_moved = groups.column("host") >= 0
    costs = xp.where(has_moved, groups.column("cost"), 1.0)
    apart = xp.asarray(levels - c.BLUR)[:, None] + xp.log(costs)
    lost = xp.where(has_moved, groups.column("entropy"), 0.0)
    rates = backend.to_host(xp.exp(apart * apart / (-2 * c.BLUR**2)) @ lost)
    weights = np.exp((c.PLATEAU - rates / (total * c.BLUR * math.sqrt(2 * math.pi))) / c.SOFT)
    return math.exp((levels[0] + weights @ levels) / (1 + weights.sum()))


def choose(backend: Backend, hierarchy: Hierarchy, sizes: Array, overlaps: Array, terms: Terms) -> Array:
    """A label for each node, given its rows and its mass times its mean overlap. Small groups get -1."""
    xp, n = backend.xp, len(sizes)
    labels, numbers, sums = (
        xp.empty(2 * n, xp.int32),
        xp.zeros(2 * n, xp.int32),
        xp.zeros((2 * n, 5), "int64"),
    )
    backend.run(_choose, hierarchy.groups, hierarchy.rounds, sizes, overlaps, terms, sums, numbers, labels)
    return labels[:n]


@program
def _choose(
    team: Team,
    groups: Records[Group],
    rounds: int,
    sizes: Array,
    overlaps: Array,
    terms: Terms,
    sums: Array,
    numbers: Array,
    labels: Array,
) -> None:
    """Going up, a group is marked if it is worth more than its best parts. Going down, the first wins."""
    for node in items(team, len(sizes)):
        sums[node, SIZE] = int(GRID * min(sizes[node], terms.smallest))
        sums[node, OVERLAP] = _steps(overlaps[node], terms)
        sums[node, INNER] = _steps(-math.log(c.LEAF) * groups[node].mass, terms)
    for turn in range(rounds + 1):
        for row in items(team, len(groups)):
            parent = groups[row].parent if groups[row].round >= 0 else -1
            if parent >= 0 and groups[parent].round == turn:
                _add_to_parent(groups, sums, row, terms)
        for row in items(team, len(groups)):
            if groups[row].round == turn:
                own, is_large = sums[row], sums[row, SIZE] >= int(GRID * terms.smallest)
                bonus = _bonus(groups, row, own[INNER], terms) if is_large else -groups[row].mass
                worth = own[EVIDENCE] + _steps(bonus, terms)
                if turn == 0 or worth > own[BEST]:
                    numbers[row], own[BEST] = is_large, worth
    for turn in range(rounds, -1, -1):
        for row in items(team, len(groups)):
            if groups[row].round == turn:
                chosen = labels[groups[row].parent] if groups[row].parent >= 0 else -1
                numbers[row] = numbers[row] > 0 and chosen < 0
                labels[row] = row if numbers[row] else chosen
    accumulate(team, numbers)
    for node in items(team, len(sizes)):
        labels[node] = numbers[labels[node]] - 1 if labels[node] >= 0 else -1


@routine
def _steps(mass: float, terms: Terms) -> int:
    return int(GRID * mass / terms.unit)


@routine
def _add_to_parent(groups: Records[Group], sums: Array, row: int, terms: Terms) -> None:
    group, above = groups[row], sums[groups[row].parent]
    atomic_add(above, SIZE, min(sums[row, SIZE], int(GRID * terms.smallest)))
    for column in range(OVERLAP, BEST + 1):
        atomic_add(above, column, sums[row, column])
    if group.host >= 0:
        # An even merge sets the inner height anew, and a scrap that is picked up hardly moves it.
        both = group.mass + groups[group.host].mass + TINY
        neck = math.log(group.cost) - (sums[row, INNER] + sums[group.host, INNER]) / GRID * terms.unit / both
        say = group.entropy / math.log(2.0) * both / (groups[group.parent].mass + TINY)
        atomic_add(above, INNER, _steps(say * neck, terms))
        atomic_add(above, EVIDENCE, _steps(_evidence(groups, sums, row, neck, terms), terms))


@routine
def _evidence(groups: Records[Group], sums: Array, row: int, neck: float, terms: Terms) -> float:
    """For a group's merge with its host, or if negative against. A few links prove nothing of a valley."""
    group, host = groups[row], groups[groups[row].host]
    within = math.sqrt(
        sums[row, OVERLAP] / (group.mass + TINY) * sums[group.host, OVERLAP] / (host.mass + TINY)
    )
    across = group.agreement * group.joint / (group.joint + c.UNSEEN * terms.unit)
    seamless = across / (within * terms.unit / GRID + c.NO_OVERLAP) - terms.seam
    # Modularity's term doubles from one merge to the next, over the entropy, so its share is allowed for.
    doubling = math.log(2.0) * (1 - group.entropy / (group.cost * group.joint + TINY))
    seamless -= c.PULL * max(neck - c.NECK - max(doubling, 0.0), 0.0)
    return group.entropy * max(seamless, -c.PULL * math.log(group.cost * terms.resolution))


@routine
def _bonus(groups: Records[Group], row: int, inner: int, terms: Terms) -> float:
    """For being far easier to cut off than to cut in two, which keeps rare classes and lumpy islands."""
    group = groups[row]
    outer = groups[group.parent].height if group.parent >= 0 else math.inf
    contrast = math.log(outer) - inner / GRID * terms.unit / (group.mass + TINY)
    return (
        c.SEALED
        * group.mass
        * (1 - group.mass / terms.total)
        * (min(max(contrast, c.DULL), c.CLEAR) - c.DULL)
    )
