"""Lengths and areas, from the moments of small tiles. Unlike a hull, these need no allowance at the border.

The local fits would not do as tiles: they overlap, and one can cover a whole face of any shape.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._arrays.phases import accumulate
from mmc_gpu._arrays.vectors import along
from mmc_gpu._atlas.flats import fit_flat
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.boxes import APART
from mmc_gpu._search.tree import fill_with_nearest, tree_over
from mmc_gpu._shapes.samples import SAMPLE, Tile, take_samples
from mmc_gpu._shapes.surfaces import fit_chart
from mmc_gpu.kernels.programs import Records, Team, floats, items, program, routine, width

TILE = 42  # points, at least: seven to each term of a quadric, or noise tilts the normals at its rim
GRAINS = 2.5  # to a tile, at least, so that it spans several scan lines
STEPS = 2**24  # in one tile, for a running total that does not round
# A tile's length or area over the product of its standard deviations: exact for an even stretch, and about
# that of a square or a pentagon. Then the points' worth of spread that is lost to the tile's own mean.
FILLING, SPENT = (12**0.5, 12.15), (0.6, 1.4)
# Random points lose that to their clumps, but a grid has none, and gains a little from ragged borders.
# The way to a point's nearest neighbour, in spacings, tells them apart.
SPENT_ON_GRID, RANDOM_STEP, GRID_STEP, PROBES = -0.6, 0.6, 1.0, 4
UNBENDING = 3.0  # an arc's variance is its chord's, and this many times that of its bulge
SHARE, THICKNESS = range(2)
# A few tiles do not even out each other's errors. So a small cluster is tiled several times, each time with
# other borders, as often as its points fit into EVEN.
TILINGS, EVEN = 3, 1500
STRAY = 9.0  # squared standard deviations from a tile's centre; an even triangle's corners are at 8


class Layout(NamedTuple):
    """The rows to be tiled: each cluster's points in order, once for each of its tilings."""

    labels: Array
    order: Array
    offsets: Array  # of each cluster in `order`
    tilings: Array
    ends: Array  # of each cluster's rows


