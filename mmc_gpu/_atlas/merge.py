"""The one merge loop: each segment joins the larger neighbour whose whole border agrees best."""

from __future__ import annotations

import math

from mmc_gpu._arrays.pairs import Pairs, follow
from mmc_gpu._arrays.phases import GRID, LOW, NO_KEY, key_of
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.fits import TINY
from mmc_gpu._atlas.flats import dot
from mmc_gpu._atlas.links import AGREEMENT, FULL, LINKS
from mmc_gpu._atlas.nodes import VOTERS, Nodes, find_extent
from mmc_gpu._atlas.segments import Segment, Segments, begin_segment, compare, pool
from mmc_gpu._backends import Backend
from mmc_gpu.kernels.programs import Team, again, another_round, atomic_min, items, program, routine


def merge_nodes(backend: Backend, nodes: Nodes, borders: Pairs, d: int, strict: float) -> Segments:
    """The borders are used up."""
    segments = Segments.empty(backend, len(nodes.fits), d)
    backend.run(_merge, nodes, borders, segments, strict)
    return segments


@program
def _merge(team: Team, nodes: Nodes, borders: Pairs, segments: Segments, strict: float) -> None:
    for node in items(team, len(nodes.fits)):
        segment, fit, tally = segments.rows[node], nodes.fits[node], nodes.tallies[node]
        segment.dimension, segment.size, segment.noise = fit.dimension, tally.totals[VOTERS], fit.scatter
        find_extent(segment.extent, fit, tally)
        begin_segment(segments, node)
    turn = 0
    while another_round(team):
        turn += 1
        follow(team, borders, segments.labels, segments.has_grown, turn == 1)
        for row in items(team, len(borders.ends)):
            first, second, sums = borders.ends[row, 0], borders.ends[row, 1], borders.sums[row]
            if first >= 0:
                this, that = segments.rows[first], segments.rows[second]
                bar = max(strict, c.BAR * min(_strictness(this), _strictness(that)))
                agreement = sums[AGREEMENT] / GRID / (sums[LINKS] + TINY)
                is_agreed = agreement > bar and not _meet_at_crease(this, that)
                is_near, misfit = sums[LINKS] > c.DOUBT * FULL, math.inf
                if not (is_agreed and is_near) and min(this.size, that.size) > c.BIG:
                    misfit, gap = compare(this, that)
                    is_near = gap < c.SHADOW
                if is_agreed and is_near:
                    again(team)
                    if agreement > c.SURE**turn:
                        bid(segments, first, second, bar - agreement)
                elif is_near and misfit < 1 and this.dimension > 1:
                    bid(segments, first, second, misfit)
        take_bids(team, segments)


@routine
def _meet_at_crease(first: Segment, second: Segment) -> bool:
    """Whether two surfaces are too flat for the angle between them to be a bend, however round their seam."""
    turn = float(first.dimension)
    for a in range(first.dimension):
        for b in range(second.dimension):
            turn -= dot(first.extent.frame[a], second.extent.frame[b]) ** 2
    return first.dimension > 1 and turn > (c.CREASE * (_thickness(first) + _thickness(second))) ** 2 + 1e-4


@routine
def _thickness(s: Segment) -> float:
    across = max(s.extent.variances[s.dimension] - s.noise, 0.0) + s.noise * 2 / math.sqrt(s.size)
    return math.sqrt(across / (s.extent.variances[s.dimension - 1] + TINY))


@routine
def _strictness(segment: Segment) -> float:
    """1 for a flat face. It is less for what bends, and least for terrain: wide, but no flat within its noise."""
    variances = segment.extent.variances
    across, least = variances[segment.dimension] + TINY, 1 - c.TERRAIN
    if segment.dimension > 1:
        least = min(least, c.X11 * math.sqrt(across / (variances[segment.dimension - 1] + TINY)) + c.X12)
    return min(least + c.X13 * segment.noise / across, 1.0)


@routine
def bid(segments: Segments, first: int, second: int, cost: float) -> None:
    """Only the smaller side moves, so a scrap never bridges two large segments. Of equals, the noisier."""
    this, that = segments.rows[first], segments.rows[second]
    is_noisier = this.noise > that.noise if abs(this.noise - that.noise) > 1e-6 * (this.noise + that.noise) else first < second
    if this.size < that.size or (this.size == that.size and is_noisier):
        atomic_min(segments.bids, first, key_of(cost, second))
    else:
        atomic_min(segments.bids, second, key_of(cost, first))


@routine
def take_bids(team: Team, segments: Segments) -> None:
    """Ask for another round if there were any."""
    for row in items(team, len(segments.hosts)):
        host = row
        while segments.bids[host] != NO_KEY:
            host = segments.bids[host] & LOW
        segments.hosts[row] = host if host != row else -1
        if host != row:
            again(team)
    pool(team, segments)
