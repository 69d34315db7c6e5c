"""The graph's edges: fits that neighbours have chosen or a straight path joins, and how well they meet."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

from mmc_gpu._arrays.pairs import Pairs
from mmc_gpu._arrays.phases import GRID, LOW, NO_KEY, RUN, key_of, scatter, slot_for
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.cells import Pyramid
from mmc_gpu._atlas.charts import extend
from mmc_gpu._atlas.constants import COVER
from mmc_gpu._atlas.costs import Fit
from mmc_gpu._atlas.flats import TINY, along, dot, squared_distance
from mmc_gpu._atlas.nodes import Nodes
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.graph import PathRule, straight_pairs
from mmc_gpu._search.boxes import ABSENT, APART, Tree, build
from mmc_gpu._search.tree import nearest
from mmc_gpu.kernels.programs import (
    Records,
    Team,
    atomic_add,
    atomic_min,
    blank,
    integers,
    items,
    program,
    routine,
)

FULL = 2**10  # the weight of a short link
SUMS = LINKS, AGREEMENT = range(2)  # the second is on the grid


class _Table(NamedTuple):
    """A hash table of the linked pairs of nodes."""

    keys: Array
    weights: Array
    meetings: Array  # the key of the shortest link, by its end on the smaller fit


def link(backend: Backend, pyramid: Pyramid, nodes: Nodes, rule: PathRule) -> Pairs:
    """Each pair of nodes once, in any order, with the links between them."""
    xp, points, total = backend.xp, pyramid.points, backend.xp.zeros(1, "int64")
    centres = Tree.unbuilt(backend, xp.empty((len(nodes.fits), points.shape[1] + 1)))
    backend.run(_place, nodes.fits, centres)
    paths = straight_pairs(backend, centres.points, partial(nearest, backend, centres), rule)
    backend.run(_count_links, pyramid.contacts, nodes.homes, total)
    table = _Table(*xp.empty((3, (int(total[0]) + len(paths)) * 5 // 4 + 1), xp.int64))
    backend.run(_enter, points, pyramid.contacts, paths, nodes, table)
    count = len(slots := xp.flatnonzero(table.keys >= 0))
    pairs = Pairs.over(backend, xp.empty((count, 2), xp.int32), xp.empty((count, len(SUMS)), xp.int64))
    backend.run(_weigh, points, nodes.fits, table, slots, pairs)
    return pairs


@program
def _place(team: Team, fits: Records[Fit], centres: Tree) -> None:
    """Each dimension apart. A wide surface needs no paths, since some of its many contacts cross any gap."""
    for node in items(team, len(fits)):
        fit, d = fits[node], len(fits[node].variances)
        for a in range(d):
            centres.points[node, a] = fit.chart.origin[a]
        is_narrow = fit.dimension == 1 or fit.points <= 2 * c.SUPPORT
        centres.points[node, d] = APART * (fit.dimension - 1) if is_narrow else ABSENT
    build(team, centres)


@program
def _count_links(team: Team, contacts: Array, homes: Array, total: Array) -> None:
    """At least as many as there are linked pairs. Most links repeat a recent one, and are left out."""
    for run in items(team, (len(contacts) + RUN - 1) // RUN):
        count, lows, highs = 0, integers(RUN), integers(RUN)
        for row in range(run * RUN, min(run * RUN + RUN, len(contacts))):
            for rank in range(1, COVER):
                if _is_link(homes, contacts[row, 0], contacts[row, rank]):
                    first, second = homes[contacts[row, 0]], homes[contacts[row, rank]]
                    low, high = min(first, second), max(first, second)
                    slot = scatter(low, high, RUN)
                    count += lows[slot] != low or highs[slot] != high
                    lows[slot], highs[slot] = low, high
        atomic_add(total, 0, count)


@routine
def _is_link(homes: Array, point: int, other: int) -> bool:
    return other >= 0 and homes[point] != homes[other] and min(homes[point], homes[other]) >= 0


@program
def _enter(team: Team, points: Array, contacts: Array, paths: Array, nodes: Nodes, table: _Table) -> None:
    """A path between surfaces has no weight: it only has the merge loop ask if one flat explains both."""
    for slot in items(team, len(table.keys)):
        table.keys[slot], table.weights[slot], table.meetings[slot] = -1, 0, NO_KEY
    for row in items(team, len(contacts)):
        for rank in range(1, COVER):
            point, other = contacts[row, 0], contacts[row, rank]
            if _is_link(nodes.homes, point, other):
                first, second = nodes.homes[point], nodes.homes[other]
                length = squared_distance(points[point], points[other])
                end = point if nodes.fits[first].grade.extent < nodes.fits[second].grade.extent else other
                slot = _enter_link(nodes.fits, first, second, length, table)
                atomic_min(table.meetings, slot, key_of(length, end))
    for row in items(team, len(paths)):
        this, that = nodes.fits[paths[row, 0]], nodes.fits[paths[row, 1]]
        length = _gap(this, that) ** 2 if this.dimension == 1 else math.inf
        _enter_link(nodes.fits, paths[row, 0], paths[row, 1], length, table)


@routine
def _enter_link(fits: Records[Fit], first: int, second: int, squared_length: float, table: _Table) -> int:
    """A link that is long for its fits weighs little, and one across dimensions nothing."""
    this, that = fits[first], fits[second]
    slot = slot_for(table.keys, min(first, second), max(first, second))
    if this.dimension == that.dimension:
        excess = (squared_length / (c.REACH**2 * this.grade.extent * that.grade.extent)) ** 2
        atomic_add(table.weights, slot, int(FULL / (1 + excess**2)))
    return slot


@routine
def _gap(this: Fit, that: Fit) -> float:
    """The stretch of the chord between two centres that neither fit covers, if each is evenly filled."""
    length, near, far = squared_distance(this.chart.origin, that.chart.origin) + TINY, 0.0, 0.0
    for a in range(len(this.variances)):
        near += this.variances[a] * along(this.chart.frame[a], that.chart.origin, this.chart.origin) ** 2
        far += that.variances[a] * along(that.chart.frame[a], this.chart.origin, that.chart.origin) ** 2
    return max(length - math.sqrt(3 * near) - math.sqrt(3 * far), 0.0) / math.sqrt(length)


@program
def _weigh(team: Team, points: Array, fits: Records[Fit], table: _Table, slots: Array, pairs: Pairs) -> None:
    """Fits are compared where their points meet, which at a kink is where they cross."""
    for row in items(team, len(slots)):
        key, links, shortest = table.keys[slots[row]], table.weights[slots[row]], table.meetings[slots[row]]
        pairs.ends[row, 0], pairs.ends[row, 1] = key >> 32, key & LOW
        pairs.sums[row, LINKS], pairs.sums[row, AGREEMENT] = links, 0
        if links:
            this, that = fits[key >> 32], fits[key & LOW]
            meeting, share = blank(this.variances), 1 / (1 + that.grade.extent / this.grade.extent)
            for a in range(len(meeting)):
                between = this.chart.origin[a] + share * (that.chart.origin[a] - this.chart.origin[a])
                meeting[a] = between if shortest == NO_KEY else points[shortest & LOW, a]
            agreement = 1 / (1 + strain(this, that, meeting))
            pairs.sums[row, AGREEMENT] = links * int(GRID * agreement) if agreement > 0 else 0  # not NaN


@routine
def strain(this: Fit, that: Fit, meeting: Array) -> float:
    """The squared turn and step between two fits, over what they allow. The meeting is moved onto them."""
    here, there = blank(this.variances), blank(this.variances)
    tangents, others, dimension = blank(this.chart.frame), blank(this.chart.frame), this.dimension
    for _ in range(2):  # the chord cuts inside a bend, so look again from the charts themselves
        extend(this.chart, dimension, meeting, here, tangents)
        extend(that.chart, dimension, meeting, there, others)
        for a in range(len(meeting)):
            meeting[a] = (here[a] + there[a]) / 2
    step, turn = squared_distance(here, there), float(dimension)
    for a in range(dimension):
        step -= (along(tangents[a], here, there) ** 2 + along(others[a], here, there) ** 2) / 2
        for b in range(dimension):
            turn -= dot(tangents[a], others[b]) ** 2
    slopes = (c.KINK * math.pi / 180) ** 2 + c.TURN**2 * this.grade.misfit / this.variances[dimension - 1] / 2
    slopes += c.TURN**2 * that.grade.misfit / that.variances[dimension - 1] / 2
    heights = math.sqrt(this.scatter * that.scatter) + c.FINE**2 * this.grade.spacing * that.grade.spacing
    return max(turn, 0.0) / slopes + max(step, 0.0) / (c.STEP**2 * heights)
