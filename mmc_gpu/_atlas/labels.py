"""What one vote leaves to the next: each point's segment, and the noise that it has found."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.phases import GRID
from mmc_gpu._arrays.vectors import TINY
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.charts import locate
from mmc_gpu._atlas.costs import Fit
from mmc_gpu._atlas.nodes import EVIDENCE, SQUARES, STRAYS, VOTERS, Nodes
from mmc_gpu._atlas.segments import Segments
from mmc_gpu._atlas.votes import Votes
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Records, Team, atomic_add, blank, items, program, routine


class Labels(NamedTuple):
    of_nodes: Array  # a segment, or -1 for clutter
    of_points: Array  # the same or, past the segments, one side of a node that lies between two sheets
    sizes: Array  # of each label


def label(backend: Backend, points: Array, nodes: Nodes, segments: Segments, noises: Array) -> Labels:
    """Also brings the points' `noises` up to date, with clutter left out."""
    xp, count = backend.xp, len(nodes.fits)
    memory = xp.empty(4 * count + len(points), xp.int32)
    labels = Labels(memory[:count], memory[4 * count :], memory[count : 4 * count])
    backend.run(
        _label, points, nodes, segments, xp.zeros((count, 2), xp.int64), xp.empty(count), labels, noises
    )
    return labels


@program
def learn_noise(team: Team, fits: Records[Fit], votes: Votes, noises: Array) -> None:
    for point in items(team, len(votes.strays)):
        noises[point] = _log_noise(fits[votes.choices[point]]) if votes.strays[point] < 1 else math.inf


@routine
def _log_noise(fit: Fit) -> float:
    return math.log(fit.floored + TINY)


@program
def _label(
    team: Team,
    points: Array,
    nodes: Nodes,
    segments: Segments,
    sums: Array,
    learned: Array,
    labels: Labels,
    noises: Array,
) -> None:
    """No point learns more noise than its segment has, or ground would climb into the scrub beside it.

    What a node's points have `learned` is infinite if it lies between two sheets.
    """
    count = len(sums)
    for node in items(team, count):
        own, totals = sums[segments.labels[node]], nodes.tallies[node].totals
        atomic_add(own, 0, totals[EVIDENCE])
        atomic_add(own, 1, totals[VOTERS] * int(GRID * _log_noise(nodes.fits[node]) / 2))
    for node in items(team, count):
        segment = segments.labels[node]
        labels.of_nodes[node] = segment if sums[segment, 0] > GRID * c.EVIDENCE else -1
        labels.sizes[node] = segments.rows[node].size
        for side in range(2):
            labels.sizes[count + 2 * node + side] = nodes.tallies[node].totals[VOTERS] // 2
        usual = 2 * (sums[segment, 1] / GRID) / segments.rows[segment].size
        is_between = _is_between_sheets(nodes.fits[node], nodes.tallies[node].totals)
        learned[node] = math.inf if is_between else min(_log_noise(nodes.fits[node]), usual)
    for point in items(team, len(points)):
        node = nodes.homes[point]
        segment = labels.of_nodes[node] if node >= 0 else -1
        labels.of_points[point], noises[point] = segment, learned[node] if segment >= 0 else math.inf
        if segment >= 0 and learned[node] == math.inf:
            local = blank(nodes.fits[node].variances)
            locate(nodes.fits[node].chart, points[point], local)
            labels.of_points[point] = count + 2 * node + (local[len(local) - 1] > 0)


@routine
def _is_between_sheets(fit: Fit, tallies: Array) -> bool:
    """Whether its points all lie equally far from it, and further than overlapping strips disagree."""
    mean, mean_square = tallies[STRAYS] / GRID / tallies[VOTERS], tallies[SQUARES] / GRID / tallies[VOTERS]
    is_wide_apart = fit.dimension > 1 and fit.grade.noise > (2 * c.FLOOR * fit.grade.spacing) ** 2
    return is_wide_apart and tallies[VOTERS] > c.SUPPORT and mean**2 > c.TWO_SHEETS**2 * mean_square
