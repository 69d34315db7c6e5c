"""Segments: groups of nodes, known by their pooled moments. Each keeps the row of one of its nodes."""

from __future__ import annotations

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from mmc_gpu._arrays.phases import NO_KEY
from mmc_gpu._arrays.vectors import TINY, along, covariance_along, packed, squared_distance
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.costs import across
from mmc_gpu._atlas.flats import Flat, find_axes
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import (
    Long,
    Record,
    Records,
    Team,
    atomic_add,
    atomic_max,
    bits,
    blank,
    clear,
    from_bits,
    items,
    routine,
)

STEPS = 2.0**60  # in the largest term of a pool: integers add up the same in any order, and lose no digit
SIZE, SPREAD, NOISE = range(3)


class Segment(Record):
    dimension: int
    size: Long
    noise: float  # the variance about its fits
    extent: Flat


class Pool(Record):
    """What the segments that join a host bring to it."""

    scales: Annotated[Any, np.int64, lambda d: (3,)]  # their size; the bits of the most spread and noise
    noise: Annotated[Any, np.int64, lambda d: (1,)]
    shift: Annotated[Any, np.int64, lambda d: (d,)]  # from the host's centre
    products: Annotated[Any, np.int64, lambda d: (d * (d + 1) // 2,)]


class Segments(NamedTuple):
    rows: Records[Segment]
    pools: Records[Pool]
    labels: Array  # the segment of each node; a row holds a segment if it is its own label
    hosts: Array  # what each segment joins in this round, or -1
    has_grown: Array  # in the last round
    bids: Array  # the key of each segment's cheapest merge

    @classmethod
    def empty(cls, backend: Backend, count: int, d: int) -> Segments:
        xp = backend.xp
        tables = Records.empty(xp, Segment, count, d), Records.empty(xp, Pool, count, d)
        return cls._make([*tables, *xp.empty((3, count), xp.int32), xp.empty(count, xp.int64)])


@routine
def begin_segment(segments: Segments, row: int) -> None:
    segments.labels[row], segments.bids[row] = row, NO_KEY
    clear(segments.pools[row])


@routine
def join(segments: Segments, row: int, host: int) -> None:
    """Name a segment's host, which has none itself, or -1."""
    segments.hosts[row] = host
    if host >= 0:
        own, other, scales = segments.rows[row], segments.rows[host], segments.pools[host].scales
        atomic_add(scales, SIZE, own.size)
        atomic_max(scales, SPREAD, bits(max(_spread(own, other), _spread(other, other))))
        atomic_max(scales, NOISE, bits(max(own.noise, other.noise) + TINY))


@routine
def pool(team: Team, segments: Segments) -> None:
    """Add each segment to its host."""
    rows, hosts, labels = segments.rows, segments.hosts, segments.labels
    for row in items(team, len(hosts)):
        if hosts[row] >= 0:
            _pour(rows[row], rows[hosts[row]], segments.pools[hosts[row]])
    for row in items(team, len(hosts)):
        segments.has_grown[row] = labels[row] == row and segments.pools[row].scales[SIZE] > 0
        if segments.has_grown[row]:
            _refill(rows[row], segments.pools[row])
        if hosts[labels[row]] >= 0:
            labels[row] = hosts[labels[row]]
        segments.bids[row] = NO_KEY


@routine
def _spread(segment: Segment, host: Segment) -> float:
    return segment.extent.variances[0] + squared_distance(segment.extent.centre, host.extent.centre) + TINY


@routine
def _pour(segment: Segment, host: Segment, into: Pool) -> None:
    share, spread = STEPS * segment.size / (into.scales[SIZE] + host.size), from_bits(into.scales[SPREAD])
    centre, origin = segment.extent.centre, host.extent.centre
    atomic_add(into.noise, 0, int(share * (segment.noise / from_bits(into.scales[NOISE]))))
    for a in range(len(into.shift)):
        atomic_add(into.shift, a, int(share * ((centre[a] - origin[a]) / math.sqrt(spread))))
        for b in range(a + 1):
            product = segment.extent.covariance[a, b] + (centre[a] - origin[a]) * (centre[b] - origin[b])
            atomic_add(into.products, packed(a, b), int(share * (product / spread)))


@routine
def _refill(host: Segment, of: Pool) -> None:
    """The pool is about the host's own centre."""
    spread, extent, size = from_bits(of.scales[SPREAD]), host.extent, host.size + of.scales[SIZE]
    share, shift = host.size / size, blank(extent.centre)
    host.size, host.noise = size, share * host.noise + of.noise[0] / STEPS * from_bits(of.scales[NOISE])
    for a in range(len(shift)):
        shift[a] = of.shift[a] / STEPS * math.sqrt(spread)
        extent.centre[a] += shift[a]
        for b in range(a + 1):
            covariance = (
                share * extent.covariance[a, b]
                + of.products[packed(a, b)] / STEPS * spread
                - shift[a] * shift[b]
            )
            extent.covariance[a, b], extent.covariance[b, a] = covariance, covariance
    find_axes(extent)
    clear(of)


@routine
def compare(first: Segment, second: Segment, is_loose: bool) -> tuple[float, float]:
    """How badly one flat explains both, where 1 is as well as their own do, and the gap along that flat.

    The gap is in standard deviations of the two. A loose comparison allows for relief, and for pipes.
    """
    this, that, joint = first.extent, second.extent, blank(first.extent)
    d, share = len(joint.centre), second.size / (first.size + second.size)
    for a in range(d):
        for b in range(d):
            apart = share * (that.centre[a] - this.centre[a]) * (that.centre[b] - this.centre[b])
            own = this.covariance[a, b] + apart
            joint.covariance[a, b] = (1 - share) * own + share * that.covariance[a, b]
    find_axes(joint)
    dimension, gap, first_misfit, second_misfit = min(first.dimension, second.dimension), 0.0, 0.0, 0.0
    for axis in range(d):
        direction, apart = joint.frame[axis], along(joint.frame[axis], that.centre, this.centre)
        near = abs(covariance_along(this.covariance, direction, direction))
        far = abs(covariance_along(that.covariance, direction, direction))
        if axis < dimension:
            empty = abs(apart) - math.sqrt(3 * near) - math.sqrt(3 * far)  # if each is evenly filled
            gap += max(empty, 0.0) ** 2 / (math.sqrt(near * far) + TINY)
        else:
            first_misfit += near + (apart * share) ** 2
            second_misfit += far + (apart * (1 - share)) ** 2
    relief, girth = c.STRAY**2 if is_loose else 1.0, 0.0
    if is_loose and first.dimension != second.dimension:  # a thin pipe is a surface here and a curve there
        girth = min(across(this.variances, dimension), across(that.variances, dimension)) + TINY
    allowed = _allowed(first, relief, girth)
    return max(first_misfit / allowed, second_misfit / _allowed(second, relief, girth)), math.sqrt(gap)


@routine
def _allowed(segment: Segment, relief: float, girth: float) -> float:
    """Its noise, and its variance about its own flat up to `relief` times that: a sphere is no flat.

    Few points may underrate those. Many do not, so a small step parts large faces.
    """
    own = segment.noise + min(segment.extent.variances[segment.dimension], relief * segment.noise)
    return (girth if girth > 0 else own) * (1 + c.STRAY * math.sqrt(2 / segment.size))
