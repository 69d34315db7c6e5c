"""The fits that points have chosen, as the nodes of a graph, and what their points say of them."""

from __future__ import annotations

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from mmc_gpu._arrays.phases import GRID, accumulate, run_for
from mmc_gpu._arrays.vectors import along, dot, packed
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.costs import Fit, scatter_of
from mmc_gpu._atlas.flats import Flat, find_axes
from mmc_gpu._atlas.prices import Ballot
from mmc_gpu._atlas.pyramid import Pyramid
from mmc_gpu._atlas.votes import Votes, share_astray
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import (
    Record,
    Records,
    Team,
    atomic_add,
    atomic_min,
    blank,
    clear,
    items,
    program,
    routine,
)

TOTALS = VOTERS, EVIDENCE, STRAYS, SQUARES = range(4)
RUN = 16  # points that one item adds up


class Tally(Record):
    """Sums over a node's points, on the grid. Their places are in deviations along the fit's own axes."""

    totals: Annotated[Any, np.int64, lambda d: (len(TOTALS),)]
    sums: Annotated[Any, np.int64, lambda d: (d,)]
    products: Annotated[Any, np.int64, lambda d: (d * (d + 1) // 2,)]


class Nodes(NamedTuple):
    """In the order of their first points."""

    fits: Records[Fit]
    tallies: Records[Tally]
    rows: Array  # on the ballot
    homes: Array  # the node that each point lies on, or -1


def count_votes(backend: Backend, pyramid: Pyramid, ballot: Ballot, votes: Votes) -> Nodes:
    xp, (n, d) = backend.xp, pyramid.points.shape
    firsts, memory = xp.full(len(ballot.fits), n, xp.int32), xp.empty(2 * n + 1 + len(ballot.fits), xp.int32)
    backend.run(_number, votes, firsts, numbers := memory[: n + 1])
    count = int(numbers[n])
    tables = Records.empty(xp, Fit, count, d), Records.empty(xp, Tally, count, d)
    nodes = Nodes(*tables, memory[2 * n + 1 :][:count], memory[n + 1 :][:n])
    backend.run(_tally, pyramid.points, pyramid.contacts, ballot.fits, votes, firsts, numbers, nodes)
    return nodes


@program
def _number(team: Team, votes: Votes, firsts: Array, numbers: Array) -> None:
    for point in items(team, len(votes.choices)):
        numbers[point + 1] = 0
        if point == 0:
            numbers[0] = 0
        if votes.strays[point] < 1:
            atomic_min(firsts, votes.choices[point], point)
    for row in items(team, len(firsts)):
        if firsts[row] < len(votes.choices):
            numbers[firsts[row] + 1] = 1
    accumulate(team, numbers)


@program
def _tally(
    team: Team,
    points: Array,
    contacts: Array,
    fits: Records[Fit],
    votes: Votes,
    firsts: Array,
    numbers: Array,
    nodes: Nodes,
) -> None:
    for point in items(team, len(points)):
        row, nodes.homes[point] = votes.choices[point], -1
        if votes.strays[point] < 1:
            node = numbers[firsts[row]]
            nodes.homes[point] = node
            if firsts[row] == point:
                nodes.fits[node], nodes.rows[node] = fits[row], row
                clear(nodes.tallies[node])
    length = run_for(len(points), RUN)
    for run in items(team, (len(points) + length - 1) // length):
        start, stop, done = run * length, min(run * length + length, len(points)), 0
        for first in range(start, stop):
            node, members = nodes.homes[first], 0
            if node >= 0 and done >> first - start & 1 == 0:
                for point in range(first, stop):
                    members |= int(nodes.homes[point] == node) << point - start
                tally = nodes.tallies[node]
                _add_points(tally, nodes.fits[node], points, contacts, votes.strays, start, members)
                done |= members


@routine
def _add_points(
    tally: Tally, fit: Fit, points: Array, contacts: Array, strays: Array, start: int, members: int
) -> None:
    """Those from `start` on that have a bit in `members`. In foliage, some fits are thin by chance."""
    own, local, scales, d = blank(tally), blank(fit.chart.origin), blank(fit.chart.origin), len(fit.variances)
    for a in range(d):
        scales[a] = 1 / _deviation(fit, a)
    slot = -1
    while members >> slot + 1:  # over a range, the CPU would gather all of the run for a few members
        slot += 1
        if members >> slot & 1:
            point, foliage = start + slot, c.FOLIAGE * share_astray(contacts[start + slot], strays)
            own.totals[VOTERS] += 1
            own.totals[EVIDENCE] += int(GRID * (1 - fit.thickness - foliage))
            own.totals[STRAYS] += int(GRID * strays[point])
            own.totals[SQUARES] += int(GRID * strays[point] ** 2)
            for a in range(d):
                local[a] = along(fit.chart.frame[a], points[point], fit.chart.origin) * scales[a]
                own.sums[a] += int(GRID * local[a])
                for b in range(a + 1):
                    own.products[packed(a, b)] += int(GRID * local[a] * local[b])
    for column in range(len(own.totals)):
        atomic_add(tally.totals, column, own.totals[column])
    for a in range(d):
        atomic_add(tally.sums, a, own.sums[a])
        for b in range(a + 1):
            atomic_add(tally.products, packed(a, b), own.products[packed(a, b)])


@routine
def _deviation(fit: Fit, axis: int) -> float:
    return math.sqrt(fit.variances[axis] + scatter_of(fit))


@routine
def find_extent(extent: Flat, fit: Fit, tally: Tally) -> None:
    """The moments of a node's own points."""
    axes, inner, turned, d = blank(extent.frame), blank(extent.frame), blank(extent.frame), len(extent.centre)
    means, share = blank(extent.centre), 1 / (GRID * tally.totals[VOTERS])
    extent.centre = fit.chart.origin
    for a in range(d):
        means[a], deviation = tally.sums[a] * share, _deviation(fit, a)
        for x in range(d):
            axes[x, a] = fit.chart.frame[a, x] * deviation
        for b in range(a + 1):
            inner[a, b] = tally.products[packed(a, b)] * share - means[a] * means[b]
            inner[b, a] = inner[a, b]
    for x in range(d):
        extent.centre[x] += dot(means, axes[x])
        for a in range(d):
            turned[x, a] = dot(axes[x], inner[a])
        for y in range(x + 1):
            covariance = dot(turned[x], axes[y])
            extent.covariance[x, y], extent.covariance[y, x] = covariance, covariance
    find_axes(extent)
