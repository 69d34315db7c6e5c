"""Charts: flats that may bend.

In the frame of its flat, a chart gives each normal coordinate as a quadratic in the tangent coordinates
u, v, w. Its terms are 1, u, v, w, uu, uv, vv, uw, vw, ww, less those that the space has no room for.
"""

from __future__ import annotations

import math
from typing import Annotated, Any

import numpy as np

from mmc_gpu._atlas.flats import Flat, along, dot, packed
from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import Matrix, Record, Singles, Vector, blank, inlined, routine, single

MAX_DIMENSION = 3


@routine
def term_count(dimension: int) -> int:
    return (dimension + 1) * (dimension + 2) // 2


@routine
def most_tangents(d: int) -> int:
    return min(d - 1, MAX_DIMENSION)


class Chart(Record):
    """Offsets from its origin need only float32."""

    origin: Vector
    frame: Annotated[Any, np.float32, lambda d: (d, d)]
    bends: Annotated[Any, np.float32, lambda d: (d - 1, term_count(most_tangents(d)))]  # from axis 1 on; or 0


@routine
def set_chart(chart: Chart, flat: Flat, bends: Matrix) -> None:
    chart.origin = flat.centre
    for a in range(len(chart.origin)):
        for b in range(len(chart.origin)):
            chart.frame[a, b] = flat.frame[a, b]
    for normal in range(1, len(chart.origin)):
        for term in range(len(chart.bends[0])):
            chart.bends[normal - 1, term] = bends[normal, term]


@routine
def fill_terms(terms: Array, dimension: int, local: Vector) -> None:
    most = most_tangents(len(local))
    terms[0] = 1.0
    for a in range(most):
        terms[1 + a] = local[a] if a < dimension else 0.0
        for b in range(a + 1):
            terms[product_term(most, a, b)] = terms[1 + a] * terms[1 + b]


@routine
def product_term(most: int, a: int, b: int) -> int:
    return 1 + most + packed(a, b)


@routine
def slope_of(bend: Array, dimension: int, local: Vector, axis: int) -> float:
    most, slope = most_tangents(len(local)), bend[1 + axis]
    for b in range(most):
        slope += bend[product_term(most, axis, b)] * local[b] * (1 + (axis == b)) if b < dimension else 0.0
    return slope


@inlined
def locate(chart: Chart, point: Array, local: Singles) -> None:
    """Write a point's coordinates along the chart, and then its heights above it."""
    offset, d, most = blank(local), len(local), most_tangents(len(local))
    for a in range(d):
        offset[a] = point[a] - chart.origin[a]
    for a in range(d):
        total = single(chart.frame[a, 0]) * single(offset[0])
        for b in range(1, d):
            total = total + single(chart.frame[a, b]) * single(offset[b])
        local[a] = float(total)
    for normal in range(1, d):
        bend = chart.bends[normal - 1]
        height = single(local[normal]) - single(bend[0])
        for a in range(min(most, normal)):
            slope = single(bend[1 + a])
            for b in range(a + 1):
                slope = slope + single(bend[product_term(most, a, b)]) * single(local[b])
            height = height - slope * single(local[a])
        local[normal] = float(height)


@routine
def extend(chart: Chart, dimension: int, place: Vector, foot: Vector, tangents: Matrix) -> None:
    """Write the chart's point under a place, and its orthonormal tangents there."""
    d, local = len(foot), blank(foot)
    for c in range(d):
        foot[c] = chart.origin[c]
    for a in range(dimension):
        local[a] = along(chart.frame[a], place, chart.origin)
        for b in range(d):
            tangents[a, b] = chart.frame[a, b]
        _move(foot, local[a], chart.frame[a])
    for normal in range(dimension, d):
        bend = chart.bends[normal - 1]
        height = bend[0]
        for a in range(dimension):
            slope = slope_of(bend, dimension, local, a)
            height += local[a] * (bend[1 + a] + slope) / 2  # exact for a quadratic
            _move(tangents[a], slope, chart.frame[normal])
        _move(foot, height, chart.frame[normal])
    for a in range(dimension):  # Gram-Schmidt
        for b in range(a):
            _move(tangents[a], -dot(tangents[a], tangents[b]), tangents[b])
        _move(tangents[a], 1 / math.sqrt(dot(tangents[a], tangents[a])) - 1, tangents[a])


@routine
def _move(vector: Vector, distance: float, direction: Vector) -> None:
    for a in range(len(vector)):
        vector[a] += distance * direction[a]
