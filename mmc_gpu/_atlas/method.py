"""The method from end to end: fit, vote and merge, and then again with fits confined to the segments."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from mmc_gpu._arrays.phases import GRID, fill
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.cells import Pyramid, build_pyramid
from mmc_gpu._atlas.charts import locate
from mmc_gpu._atlas.fits import Fit, Scope, fit_parts
from mmc_gpu._atlas.links import link
from mmc_gpu._atlas.merge import merge_nodes
from mmc_gpu._atlas.nodes import EVIDENCE, HEIGHTS, SQUARES, VOTERS, Nodes, count_votes
from mmc_gpu._atlas.parts import split_cells
from mmc_gpu._atlas.patterns import find_grain, find_patterns
from mmc_gpu._atlas.segments import Segments
from mmc_gpu._atlas.votes import Ballot, Election, Votes
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.graph import PathRule
from mmc_gpu._progress import track
from mmc_gpu.kernels.programs import Records, Team, atomic_add, blank, items, program, routine


class Findings(NamedTuple):
    """What one vote leaves to the next."""

    labels: Array  # each point's segment, or -1
    sizes: Array  # of the segments
    noises: Array  # (n, 2) whether a point's noise is known, and its log


@dataclass
class Atlas:
    fits: Records[Fit]
    prices: Array
    labels: Array  # each fit's segment, or -1
    segments: Segments
    edges: Array  # (e, 2) the fits that are linked
    votes: Votes
    grain: Array


def first_vote(backend: Backend, points: Array, scope: Scope) -> tuple[Election, Votes]:
    """Among fits to all the points around, with nothing known of the noise."""
    xp, (n, d), pyramid = backend.xp, points.shape, build_pyramid(backend, points)
    levels, count = split_cells(backend, pyramid, xp.full(n, -1, xp.int32))
    fits = Records.empty(xp, Fit, count, d)
    means = fit_parts(backend, pyramid, levels, scope, fits, 0)
    ballot = Ballot(fits, xp.empty(count, xp.float32), find_patterns(backend, pyramid, fits), scope.floor, False)
    election = Election(backend, pyramid, levels, means, ballot)
    election.price(xp.zeros((n, 2), xp.float32), xp.empty(0, xp.int32))
    return election, election.vote()


def find_segments(election: Election, votes: Votes, scope: Scope, rule: PathRule) -> Atlas | None:
    backend, pyramid = election.backend, election.pyramid
    xp, (n, d) = backend.xp, pyramid.points.shape
    found = Findings(xp.empty(n, xp.int32), xp.empty(0, xp.int32), xp.empty((n, 2), xp.float32))
    election.ballot = election.ballot._replace(is_informed=c.X7 < 0.5)
    backend.run(_learn_noise, election.ballot.fits, votes, found.noises)
    for turn in track(range(int(c.PASSES)), "patches"):
        if turn:
            election = _confined(election, found.labels, scope)
        election.price(found.noises, found.sizes)
        nodes = count_votes(backend, pyramid.octaves[0], election.ballot, election.vote())
        if not len(nodes.fits):
            return None
        borders = link(backend, pyramid, nodes, rule)
        edges, segments = borders.ends.copy(), merge_nodes(backend, nodes, borders, d, 0.0 if turn else c.FIRST)
        count = len(nodes.fits)
        found, labels = Findings(xp.empty(n, xp.int32), xp.empty(3 * count, xp.int32), found.noises), xp.empty(count, xp.int32)
        backend.run(_conclude, pyramid.points, nodes, segments, xp.zeros(count, xp.int64), labels, found)
        if TRACE is not None:
            TRACE.append((nodes, found.labels))
    return _last_vote(election, nodes, Atlas(nodes.fits, xp.empty(count, xp.float32), labels, segments, edges, votes, find_grain(backend, pyramid, election.ballot.fits)))

TRACE = None

def _confined(election: Election, labels: Array, scope: Scope) -> Election:
    """A fit confined to one segment reaches right up to a crease or a crossing, unspoilt."""
    backend, pyramid, ballot = election.backend, election.pyramid, election.ballot
    xp, (levels, count) = backend.xp, split_cells(backend, pyramid, labels)
    fits = Records.empty(xp, Fit, count, pyramid.points.shape[1])
    fits.words[: pyramid.cells] = ballot.fits.words[: pyramid.cells]
    means = fit_parts(backend, pyramid, levels, scope, fits, pyramid.cells)
    return Election(backend, pyramid, levels, means, ballot._replace(is_informed=True, fits=fits, prices=xp.empty(count, xp.float32)))


@program
def _learn_noise(team: Team, fits: Records[Fit], votes: Votes, noises: Array) -> None:
    for point in items(team, len(noises)):
        is_on = votes.strays[point] < 1
        noises[point, 0], noises[point, 1] = is_on, fits[votes.choices[point]].found if is_on else 0.0


@program
def _conclude(
    team: Team, points: Array, nodes: Nodes, segments: Segments, evidence: Array, labels: Array, found: Findings
) -> None:
    """Label the nodes and the points. A segment without enough evidence is a thin slice of clutter."""
    count = len(labels)
    for node in items(team, count):
        atomic_add(evidence, segments.labels[node], nodes.tallies[node, EVIDENCE])
    for node in items(team, count):
        segment = segments.labels[node]
        labels[node] = segment if evidence[segment] > GRID * c.EVIDENCE else -1
        found.sizes[node] = segments.rows[node].size
        for side in range(2):
            found.sizes[count + 2 * node + side] = nodes.tallies[node, VOTERS] // 2
    for point in items(team, len(points)):
        node = nodes.homes[point]
        label = labels[node] if node >= 0 else -1
        if label >= 0 and _is_between_sheets(nodes.fits[node], nodes.tallies[node]):
            fit, local = nodes.fits[node], blank(nodes.fits[node].variances)
            locate(fit.chart, fit.dimension, points[point], local)
            label = count + 2 * node + (local[len(local) - 1] > 0)
        found.labels[point] = label
        found.noises[point, 0], found.noises[point, 1] = label >= 0, nodes.fits[node].found if label >= 0 else 0.0


@routine
def _is_between_sheets(fit: Fit, tallies: Array) -> bool:
    """Whether a fit's points all lie equally far from it. Each side is then tried alone."""
    mean, mean_square = tallies[HEIGHTS] / GRID / tallies[VOTERS], tallies[SQUARES] / GRID / tallies[VOTERS]
    is_wide_apart = fit.dimension > 1 and fit.noise > (c.APART * fit.spacing) ** 2
    return is_wide_apart and tallies[VOTERS] > c.SUPPORT and mean**2 > c.TWO_SHEETS**2 * mean_square


