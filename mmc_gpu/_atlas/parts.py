"""Parts: the points of one cell that have one label, known by their moments."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.cells import Octave, Pyramid
from mmc_gpu._atlas.constants import NEAR, SUPPORT
from mmc_gpu._atlas.flats import TINY
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Team, atomic_add, integers, items, program, routine, width

MOST_PARTS = NEAR  # of a cell; a segment with a smaller share of it has no fit at this scale
MOST_LABELS = MOST_PARTS**2  # among which a cell's largest parts are chosen


class Parts(NamedTuple):
    """Of one octave. A cell's largest part has the cell's own row, and any others come after all of those."""

    labels: Array
    following: Array  # the next part of the same cell, or -1
    counts: Array
    fits: Array  # the cell's fit to all points around it or, where those have other labels, one of its own


class Moments(NamedTuple):
    means: Array
    covariances: Array  # none for the points themselves
    spacings: Array
    spreads: Array  # (p, 2) the log of the total variance, and of that of a disc of the same area

    @classmethod
    def empty(cls, backend: Backend, count: int, d: int) -> Moments:
        xp = backend.xp
        logs = xp.empty((count, 2), xp.float32)
        return cls(xp.empty((count, d)), xp.empty((count, d, d)), xp.empty(count, xp.float32), logs)


def split_cells(backend: Backend, pyramid: Pyramid, labels: Array) -> tuple[list[Parts], int]:
    """The parts of the points and of every octave, and how many fits they have in all."""
    xp, n, octaves = backend.xp, len(labels), pyramid.octaves
    levels = [Parts(labels, xp.full(n, -1, xp.int32), xp.full(n, 1, xp.int32), labels[:0])]
    extras = xp.zeros(len(octaves) + 1, xp.int32)  # parts by octave, and then fits
    for at, octave in enumerate(octaves):
        room = min(len(levels[-1].labels), MOST_PARTS * len(octave.near))
        levels.append(Parts(*xp.empty((4, room), xp.int32)))
        backend.run(_split, octave, levels[-2], levels[-1], extras, at, pyramid.cells)
    *parts, fits = backend.to_host(extras).tolist()
    for at, (octave, extra) in enumerate(zip(octaves, parts, strict=True), 1):
        levels[at] = Parts(*(column[: len(octave.near) + extra] for column in levels[at]))
    return levels, pyramid.cells + fits


@program
def _split(
    team: Team, octave: Octave, finer: Parts, parts: Parts, extras: Array, at: int, cells: int
) -> None:
    for cell in items(team, len(octave.near)):
        labels, counts, found = integers(MOST_LABELS), integers(MOST_LABELS), 0
        for child in range(octave.children.offsets[cell], octave.children.offsets[cell + 1]):
            part = octave.children.members[child]
            while part >= 0:
                slot = 0
                while slot < found and labels[slot] != finer.labels[part]:
                    slot += 1
                if slot < MOST_LABELS:
                    labels[slot], found = finer.labels[part], max(found, slot + 1)
                    counts[slot] += finer.counts[part]
                part = finer.following[part]
        kept, row = min(found, MOST_PARTS), cell
        is_pure = _is_pure(finer, octave.supports[cell], labels[0]) and found == 1
        rest = len(octave.near) + atomic_add(extras, at, kept - 1) if kept > 1 else 0
        fit = octave.first + cell if is_pure else cells + atomic_add(extras, len(extras) - 1, kept)
        for rank in range(kept):
            largest = 0
            for slot in range(1, found):
                largest = slot if counts[slot] > counts[largest] else largest
            parts.labels[row], parts.counts[row], counts[largest] = labels[largest], counts[largest], 0
            parts.fits[row], parts.following[row] = fit + rank, rest + rank if rank + 1 < kept else -1
            row = rest + rank


@routine
def _is_pure(finer: Parts, cells: Array, label: int) -> bool:
    for slot in range(SUPPORT):
        if cells[slot] >= 0 and (finer.labels[cells[slot]] != label or finer.following[cells[slot]] >= 0):
            return False
    return True


@routine
def find_part(parts: Parts, cell: int, label: int) -> int:
    part = cell
    while part >= 0 and parts.labels[part] != label:
        part = parts.following[part]
    return part


@routine
def pool_part(
    octave: Octave, cell: int, label: int, finer: Parts, given: Moments, pooled: Moments, row: int
) -> None:
    """From the parts of the cell's children."""
    mean, products, count = pooled.means[row], pooled.covariances[row], 0
    for a in range(width(given.means)):
        mean[a] = 0.0
        for b in range(width(given.means)):
            products[a, b] = 0.0
    spacing = 0.0
    for child in range(octave.children.offsets[cell], octave.children.offsets[cell + 1]):
        part = find_part(finer, octave.children.members[child], label)
        if part >= 0:
            count += finer.counts[part]
            share, place = finer.counts[part] / count, given.means[part]
            spacing += share * (given.spacings[part] - spacing)
            for a in range(len(mean)):
                for b in range(len(mean)):
                    inner = given.covariances[part, a, b] if len(given.covariances) else 0.0
                    between = (1 - share) * (place[a] - mean[a]) * (place[b] - mean[b])
                    products[a, b] += share * (inner + between - products[a, b])
            for a in range(len(mean)):
                mean[a] += share * (place[a] - mean[a])
    trace, squares = 0.0, 0.0
    for a in range(len(mean)):
        trace += products[a, a]
        for b in range(len(mean)):
            squares += products[a, b] ** 2
    pooled.spacings[row], least = spacing, spacing**2 + TINY
    pooled.spreads[row, 0] = math.log(trace + least)
    pooled.spreads[row, 1] = math.log(math.sqrt(2 * max(trace**2 - squares, 0.0)) + c.SLIVER * trace + least)
