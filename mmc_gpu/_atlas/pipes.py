"""Join strips and lengths of one pipe, which no chart reaches far enough round to compare."""

from __future__ import annotations

import math
from typing import Annotated, Any

import numpy as np

from mmc_gpu._arrays.cholesky import add_row, factor, solve_backward, solve_forward
from mmc_gpu._arrays.phases import GRID
from mmc_gpu._atlas.flats import along, find_axes
from mmc_gpu._atlas.forest import Forest
from mmc_gpu._atlas.merging import REFUSED, Offers, raise_bars, take_offers
from mmc_gpu._atlas.patches import Patch, close_draw, enter_draw, open_draw
from mmc_gpu._atlas.pieces import Piece
from mmc_gpu._atlas.shadows import Nearby, pair_surfaces
from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import (
    Matrix,
    Record,
    Records,
    Team,
    another_round,
    atomic_add,
    blank,
    clear,
    floats,
    items,
    mark,
    program,
    routine,
)

SAMPLE = 48  # points of each piece
BOTH = 2 * SAMPLE
BENT = 2.0  # variance across a piece over its noise, from which it is no flat
ROUND = 2.5  # variance about the shared cylinder that is allowed, over that of the noisier piece
TERMS = 7


class Strip(Record):
    sampled: int
    members: Annotated[Any, np.int32, lambda d: (SAMPLE,)]
    normals: Annotated[Any, np.int64, lambda d: (3, 3)]  # the sum of their outer products, on a grid


@program
def merge_pipes(
    team: Team,
    forest: Forest,
    patches: Records[Patch],
    points: Array,
    nearby: Nearby,
    offers: Offers,
    strips: Records[Strip],
) -> None:
    """For surfaces in three dimensions."""
    is_asked = forest.has_grown  # free between rounds
    raise_bars(team, forest)
    while another_round(team):
        pair_surfaces(team, forest, nearby, offers)
        for row in items(team, len(strips)):
            is_asked[row] = 0
            if forest.labels[row] == row:
                clear(strips[row])
                open_draw(strips[row].members)
        for row in items(team, len(offers.pairs)):
            first, second, offers.grades[row] = offers.pairs[row, 0], offers.pairs[row, 1], REFUSED
            if first >= 0 and _is_bent(forest.pieces[_larger(forest, first, second)]):
                mark(is_asked, first, 1)
                mark(is_asked, second, 1)
            else:
                offers.pairs[row, 0] = -1
        for row in items(team, len(patches)):
            if forest.labels[row] >= 0 and is_asked[forest.labels[row]] > 0:
                _add_patch(strips[forest.labels[row]], patches[row])
        for row in items(team, len(strips)):
            if is_asked[row]:
                strips[row].sampled = close_draw(strips[row].members)
        for row in items(team, len(offers.pairs)):
            if offers.pairs[row, 0] >= 0:
                offers.costs[row] = _misfit(
                    forest, strips, points, offers.pairs[row, 0], offers.pairs[row, 1]
                )
                offers.grades[row] = 0 if offers.costs[row] <= 1 else REFUSED
        take_offers(team, forest, offers, False)


@routine
def _larger(forest: Forest, first: int, second: int) -> int:
    return first if forest.pieces[first].size >= forest.pieces[second].size else second


@routine
def _is_bent(piece: Piece) -> bool:
    return piece.extent.variances[2] > BENT * piece.bent_noise


@routine
def _add_patch(strip: Strip, patch: Patch) -> None:
    for slot in range(patch.sampled):
        enter_draw(strip.members, patch.members[slot])
    for a in range(3):
        for b in range(3):
            atomic_add(strip.normals[a], b, int(GRID * patch.extent.frame[2, a] * patch.extent.frame[2, b]))


@routine
def _misfit(forest: Forest, strips: Records[Strip], points: Array, first: int, second: int) -> float:
    """A long pipe lies along its longest axis, and a short one where none of its normals points."""
    this, that, normals = strips[first], strips[second], blank(forest.pieces[0].extent)
    for a in range(3):
        for b in range(3):
            normals.covariance[a, b] = this.normals[a, b] + that.normals[a, b]
    find_axes(normals)
    as_long = _miss(points, this, that, forest.pieces[_larger(forest, first, second)].extent.frame, 0)
    noise = max(forest.pieces[first].bent_noise, forest.pieces[second].bent_noise)
    return min(as_long, _miss(points, this, that, normals.frame, 2)) / (ROUND * noise)


@routine
def _miss(points: Array, this: Strip, that: Strip, frame: Matrix, axis: int) -> float:
    """The worse strip's mean squared distance from a cylinder that lies about along an axis of the frame.

    It is Kåsa's linear fit of a circle, with a centre that may drift along that axis.
    """
    spots, scales, count = floats(3, BOTH), floats(3), this.sampled + that.sampled
    for a in range(3):
        for at in range(count):
            point = points[this.members[at] if at < this.sampled else that.members[at - this.sampled]]
            spots[a, at] = along(frame[(axis + 1 + a) % 3], point, points[this.members[0]])
        scales[a] = math.sqrt(_centre(spots[a], count, 0, count)) + 1e-100
    across, gram, terms, fit = max(scales[0], scales[1]), floats(TERMS, TERMS), floats(TERMS), floats(TERMS)
    for at in range(count):
        u, v, w = spots[0, at] / across, spots[1, at] / across, spots[2, at] / scales[2]
        terms[0], terms[1], terms[2], terms[3], terms[4], terms[5], terms[6] = (
            u,
            v,
            u * w,
            v * w,
            1.0,
            w,
            w * w,
        )
        add_row(gram, terms)
        for term in range(TERMS):
            fit[term] += terms[term] * (u * u + v * v) / 2
    factor(gram)
    solve_forward(gram, fit)
    solve_backward(gram, fit)
    radii = spots[2]
    for at in range(count):
        u, v, w = spots[0, at] / across, spots[1, at] / across, spots[2, at] / scales[2]
        radii[at] = across * math.sqrt((u - fit[0] - fit[2] * w) ** 2 + (v - fit[1] - fit[3] * w) ** 2)
    first = _centre(radii, count, 0, this.sampled)
    return max(first, _centre(radii, count, this.sampled, count))


@routine
def _centre(values: Array, count: int, start: int, stop: int) -> float:
    """Take their mean from `count` values, and return the mean square of a stretch of them."""
    mean, squares = 0.0, 0.0
    for at in range(count):
        mean += values[at] / count
    for at in range(count):
        values[at] -= mean
        squares += values[at] ** 2 if start <= at < stop else 0.0
    return squares / (stop - start)
