"""The graph's edges: fits that neighbours have chosen or a straight path joins, and how well they meet."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

from mmc_gpu._arrays.pairs import Pairs
from mmc_gpu._arrays.phases import GRID, LOW, NO_KEY, RUN, claim, key_of, scatter, shared_run
from mmc_gpu._arrays.vectors import TINY, along, dot, squared_distance
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.charts import extend
from mmc_gpu._atlas.constants import COVER
from mmc_gpu._atlas.costs import Fit, scatter_of
from mmc_gpu._atlas.nodes import Nodes
from mmc_gpu._atlas.pyramid import Pyramid
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.graph import PathRule, Paths, straight_paths_of
from mmc_gpu._search.boxes import ABSENT, APART, Tree, build
from mmc_gpu._search.tree import nearest
from mmc_gpu.kernels.programs import (
    Records,
    Team,
    atomic_add,
    atomic_min,
    blank,
    floats,
    integers,
    items,
    mark,
    program,
    routine,
    width,
)

FULL = 2**10  # the weight of a short link
SUMS = LINKS, AGREEMENT = range(2)  # the second is on the grid
PAIR, WEIGHT, MEETING = range(3)
COUNT, IS_FULL = range(2)
ROWS_EACH = 16  # of the table to a node, at first
NEARBY, TRIES = 32, 64  # rows among which a pair is first tried for, and tries in all


class _Table(NamedTuple):
    """A hash table of the linked pairs of nodes. It is nearly in their order, so it stays in the cache."""

    rows: Array  # a pair, its weight, and its shortest link by the end on the smaller fit
    taken: Array  # the rows that are in use
    notes: Array  # how many those are, and whether a pair found none
    each: int  # rows to a node


def link(backend: Backend, pyramid: Pyramid, nodes: Nodes, rule: PathRule) -> Pairs:
    """Each pair of nodes once, in any order, with the links between them."""
    xp, points = backend.xp, pyramid.points
    centres = Tree.unbuilt(backend, xp.empty((len(nodes.fits), points.shape[1] + 1)))
    backend.run(_place, nodes.fits, centres)
    query, each = partial(nearest, backend, centres), ROWS_EACH
    batches = list(straight_paths_of(backend, centres.points, query, rule, is_stacked=True))
    while True:
        lists = xp.empty((size := each * len(nodes.fits) + NEARBY) + 2, xp.int32)
        table = _Table(xp.empty((size, 3), xp.int64), lists[2:], lists[:2], each)
        for at, paths in enumerate(batches):
            contacts = pyramid.contacts[: None if at + 1 == len(batches) else 0]
            backend.run(_enter, points, contacts, paths, nodes, table, at == 0)
        count, is_full = backend.to_host(table.notes).tolist()
        if not is_full:
            break
        each = 2 * each + 1
    pairs = Pairs.over(backend, xp.empty((count, 2), xp.int32), xp.empty((count, len(SUMS)), xp.int64))
    backend.run(_weigh, points, nodes.fits, table, pairs)
    return pairs


@program
def _place(team: Team, fits: Records[Fit], centres: Tree) -> None:
    """Each dimension apart. A wide surface needs no paths, since some of its many contacts cross any gap."""
    for node in items(team, len(fits)):
        fit, d = fits[node], len(fits[node].variances)
        for a in range(d):
            centres.points[node, a] = fit.chart.origin[a]
        is_narrow = fit.dimension == 1 or fit.grade.points <= 2 * c.SUPPORT
        centres.points[node, d] = APART * (fit.dimension - 1) if is_narrow else ABSENT
    build(team, centres)


@program
def _enter(
    team: Team, points: Array, contacts: Array, paths: Paths, nodes: Nodes, table: _Table, is_first: bool
) -> None:
    """A path between surfaces has no weight: it only has the merge loop ask if one flat explains both.

    The contacts come with the last batch of paths.
    """
    rows, homes, listed = table.rows, nodes.homes, width(paths.ids)
    for slot in items(team, len(rows) * is_first):
        rows[slot, PAIR], rows[slot, WEIGHT], rows[slot, MEETING] = -1, 0, NO_KEY
        if slot < len(table.notes):
            table.notes[slot] = 0
    for row in items(team, len(contacts) + len(paths.ids) * listed):
        if row < len(contacts):
            if homes[contacts[row, 0]] >= 0:
                _enter_contacts(points, contacts[row], nodes, table)
            continue
        at, rank = (row - len(contacts)) // listed, (row - len(contacts)) % listed
        if paths.is_joined[at, rank]:
            first, second = min(paths.rows[at], paths.ids[at, rank]), max(paths.rows[at], paths.ids[at, rank])
            this, that = nodes.fits[first], nodes.fits[second]
            weight = _weight(this, that, _gap(this, that) ** 2 if this.dimension == 1 else math.inf)
            _enter_link(nodes.fits, first, second, weight, NO_KEY, table)
    length = shared_run(len(rows))
    for run in items(team, (len(rows) + length - 1) // length if len(contacts) else 0):
        slots, count = integers(RUN), 0
        for slot in range(run * length, min(run * length + length, len(rows))):
            slots[count], count = slot, count + (rows[slot, PAIR] >= 0)
        start = atomic_add(table.notes, COUNT, count)
        for at in range(count):
            table.taken[start + at] = slots[at]


@routine
def _enter_contacts(points: Array, contacts: Array, nodes: Nodes, table: _Table) -> None:
    point, others, count = contacts[0], integers(COVER), 0
    first = nodes.homes[point]
    for rank in range(1, COVER):
        others[count] = contacts[rank] if contacts[rank] >= 0 else point
        count += int(nodes.homes[others[count]] != first) & int(nodes.homes[others[count]] >= 0)
    for at in range(count):
        other, second = others[at], nodes.homes[others[at]]
        this, that, length = nodes.fits[first], nodes.fits[second], 0.0
        for a in range(len(this.variances)):
            length += (points[point, a] - points[other, a]) ** 2
        meeting = key_of(length, point if this.grade.extent < that.grade.extent else other)
        _enter_link(nodes.fits, first, second, _weight(this, that, length), meeting, table)


@routine
def _weight(this: Fit, that: Fit, squared_length: float) -> int:
    """A link that is long for its fits weighs little, and one across dimensions nothing."""
    excess = (squared_length / (c.REACH**2 * this.grade.extent * that.grade.extent)) ** 2
    return int(FULL / (1 + excess**2)) if this.dimension == that.dimension else 0


@routine
def _enter_link(
    fits: Records[Fit], first: int, second: int, weight: int, meeting: int, table: _Table
) -> None:
    """A pair's row lies by the node with fewer points, which has few neighbours, or failing that anywhere."""
    low, high, rows = min(first, second), max(first, second), table.rows
    home = low if fits[low].grade.points < fits[high].grade.points else high
    slot = home * table.each + scatter(low, high, NEARBY)
    for attempt in range(TRIES):
        found = claim(rows[slot], PAIR, low << 32 | high)
        if found == -1 or found == low << 32 | high:
            if weight > 0:
                atomic_add(rows[slot], WEIGHT, weight)
            atomic_min(rows[slot], MEETING, meeting)
            return
        slot += 1 if attempt < 3 else 1 + scatter(low + attempt, high, len(rows))
        slot -= len(rows) if slot >= len(rows) else 0
    mark(table.notes, IS_FULL, 1)


