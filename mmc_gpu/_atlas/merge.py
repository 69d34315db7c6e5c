"""The one merge loop: each segment joins the larger neighbour whose whole border agrees best."""

from __future__ import annotations

import math

from mmc_gpu._arrays.pairs import Pairs, follow
from mmc_gpu._arrays.phases import GRID, LOW, NO_KEY, key_of
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.flats import TIED, TINY, dot
from mmc_gpu._atlas.links import AGREEMENT, FULL, LINKS
from mmc_gpu._atlas.nodes import VOTERS, Nodes, find_extent
from mmc_gpu._atlas.segments import Segment, Segments, begin_segment, compare, pool
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Team, again, another_round, atomic_min, items, program, routine


def merge_nodes(backend: Backend, nodes: Nodes, borders: Pairs, d: int, least: float) -> Segments:
    """No border needs less than the `least` agreement. The borders are used up."""
    segments = Segments.empty(backend, len(nodes.fits), d)
    backend.run(_merge, nodes, borders, segments, least)
    return segments


@program
def _merge(team: Team, nodes: Nodes, borders: Pairs, segments: Segments, least: float) -> None:
    for node in items(team, len(nodes.fits)):
        segment, fit, tally = segments.rows[node], nodes.fits[node], nodes.tallies[node]
        segment.dimension, segment.size, segment.noise = fit.dimension, tally.totals[VOTERS], fit.scatter
        find_extent(segment.extent, fit, tally)
        begin_segment(segments, node)
    turn, sure = 0, 1.0
    while another_round(team):
        turn, sure = turn + 1, sure * c.SURE
        follow(team, borders, segments.labels, segments.has_grown, turn == 1)
        for row in items(team, len(borders.ends)):
            first, second = borders.ends[row, 0], borders.ends[row, 1]
            if first >= 0:
                cost, agreement = _judge(
                    segments.rows[first], segments.rows[second], borders.sums[row], least
                )
                if cost < 1:
                    again(team)
                    if agreement > sure:  # so a doubtful border is judged when its whole length is known
                        bid(segments, first, second, cost)
        take_bids(team, segments)


@routine
def _judge(this: Segment, that: Segment, sums: Array, least: float) -> tuple[float, float]:
    """The cost of a merge, and how sure it is. It is below 0 by the border, and else below 1 by one flat.

    The latter waits for the former: small parts of two curved surfaces that cross can share a flat.
    """
    threshold = max(least, c.AGREED * (1 - c.TERRAIN * max(_relief(this), _relief(that))))
    agreement = sums[AGREEMENT] / GRID / (sums[LINKS] + TINY)
    is_agreed = agreement > threshold and not _meet_at_crease(this, that)
    is_near, misfit = sums[LINKS] > FULL, math.inf
    if not (is_agreed and is_near) and min(this.size, that.size) > c.SMALLEST:
        misfit, gap = compare(this, that, c.ROLLING)
        is_near = gap < c.REACH
    if is_agreed and is_near:
        return threshold - agreement, agreement
    return misfit if is_near and max(this.dimension, that.dimension) > 1 else math.inf, c.AGREED * (
        1 - c.TERRAIN
    )


@routine
def _relief(segment: Segment) -> float:
    """0 for a flat face or a straight line, and nearly 1 for terrain, which leaves its flat by far more."""
    return max(1 - 2 * segment.noise / (segment.extent.variances[segment.dimension] + TINY), 0.0)


@routine
def _meet_at_crease(first: Segment, second: Segment) -> bool:
    """Whether two surfaces are too flat for the angle between them to be a bend, however round it is."""
    turn = float(first.dimension)
    for a in range(first.dimension):
        for b in range(second.dimension):
            turn -= dot(first.extent.frame[a], second.extent.frame[b]) ** 2
    return first.dimension > 1 and turn > (c.CREASE * (_thickness(first) + _thickness(second))) ** 2


@routine
def _thickness(segment: Segment) -> float:
    """Over its width, less its noise, and plus two standard errors of that."""
    variances, noise = segment.extent.variances, segment.noise
    across = max(variances[segment.dimension] - noise, 0.0) + 2 * noise / math.sqrt(segment.size)
    return math.sqrt(across / (variances[segment.dimension - 1] + TINY))


@routine
def bid(segments: Segments, first: int, second: int, cost: float) -> None:
    """Only the smaller side moves, so a scrap never bridges two large segments. Of equals, the noisier."""
    this, that = segments.rows[first], segments.rows[second]
    is_tied = max(this.noise, that.noise) < TIED * min(this.noise, that.noise)
    is_noisier = first < second if is_tied else this.noise > that.noise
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
        segments.hosts[row] = host if host != row else -1
    pool(team, segments)
