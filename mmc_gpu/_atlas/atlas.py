"""The fits that make up the clusters. A last vote among these alone gives them what had gone to scraps."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.phases import GRID, accumulate
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.costs import Fit, hold_to, least_noise, scatter_of
from mmc_gpu._atlas.labels import Labels
from mmc_gpu._atlas.nodes import STRAYS, VOTERS, Nodes
from mmc_gpu._atlas.prices import Ballot
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.boxes import Tree, build
from mmc_gpu.kernels.programs import Records, Team, items, program


class Atlas(NamedTuple):
    fits: Records[Fit]
    prices: Array
    labels: Array  # each fit's segment
    centres: Tree


def keep_clusters(
    backend: Backend, nodes: Nodes, labels: Labels, ballot: Ballot, smallest: int
) -> tuple[Atlas, Array] | None:
    """Strike all other fits off the ballot. Also returns the atlas's row for each, and -1 for row -1."""
    xp, d = backend.xp, ballot.fits.dtype["variances"].shape[0]
    places, numbers = xp.zeros(len(nodes.fits) + 1, xp.int32), xp.full(len(ballot.prices) + 1, -1, xp.int32)
    backend.run(_count, labels, smallest, places)
    if not (count := int(places[len(nodes.fits)])):
        return None
    columns = Records.empty(xp, Fit, count, d), xp.empty(count, xp.float32), xp.empty(count, xp.int32)
    atlas = Atlas._make([*columns, Tree.unbuilt(backend, xp.empty((count, d)))])
    backend.run(_keep, nodes, labels.of_nodes, places, ballot, atlas, numbers)
    return atlas, numbers


@program
def _count(team: Team, labels: Labels, smallest: int, places: Array) -> None:
    for node in items(team, len(labels.of_nodes)):
        places[node + 1] = labels.of_nodes[node] >= 0 and labels.sizes[labels.of_nodes[node]] >= smallest
    accumulate(team, places)


@program
def _keep(
    team: Team, nodes: Nodes, labels: Array, places: Array, ballot: Ballot, atlas: Atlas, numbers: Array
) -> None:
    for node in items(team, len(labels)):
        place, row, totals = places[node], nodes.rows[node], nodes.tallies[node].totals
        if places[node + 1] > place:
            # Held to its own points' mean height, an exact fit takes no others at a crossing.
            fit, heights = ballot.fits[row], math.sqrt(math.pi / 2) * c.STRAY * totals[STRAYS] / GRID
            share = ((heights + c.SUPPORT) / (totals[VOTERS] + c.SUPPORT)) ** 2
            scatter = max(share * scatter_of(fit), least_noise(fit.grade) + ballot.tolerance)
            fit.leeway = max(scatter_of(fit) / scatter, 1.0)
            ballot.prices[row] = ballot.prices[row] ** c.LAST_SAY
            hold_to(fit, scatter, c.STRAY)
            atlas.fits[place], atlas.prices[place] = fit, ballot.prices[row]
            atlas.labels[place], numbers[row] = labels[node], place
            for axis in range(len(fit.variances)):
                atlas.centres.points[place, axis] = fit.chart.origin[axis]
    for row in items(team, len(ballot.prices)):
        if numbers[row] < 0:
            ballot.prices[row] = math.inf
    build(team, atlas.centres)
