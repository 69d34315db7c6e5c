"""The one merge loop: each segment joins the larger neighbour whose whole border agrees best."""

from __future__ import annotations

import math

from mmc_gpu._arrays.pairs import Pairs, follow
from mmc_gpu._arrays.phases import GRID, LOW, NO_KEY, key_of
from mmc_gpu._arrays.vectors import TINY
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.costs import scatter_of
from mmc_gpu._atlas.links import AGREEMENT, FULL, LINKS
from mmc_gpu._atlas.nodes import VOTERS, Nodes, find_extent
from mmc_gpu._atlas.segments import Segment, Segments, begin_segment, compare, join, pool
from mmc_gpu._backends import Backend
from mmc_gpu.kernels.programs import Team, again, another_round, atomic_min, items, program, routine


def merge_nodes(backend: Backend, nodes: Nodes, borders: Pairs, d: int) -> Segments:
    """The borders are used up."""
    segments = Segments.empty(backend, len(nodes.fits), d)
    backend.run(_merge, nodes, borders, segments)
    return segments


@program
def _merge(team: Team, nodes: Nodes, borders: Pairs, segments: Segments) -> None:
    """A border that was refused is not judged again until a side changes."""
    for node in items(team, len(nodes.fits)):
        segment, fit, tally = segments.rows[node], nodes.fits[node], nodes.tallies[node]
        segment.dimension, segment.size, segment.noise = fit.dimension, tally.totals[VOTERS], scatter_of(fit)
        find_extent(segment.extent, fit, tally)
        begin_segment(segments, node)
    turn, sure, doubtful = 0, 1.0, c.AGREED * (1 - c.TERRAIN)
    while another_round(team):
        turn, sure = turn + 1, sure / 2
        if turn > 1:
            take_bids(team, segments)
            follow(team, borders, segments.labels, segments.has_grown, False)
        for row in items(team, len(borders.ends)):
            first, second = borders.ends[row, 0], borders.ends[row, 1]
            if first < 0 or (turn > 1 and not borders.is_new[row] and borders.is_refused[row]):
                continue
            agreement, borders.is_refused[row] = (
                borders.sums[row, AGREEMENT] / GRID / (borders.sums[row, LINKS] + TINY),
                False,
            )
            if max(agreement, doubtful) <= sure:
                again(team)  # so a doubtful border is judged when its whole length is known
            else:
                this, that = segments.rows[first], segments.rows[second]
                threshold = c.AGREED * (1 - c.TERRAIN * max(_relief(this), _relief(that)))
                cost = _judge(this, that, agreement - threshold, borders.sums[row, LINKS] > FULL)
                borders.is_refused[row] = not cost < 1
                if cost < 1:
                    again(team)
                    if (agreement if cost < 0 else doubtful) > sure:
                        bid(segments, first, second, cost)


@routine
def _judge(this: Segment, that: Segment, surplus: float, is_near: bool) -> float:
    """A merge costs below 0 if the border has a surplus of agreement, and else below 1 by one flat.

    The latter waits for the former: small parts of two curved surfaces that cross can share a flat.
    """
    misfit = math.inf
    if not (surplus > 0 and is_near) and max(this.size, that.size) > c.SMALLEST:
        misfit, gap = compare(this, that, True)
        is_near = gap < c.REACH
    if surplus > 0 and is_near:
        return -surplus
    return misfit if is_near and max(this.dimension, that.dimension) > 1 else math.inf


@routine
def _relief(segment: Segment) -> float:
    """0 for a flat face or a straight line, and nearly 1 for terrain, which leaves its flat by far more."""
    return max(1 - 2 * segment.noise / (segment.extent.variances[segment.dimension] + TINY), 0.0)


@routine
def bid(segments: Segments, first: int, second: int, cost: float) -> None:
    """Only the smaller side moves, so a scrap never bridges two large segments. Of equals, the noisier."""
    this, that = segments.rows[first], segments.rows[second]
    is_noisier = key_of(-this.noise, first) < key_of(-that.noise, second)  # a total order, so no cycle
    if this.size < that.size or (this.size == that.size and is_noisier):
        atomic_min(segments.bids, first, key_of(cost, second))
    else:
        atomic_min(segments.bids, second, key_of(cost, first))


@routine
def take_bids(team: Team, segments: Segments) -> None:
    """A segment whose host moves too goes with it."""
    for row in items(team, len(segments.hosts)):
        host = row
        while segments.bids[host] != NO_KEY:
            host = segments.bids[host] & LOW
        join(segments, row, host if host != row else -1)
    pool(team, segments)
