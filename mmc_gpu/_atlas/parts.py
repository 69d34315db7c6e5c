"""Parts: the points of one cell that have one label, known by their moments."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

from mmc_gpu._arrays.vectors import TINY, packed
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.constants import NEAR, SUPPORT
from mmc_gpu._atlas.pyramid import Pyramid, octave_count, span_of
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import (
    Team,
    Vector,
    atomic_add,
    blank,
    floats,
    integers,
    items,
    peek,
    program,
    routine,
)

MOST_PARTS = NEAR  # of a cell; a segment with a smaller share of it has no fit at this scale
MOST_LABELS = MOST_PARTS**2  # among which a cell's largest parts are chosen


class Parts(NamedTuple):
    """A cell's largest part has the cell's own row. The others come after all of those, octave by octave.

    The points have such a table too, with only their labels, if any.
    """

    labels: Array
    following: Array  # the next part of the same cell, or -1
    counts: Array
    cells: Array
    fits: Array  # the cell's fit to all points around it or, where those have other labels, one of its own
    extras: Array  # how many other parts each octave has; last, how many fits are a part's own

    @classmethod
    def of_points(cls, labels: Array) -> Parts:
        return cls(labels, *[labels[:0]] * 5)


class Moments(NamedTuple):
    means: Array
    covariances: Array  # lower triangles, row by row; none for the points themselves
    spacings: Array
    spreads: Array  # (2, p) the log of the total variance, and of that of a disc of the same area

    @classmethod
    def empty(cls, backend: Backend, count: int, d: int) -> Moments:
        xp = backend.xp
        singles = xp.empty((3, count), xp.float32)
        return cls(xp.empty((count, d)), xp.empty((count, d * (d + 1) // 2)), singles[0], singles[1:])

    def of_points(self, pyramid: Pyramid) -> Moments:
        return Moments(pyramid.points, self.covariances[:0], pyramid.spacings, self.spreads[:0])


def split_cells(backend: Backend, pyramid: Pyramid, firsts: list[int], labels: Array) -> tuple[Parts, int]:
    """The cells' parts, and how many fits they have in all. With no labels, each cell is one part."""
    xp, most, room = backend.xp, len(pyramid.points), 0
    for first, stop in pairwise(firsts):
        room += (most := min(most, MOST_PARTS * (stop - first)) if len(labels) else stop - first)
    columns = xp.empty((5, room), xp.int32)
    parts = Parts._make([*columns, xp.zeros(len(firsts), xp.int32)])
    backend.run(_split, pyramid, Parts.of_points(labels), parts)
    *extras, fits = backend.to_host(parts.extras).tolist() if len(labels) else [0]
    kept = (column[: pyramid.cells + sum(extras)] for column in columns)
    return Parts._make([*kept, parts.extras]), pyramid.cells + fits


@program
def _split(team: Team, pyramid: Pyramid, points: Parts, parts: Parts) -> None:
    for octave in range(octave_count(pyramid)):
        first, count = span_of(pyramid, octave)
        rest = first_extra(pyramid, parts, octave)
        for item in items(team, count):
            _split_cell(pyramid, first + item, parts if octave > 0 else points, parts, octave, rest)


