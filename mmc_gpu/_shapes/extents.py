"""Lengths and areas, from the moments of small tiles. Unlike a hull, these need no allowance at the border.

The patches would not do as tiles: they have settled on chance clumps, and come out a fifth too small.
"""

from __future__ import annotations

import math

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._arrays.phases import accumulate
from mmc_gpu._atlas.flats import fit_flat
from mmc_gpu._atlas.patches import Patch, take_samples
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.boxes import APART
from mmc_gpu._search.tree import fill_with_nearest, tree_over
from mmc_gpu.kernels.programs import Records, Team, items, program, width

TILE = 32  # points, at least
PATCHES = 1.5  # to a tile, at least, so that it spans several scan lines
STEPS = 2**24  # in one tile, for a running total that does not round
# A tile's length or area over the product of its standard deviations: exact for an even stretch, and about
# that of a square or a pentagon. Then the points' worth of spread that is lost to the tile's own mean.
FILLING, SPENT = (12**0.5, 12.1), (0.6, 1.4)
SHARE, THICKNESS = range(2)


def measure_tiles(
    backend: Backend, points: Array, labels: Array, dimensions: Array, patch_sizes: Array
) -> Array:
    """For each point, its share of its cluster's length or area, and the variance per axis across its curve.

    The points are in space-filling order. A bundle of wires is thicker than the patches on each strand.
    """
    xp, groups = backend.xp, Groups(backend, labels, len(dimensions))
    order, results = groups.order[int(groups.offsets[0]) :], xp.zeros((len(points), 2))
    if not len(order):
        return results
    rows, is_site = xp.empty((len(order), points.shape[1] + 1)), xp.empty(len(order), bool)
    backend.run(_line_up, points, labels, patch_sizes, order, rows, xp.empty(len(order), xp.int64), is_site)
    sites, owners = rows[is_site], xp.full(len(order), -1, xp.int32)
    fill_with_nearest(backend, tree_over(backend, sites), rows, owners)
    tiles, sizes = Records.empty(xp, Patch, len(sites), points.shape[1]), xp.empty(len(sites), xp.int32)
    backend.run(
        _measure,
        rows,
        owners,
        dimensions.astype(xp.int32),
        order,
        tiles,
        sizes,
        xp.zeros((len(sites), 2)),
        results,
    )
    return results


@program
def _line_up(
    team: Team,
    points: Array,
    labels: Array,
    patch_sizes: Array,
    order: Array,
    rows: Array,
    steps: Array,
    is_site: Array,
) -> None:
    """Clusters lie apart along a last axis, and every so many of their points start a tile."""
    for at in items(team, len(order)):
        for axis in range(width(points)):
            rows[at, axis] = points[order[at], axis]
        rows[at, width(points)] = labels[order[at]] * APART
        steps[at] = int(STEPS / max(PATCHES * patch_sizes[order[at]], TILE))
    accumulate(team, steps)
    for at in items(team, len(order)):
        is_site[at] = (
            at == 0
            or labels[order[at]] != labels[order[at - 1]]
            or steps[at] // STEPS > steps[at - 1] // STEPS
        )


@program
def _measure(
    team: Team,
    rows: Array,
    owners: Array,
    dimensions: Array,
    order: Array,
    tiles: Records[Patch],
    sizes: Array,
    each: Array,
    results: Array,
) -> None:
    take_samples(team, tiles, owners, sizes)
    for row in items(team, len(tiles)):
        tile = tiles[row]
        dimension = dimensions[int(rows[tile.members[0], width(rows) - 1] / APART)] if tile.sampled > 2 else 0
        if 1 <= dimension <= 2 and dimension < len(tile.extent.centre):
            fit_flat(tile.extent, rows, tile.members, tile.sampled)
            variances, extent = tile.extent.variances, FILLING[dimension - 1]
            for axis in range(dimension):
                extent *= math.sqrt(variances[axis] - variances[len(variances) - 1])  # less the noise
            each[row, SHARE] = extent * tile.sampled / (tile.sampled - SPENT[dimension - 1]) / tile.size
            for axis in range(1, len(variances) if dimension == 1 else 0):
                each[row, THICKNESS] += variances[axis] / (len(variances) - 1)
    for at in items(team, len(order)):
        for column in range(2 if owners[at] >= 0 else 0):
            results[order[at], column] = each[owners[at], column]