def _last_vote(election: Election, nodes: Nodes, atlas: Atlas) -> Atlas:
    """Among the clusters' own fits alone, which gives them back what had gone to scraps."""
    backend, prices = election.backend, election.ballot.prices
    numbers = backend.xp.empty(len(prices), "int32")
    backend.run(_strike_off, nodes, atlas.segments, atlas.labels, prices, atlas.prices, numbers)
    atlas.votes = election.vote()
    backend.run(_renumber, atlas.votes.choices, numbers)
    return atlas


@program
def _strike_off(
    team: Team, nodes: Nodes, segments: Segments, labels: Array, prices: Array, kept: Array, numbers: Array
) -> None:
    fill(team, numbers, -1)
    for node in items(team, len(labels)):
        if labels[node] >= 0 and segments.rows[labels[node]].size < c.SMALLEST:
            labels[node] = -1
        kept[node], numbers[nodes.rows[node]] = prices[nodes.rows[node]] if labels[node] >= 0 else math.inf, node
    for row in items(team, len(prices)):
        prices[row] = kept[numbers[row]] if numbers[row] >= 0 else math.inf


@program
def _renumber(team: Team, choices: Array, numbers: Array) -> None:
    for point in items(team, len(choices)):
        choices[point] = numbers[choices[point]] if choices[point] >= 0 else -1
