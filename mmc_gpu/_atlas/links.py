"""The graph's edges: fits that neighbours have chosen or a straight path joins, and how well they meet."""

from __future__ import annotations

import math
from functools import partial

from mmc_gpu._arrays.pairs import Pairs
from mmc_gpu._arrays.phases import GRID, LOW, RUN, slot_for
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.cells import Pyramid
from mmc_gpu._atlas.charts import extend
from mmc_gpu._atlas.constants import COVER
from mmc_gpu._atlas.costs import Fit
from mmc_gpu._atlas.flats import TINY, along, dot, squared_distance
from mmc_gpu._atlas.nodes import Nodes
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.graph import PathRule, straight_pairs
from mmc_gpu._search.boxes import ABSENT, Tree, build
from mmc_gpu._search.tree import nearest
from mmc_gpu.kernels.programs import Records, Team, atomic_add, blank, items, program, routine

FULL = 2**10  # the weight of a short link
SUMS = LINKS, AGREEMENT = range(2)  # the second is on the grid


def link(backend: Backend, pyramid: Pyramid, nodes: Nodes, rule: PathRule) -> Pairs:
    """Each pair of nodes once, in any order, with the links between them."""
    xp, points, counts = backend.xp, pyramid.points, backend.xp.zeros(2, "int64")
    centres = Tree.unbuilt(backend, xp.empty((len(nodes.fits), points.shape[1] + 1)))
    backend.run(_place, nodes.fits, centres)
    paths = straight_pairs(backend, centres.points, partial(nearest, backend, centres), rule)
    backend.run(_count_links, pyramid.contacts, nodes.homes, counts)
    room = int(counts[0]) + len(paths) + 1
    keys, tallies = xp.full(room, -1, xp.int64), xp.zeros(room, xp.int64)
    backend.run(_enter, points, pyramid.contacts, paths, nodes, keys, tallies, counts[1:])
    count = int(counts[1])
    pairs = Pairs.over(backend, xp.empty((count, 2), xp.int32), xp.empty((count, len(SUMS)), xp.int64))
    backend.run(_weigh, nodes.fits, keys, tallies, counts[1:], pairs)
    return pairs


@program
def _place(team: Team, fits: Records[Fit], centres: Tree) -> None:
    """Only curves need paths. A surface has so many contacts that some cross any crossing or gap."""
    for node in items(team, len(fits)):
        origin = fits[node].chart.origin
        for a in range(len(origin)):
            centres.points[node, a] = origin[a]
        centres.points[node, len(origin)] = 0.0 if fits[node].dimension == 1 else ABSENT
    build(team, centres)


@program
def _count_links(team: Team, contacts: Array, homes: Array, total: Array) -> None:
    for run in items(team, (len(contacts) + RUN - 1) // RUN):
        count = 0
        for row in range(run * RUN, min(run * RUN + RUN, len(contacts))):
            for rank in range(1, COVER):
                count += _is_link(homes, contacts[row, 0], contacts[row, rank])
        atomic_add(total, 0, count)


@routine
def _is_link(homes: Array, point: int, other: int) -> bool:
    return other >= 0 and homes[point] != homes[other] and min(homes[point], homes[other]) >= 0


@program
def _enter(
    team: Team,
    points: Array,
    contacts: Array,
    paths: Array,
    nodes: Nodes,
    keys: Array,
    tallies: Array,
    total: Array,
) -> None:
    """Into a hash table. A link long for its fits weighs little, and one across dimensions nothing."""
    for row in items(team, len(contacts)):
        for rank in range(1, COVER):
            point, other = contacts[row, 0], contacts[row, rank]
            if _is_link(nodes.homes, point, other):
                length = squared_distance(points[point], points[other])
                _enter_link(nodes.fits, nodes.homes[point], nodes.homes[other], length, keys, tallies)
    for row in items(team, len(paths)):
        this, that = nodes.fits[paths[row, 0]], nodes.fits[paths[row, 1]]
        length = _gap(this, that) ** 2
        _enter_link(nodes.fits, paths[row, 0], paths[row, 1], length, keys, tallies)
    for run in items(team, (len(keys) + RUN - 1) // RUN):
        atomic_add(total, 0, _count_keys(keys, run))


@routine
def _enter_link(
    fits: Records[Fit], first: int, second: int, squared_length: float, keys: Array, tallies: Array
) -> None:
    this, that = fits[first], fits[second]
    slot = slot_for(keys, min(first, second), max(first, second))
    if this.dimension == that.dimension:
        excess = (squared_length / (c.REACH**2 * this.grade.extent * that.grade.extent)) ** 2
        atomic_add(tallies, slot, int(FULL / (1 + excess**2)))


@routine
def _count_keys(keys: Array, run: int) -> int:
    count = 0
    for slot in range(run * RUN, min(run * RUN + RUN, len(keys))):
        count += keys[slot] >= 0
    return count


@routine
def _gap(this: Fit, that: Fit) -> float:
    """The stretch of the chord between two centres that neither fit covers, if each is evenly filled."""
    length, near, far = squared_distance(this.chart.origin, that.chart.origin) + TINY, 0.0, 0.0
    for a in range(len(this.variances)):
        near += this.variances[a] * along(this.chart.frame[a], that.chart.origin, this.chart.origin) ** 2
        far += that.variances[a] * along(that.chart.frame[a], this.chart.origin, that.chart.origin) ** 2
    return max(length - math.sqrt(3 * near) - math.sqrt(3 * far), 0.0) / math.sqrt(length)


@program
def _weigh(team: Team, fits: Records[Fit], keys: Array, tallies: Array, left: Array, pairs: Pairs) -> None:
    for run in items(team, (len(keys) + RUN - 1) // RUN):
        row = atomic_add(left, 0, -_count_keys(keys, run))
        for slot in range(run * RUN, min(run * RUN + RUN, len(keys))):
            if keys[slot] >= 0:
                row -= 1
                pairs.ends[row, 0], pairs.ends[row, 1] = keys[slot] >> 32, keys[slot] & LOW
                pairs.sums[row, LINKS] = tallies[slot]
    for row in items(team, len(pairs.ends)):
        links, pairs.sums[row, AGREEMENT] = pairs.sums[row, LINKS], 0
        if links:
            agreement = 1 / (1 + strain(fits[pairs.ends[row, 0]], fits[pairs.ends[row, 1]]))
            pairs.sums[row, AGREEMENT] = links * int(GRID * agreement) if agreement > 0 else 0  # not NaN


@routine
def strain(this: Fit, that: Fit) -> float:
    """The squared turn and step between two fits, over what their noise allows."""
    meeting, here, there = blank(this.variances), blank(this.variances), blank(this.variances)
    tangents, others, dimension = blank(this.chart.frame), blank(this.chart.frame), this.dimension
    share = this.grade.extent / (this.grade.extent + that.grade.extent)
    for a in range(len(meeting)):
        meeting[a] = this.chart.origin[a] + share * (that.chart.origin[a] - this.chart.origin[a])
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
    noise = math.sqrt(this.scatter * that.scatter)
    slopes = noise / math.sqrt(this.variances[dimension - 1] * that.variances[dimension - 1] + TINY)
    allowed = (c.KINK * math.pi / 180) ** 2 + c.TURN**2 * slopes
    return max(turn, 0.0) / allowed + max(step, 0.0) / (
        c.STEP**2 * (noise + c.FLOOR**2 * this.grade.spacing * that.grade.spacing)
    )
