"""Refit a chart over the ring of its neighbours in the same piece, where one chart can cover them."""

from __future__ import annotations

import math

from mmc_gpu._atlas.assignment import NEAR
from mmc_gpu._atlas.charts import Chart, fit_chart
from mmc_gpu._atlas.flats import fit_flat
from mmc_gpu._atlas.patches import Patch, noise_of
from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import Record, Records, blank, integers, routine

WIDE_SAMPLE = 160  # the most points that a patch with the ring around it is fitted to
WIDENING = 2.0  # a chart may cover its neighbours if the noise variance grows no more than this
FITTING = 1.5  # the most noise variance that a patch of curve may have, over that of its neighbours


class Wide(Record):
    ring: int  # a bit for each neighbour that the chart was fitted with, or 0 before the first fit
    chart: Chart


@routine
def ring_size(dimension: int) -> int:
    """How many patches make up one with those that touch it: 3 on a curve, 7 on a surface."""
    return 4 * dimension - 1


@routine
def share_of(patch: Patch, dimension: int) -> int:
    """How many of its members a patch brings to a ring of this dimension."""
    return min(patch.sampled, WIDE_SAMPLE // ring_size(dimension))


@routine
def widen(wide: Wide, row: int, patches: Records[Patch], cells: Array, near: Array, labels: Array) -> None:
    """Bring `wide` up to date for a patch and its list of `near` ones."""
    patch, ring, size = patches[row], 0, 0
    for rank in range(NEAR):
        is_wanted = size < ring_size(patch.dimension) or patch.dimension == 1
        if is_wanted and near[rank] >= 0 and labels[near[rank]] == labels[row]:
            ring, size = ring | 1 << rank, size + 1
    if ring == wide.ring and ring != 0:
        return
    wide.ring = ring
    if size < 2 or not _cover(wide, patch, patches, cells, near):
        wide.chart = patch.chart
    if size > 1 and patch.dimension == 1:
        logs = 0.0
        for rank in range(1, NEAR):
            logs += math.log(noise_of(patches[near[rank]]) + 1e-300) if ring >> rank & 1 else 0.0
        wide.chart.noise = min(wide.chart.noise, FITTING * math.exp(logs / (size - (ring & 1))))


@routine
def _cover(wide: Wide, patch: Patch, patches: Records[Patch], cells: Array, near: Array) -> bool:
    """Fit the chart to the nearest of the ring, and say whether it is about as close as their own."""
    members, flat, count, size, noise = integers(WIDE_SAMPLE), blank(patch.extent), 0, 0, 0.0
    for rank in range(NEAR):
        if wide.ring >> rank & 1 == 1 and size < ring_size(patch.dimension):
            other = patches[near[rank]]
            share = share_of(other, patch.dimension)
            for slot in range(share):
                members[count + slot] = other.members[int((slot * other.sampled + 0.5) * (1 / share))]
            count, size, noise = count + share, size + 1, noise + other.chart.noise
    fit_flat(flat, cells, members, count)
    fit_chart(wide.chart, patch.dimension, flat, cells, members, count)
    return wide.chart.noise <= WIDENING * noise / size + patch.floor
