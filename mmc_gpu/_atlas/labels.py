"""What one vote leaves to the next: each point's segment, and the noise that it has found."""

from __future__ import annotations

from typing import NamedTuple

from mmc_gpu._arrays.phases import GRID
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
    """Also brings `noises` up to date, with clutter left out."""
    xp, count = backend.xp, len(nodes.fits)
    labels = Labels(*(xp.empty(size, xp.int32) for size in (count, len(points), 3 * count)))
    backend.run(_label, points, nodes, segments, xp.zeros(count, xp.int64), labels, noises)
    return labels


@program
def learn_noise(team: Team, fits: Records[Fit], votes: Votes, noises: Array) -> None:
    for point in items(team, len(noises)):
        _note_noise(noises[point], fits, votes.choices[point] if votes.strays[point] < 1 else -1)


@routine
def _note_noise(noise: Array, fits: Records[Fit], row: int) -> None:
    noise[0], noise[1] = row >= 0, fits[row].log_noise if row >= 0 else 0.0


@program
def _label(
    team: Team,
    points: Array,
    nodes: Nodes,
    segments: Segments,
    evidence: Array,
    labels: Labels,
    noises: Array,
) -> None:
    count = len(evidence)
    for node in items(team, count):
        atomic_add(evidence, segments.labels[node], nodes.tallies[node].totals[EVIDENCE])
    for node in items(team, count):
        segment = segments.labels[node]
        labels.of_nodes[node] = segment if evidence[segment] > GRID * c.EVIDENCE else -1
        labels.sizes[node] = segments.rows[node].size
        for side in range(2):
            labels.sizes[count + 2 * node + side] = nodes.tallies[node].totals[VOTERS] // 2
    for point in items(team, len(points)):
        node = nodes.homes[point]
        own = labels.of_nodes[node] if node >= 0 else -1
        if own >= 0 and _is_between_sheets(nodes.fits[node], nodes.tallies[node].totals):
            fit, local = nodes.fits[node], blank(nodes.fits[node].variances)
            locate(fit.chart, fit.dimension, points[point], local)
            own = count + 2 * node + (local[len(local) - 1] > 0)
        labels.of_points[point] = own
        _note_noise(noises[point], nodes.fits, node if own >= 0 else -1)


@routine
def _is_between_sheets(fit: Fit, tallies: Array) -> bool:
    """Whether its points all lie equally far from it, and further than overlapping strips disagree."""
    mean, mean_square = tallies[STRAYS] / GRID / tallies[VOTERS], tallies[SQUARES] / GRID / tallies[VOTERS]
    is_wide_apart = fit.dimension > 1 and fit.grade.noise > (2 * c.FLOOR * fit.grade.spacing) ** 2
    return is_wide_apart and tallies[VOTERS] > c.SUPPORT and mean**2 > c.TWO_SHEETS**2 * mean_square