@routine
def _split_cell(pyramid: Pyramid, cell: int, finer: Parts, parts: Parts, octave: int, spare: int) -> None:
    """Its smaller parts get rows from `spare` on."""
    labels, counts, found = integers(MOST_LABELS), integers(MOST_LABELS), 0
    for child in range(pyramid.children.offsets[cell], pyramid.children.offsets[cell + 1]):
        part = pyramid.children.members[child]
        while part >= 0:
            slot, label = 0, label_of(finer, part)
            while slot < found and labels[slot] != label:
                slot += 1
            if slot < MOST_LABELS:
                labels[slot], found = label, max(found, slot + 1)
                counts[slot] += size_of(finer, part)
            part = next_part(finer, part)
    kept, row = min(found, MOST_PARTS), cell
    is_pure = found == 1 and _is_pure(finer, pyramid.supports[cell], labels[0])
    rest = spare + atomic_add(parts.extras, octave, kept - 1) if kept > 1 else 0
    fit = cell if is_pure else len(pyramid.near) + atomic_add(parts.extras, len(parts.extras) - 1, kept)
    for rank in range(kept):
        largest = 0
        for slot in range(1, found):
            largest = slot if counts[slot] > counts[largest] else largest
        parts.labels[row], parts.counts[row], counts[largest] = labels[largest], counts[largest], 0
        parts.fits[row], parts.following[row] = fit + rank, rest + rank if rank + 1 < kept else -1
        parts.cells[row], row = cell, rest + rank


@routine
def _is_pure(finer: Parts, cells: Array, label: int) -> bool:
    for slot in range(SUPPORT if len(finer.labels) else 0):
        if cells[slot] >= 0 and (finer.labels[cells[slot]] != label or next_part(finer, cells[slot]) >= 0):
            return False
    return True


@routine
def label_of(parts: Parts, part: int) -> int:
    return parts.labels[part] if len(parts.labels) else -1


@routine
def size_of(parts: Parts, part: int) -> int:
    return parts.counts[part] if len(parts.counts) else 1


@routine
def next_part(parts: Parts, part: int) -> int:
    return parts.following[part] if len(parts.following) else -1


@routine
def find_part(parts: Parts, cell: int, label: int) -> int:
    part = cell
    while part >= 0 and label_of(parts, part) != label:
        part = next_part(parts, part)
    return part


@routine
def extra_span(pyramid: Pyramid, parts: Parts, octave: int) -> tuple[int, int]:
    """The first of an octave's smaller parts, and how many there are."""
    return first_extra(pyramid, parts, octave), peek(parts.extras, octave)


@routine
def first_extra(pyramid: Pyramid, parts: Parts, octave: int) -> int:
    first = len(pyramid.near)
    for finer in range(octave):
        first += peek(parts.extras, finer)
    return first


@routine
def pool_part(
    pyramid: Pyramid, parts: Parts, row: int, finer: Parts, given: Moments, pooled: Moments, like: Vector
) -> None:
    """From the parts of the cell's children, about the first of them."""
    origin, sums, products, d = blank(like), blank(like), floats(len(like), len(like)), len(like)
    cell, label, count, spacing = parts.cells[row], parts.labels[row], 0, 0.0
    for child in range(pyramid.children.offsets[cell], pyramid.children.offsets[cell + 1]):
        part = find_part(finer, pyramid.children.members[child], label)
        if part >= 0:
            size, step = size_of(finer, part), blank(like)
            for a in range(d):
                place = given.means[part, a]
                origin[a] = origin[a] if count > 0 else place
                step[a] = place - origin[a]
                sums[a] += size * step[a]
                for b in range(a + 1):
                    inner = given.covariances[part, packed(a, b)] if len(given.covariances) else 0.0
                    products[a, b] += size * (inner + step[a] * step[b])
            count, spacing = count + size, spacing + size * given.spacings[part]
    share, trace, squares = 1 / count, 0.0, 0.0
    for a in range(d):
        pooled.means[row, a] = origin[a] + share * sums[a]
        for b in range(a + 1):
            covariance = share * (products[a, b] - share * sums[a] * sums[b])
            pooled.covariances[row, packed(a, b)] = covariance
            trace += covariance if a == b else 0.0
            squares += covariance**2 * (1 + (a != b))
    pooled.spacings[row], least = share * spacing, (share * spacing) ** 2 + TINY
    pooled.spreads[0, row] = math.log(trace + least)
    pooled.spreads[1, row] = math.log(math.sqrt(2 * max(trace**2 - squares, 0.0)) + c.SLIVER * trace + least)