@routine
def _gap(this: Fit, that: Fit) -> float:
    """The stretch of the chord between two centres that neither fit covers, if each is evenly filled."""
    length, near, far = squared_distance(this.chart.origin, that.chart.origin) + TINY, 0.0, 0.0
    for a in range(len(this.variances)):
        near += this.variances[a] * along(this.chart.frame[a], that.chart.origin, this.chart.origin) ** 2
        far += that.variances[a] * along(that.chart.frame[a], this.chart.origin, that.chart.origin) ** 2
    return max(length - math.sqrt(3 * near) - math.sqrt(3 * far), 0.0) / math.sqrt(length)


@program
def _weigh(team: Team, points: Array, fits: Records[Fit], table: _Table, pairs: Pairs) -> None:
    """Fits are compared where their points meet, which at a kink is where they cross."""
    for row in items(team, len(pairs.ends)):
        entry = table.rows[table.taken[row]]
        key, links, shortest = entry[PAIR], entry[WEIGHT], entry[MEETING]
        pairs.ends[row, 0], pairs.ends[row, 1] = key >> 32, key & LOW
        pairs.sums[row, LINKS], pairs.sums[row, AGREEMENT] = links, 0
        if links:
            this, that = fits[key >> 32], fits[key & LOW]
            meeting, share = blank(this.chart.origin), 1 / (1 + that.grade.extent / this.grade.extent)
            for a in range(len(meeting)):
                between = this.chart.origin[a] + share * (that.chart.origin[a] - this.chart.origin[a])
                meeting[a] = between if shortest == NO_KEY else points[shortest & LOW, a]
            agreement = 1 / (1 + strain(this, that, meeting))
            pairs.sums[row, AGREEMENT] = links * int(GRID * agreement) if agreement > 0 else 0  # not NaN


@routine
def strain(this: Fit, that: Fit, meeting: Array) -> float:
    """The squared turn and step between two fits, over what they allow. The meeting is moved onto them."""
    here, there = blank(this.chart.origin), blank(this.chart.origin)
    tangents, others, dimension = floats(len(here), len(here)), floats(len(here), len(here)), this.dimension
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
    heights = math.sqrt(scatter_of(this) * scatter_of(that))
    heights += c.FINE**2 * this.grade.spacing * that.grade.spacing
    return max(turn, 0.0) / slopes + max(step, 0.0) / (c.STEP**2 * heights)