def measure_tiles(
    backend: Backend, points: Array, labels: Array, dimensions: Array, grains: Array, even: int = EVEN
) -> tuple[Array, Records[Tile], Array]:
    """For each point, its share of its cluster's length or area, and the variance per axis across its curve.

    Then the tiles, and the first that holds each point, or -1.
    The points are in space-filling order. A bundle of wires is thicker than the fits to each strand.
    """
    xp, groups = backend.xp, Groups(backend, labels, len(dimensions))
    first, results = int(groups.offsets[0]), xp.zeros((len(points), 2))
    homes = xp.full(len(points), -1, xp.int32)
    if first == len(points):
        return results, Records.empty(xp, Tile, 1, points.shape[1]), homes
    tilings = xp.clip(even // xp.maximum(groups.sizes, 1), 1, TILINGS)
    ends = xp.cumsum(tilings * groups.sizes)
    layout, count = Layout(labels, groups.order[first:], groups.offsets - first, tilings, ends), int(ends[-1])
    rows, is_site = xp.empty((count, points.shape[1] + 1)), xp.empty(count, bool)
    backend.run(_line_up, points, grains, layout, xp.zeros(len(layout.order) + 1, xp.int64), rows, is_site)
    sites, owners = rows[is_site], xp.full(count, -1, xp.int32)
    fill_with_nearest(backend, tree_over(backend, sites), rows, owners)
    tiles, sizes = Records.empty(xp, Tile, len(sites), points.shape[1]), xp.empty(len(sites), xp.int32)
    each = xp.zeros((len(sites), 2))
    backend.run(
        _measure, rows, owners, dimensions.astype(xp.int32), layout, tiles, sizes, each, results, homes
    )
    return results, tiles, homes


@routine
def _row_of(layout: Layout, at: int, tiling: int) -> int:
    cluster = layout.labels[layout.order[at]]
    start, stop = layout.offsets[cluster], layout.offsets[cluster + 1]
    return layout.ends[cluster] - (tiling + 1) * (stop - start) + at - start


@program
def _line_up(
    team: Team, points: Array, grains: Array, layout: Layout, steps: Array, rows: Array, is_site: Array
) -> None:
    """Tilings lie apart along a last axis, and every so many of their points start a tile."""
    for at in items(team, len(layout.order)):
        steps[at + 1] = int(STEPS / max(GRAINS * grains[layout.order[at]], TILE))
    accumulate(team, steps)
    for at in items(team, len(layout.order)):
        point = layout.order[at]
        cluster = layout.labels[point]
        start, stop = steps[layout.offsets[cluster]], steps[layout.offsets[cluster + 1]]
        for tiling in range(layout.tilings[cluster]):
            row = _row_of(layout, at, tiling)
            for axis in range(width(points)):
                rows[row, axis] = points[point, axis]
            rows[row, width(points)] = (cluster * TILINGS + tiling) * APART
            lead = STEPS - 1 - start - min(stop - start, STEPS) * tiling // layout.tilings[cluster]
            is_site[row] = (steps[at + 1] + lead) // STEPS > (steps[at] + lead) // STEPS


@program
def _measure(
    team: Team,
    rows: Array,
    owners: Array,
    dimensions: Array,
    layout: Layout,
    tiles: Records[Tile],
    sizes: Array,
    each: Array,
    results: Array,
    homes: Array,
) -> None:
    take_samples(team, tiles, owners, sizes)
    for row in items(team, len(tiles)):
        tile = tiles[row]
        tile.noise = 0.0
        if tile.sampled <= 2:
            continue
        tile.dimension = dimensions[int(rows[tile.members[0], width(rows) - 1] / APART) // TILINGS]
        if 1 <= tile.dimension <= 2 and tile.dimension < len(tile.extent.centre):
            places = floats(SAMPLE, 2)
            _fit_without_strays(tile, rows, places)
            fit_chart(tile, rows)
            variances, extent = tile.extent.variances, FILLING[tile.dimension - 1]
            last = variances[len(variances) - 1]
            noise = min(tile.noise, last) if tile.noise > 0 else last
            for axis in range(tile.dimension):
                extent *= math.sqrt(variances[axis] - noise + UNBENDING * (variances[tile.dimension] - noise))
            spent = SPENT[tile.dimension - 1]
            if tile.dimension == 2 and extent > 0:
                spent += (SPENT_ON_GRID - spent) * _evenness(places, tile.sampled, extent)
            each[row, SHARE] = extent * tile.sampled / (tile.sampled - spent) / tile.size
            for axis in range(1, len(variances) if tile.dimension == 1 else 0):
                each[row, THICKNESS] += variances[axis] / (len(variances) - 1)
    for at in items(team, len(layout.order)):
        point = layout.order[at]
        tilings, homes[point] = layout.tilings[layout.labels[point]], owners[_row_of(layout, at, 0)]
        for tiling in range(tilings):
            owner = owners[_row_of(layout, at, tiling)]
            for column in range(2 if owner >= 0 else 0):
                results[point, column] += each[owner, column] / tilings


@routine
def _fit_without_strays(tile: Tile, rows: Array, places: Array) -> None:
    """A twig in a roof's plane would add the gap between them to its area. `places` gets the others."""
    flat, kept = tile.extent, 0
    fit_flat(flat, rows, tile.members, tile.sampled)
    for slot in range(tile.sampled):
        distance = 0.0
        for axis in range(tile.dimension):
            places[kept, axis] = along(flat.frame[axis], rows[tile.members[slot]], flat.centre)
            distance += places[kept, axis] ** 2 / (flat.variances[axis] + 1e-300)
        if distance < STRAY:
            tile.members[kept], kept = tile.members[slot], kept + 1
    if kept < tile.sampled:
        tile.sampled = kept
        fit_flat(flat, rows, tile.members, kept)


@routine
def _evenness(places: Array, count: int, area: float) -> float:
    """From 0 for points at random to 1 for a grid."""
    step = 0.0
    for probe in range(PROBES):
        at, nearest = (2 * probe + 1) * count // (2 * PROBES), math.inf
        for other in range(count):
            if other != at:
                squared = (places[other, 0] - places[at, 0]) ** 2 + (places[other, 1] - places[at, 1]) ** 2
                nearest = min(nearest, squared)
        step += math.sqrt(nearest * count / area) / PROBES
    return min(max((step - RANDOM_STEP) / (GRID_STEP - RANDOM_STEP), 0.0), 1.0)
