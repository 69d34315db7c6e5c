"""Charts: flats that may bend.

In the frame of its flat, a chart gives each normal coordinate as a quadratic in the tangent coordinates
u, v, w. Its terms are 1, u, v, w, uu, uv, vv, uw, vw, ww, less those that it cannot have.
"""

from __future__ import annotations

import math
from typing import Annotated, Any, TypeAlias

import numpy as np

from mmc_gpu._arrays.vectors import along, dot, packed
from mmc_gpu._atlas.flats import Flat
from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import Matrix, Record, Singles, Vector, blank, inlined, routine, single

MAX_DIMENSION = 3


@inlined
def term_count(dimension: int) -> int:
    return (dimension + 1) * (dimension + 2) // 2


@routine
def most_tangents(d: int) -> int:
    return min(d - 1, MAX_DIMENSION)


@inlined
def first_term(normal: int) -> int:
    """Where a normal's terms begin in a chart. Only the axes before it can be its tangents."""
    rising = min(normal, MAX_DIMENSION + 1)
    return rising * term_count(rising) // 3 - 1 + (normal - rising) * term_count(MAX_DIMENSION)


Bends: TypeAlias = Annotated[Any, np.float64, lambda d: (d, term_count(most_tangents(d)))]  # a row to an axis


class Chart(Record):
    """Offsets from its origin need only float32."""

    origin: Vector
    frame: Annotated[Any, np.float32, lambda d: (d, d)]
    bends: Annotated[Any, np.float32, lambda d: (first_term(d),)]  # from axis 1 on; 0 for a tangent


@routine
def set_chart(chart: Chart, flat: Flat, bends: Bends) -> None:
    chart.origin, d = flat.centre, len(flat.centre)
    for a in range(d):
        for b in range(d):
            chart.frame[a, b] = flat.frame[a, b]
    for normal in range(1, d):
        start, most = first_term(normal), min(normal, MAX_DIMENSION)
        chart.bends[start] = bends[normal, 0]
        for a in range(most):
            chart.bends[start + 1 + a] = bends[normal, 1 + a]
            for b in range(a + 1):
                given = bends[normal, product_term(most_tangents(d), a, b)]
                chart.bends[start + product_term(most, a, b)] = given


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
def slope_of(terms: Array, start: int, count: int, dimension: int, local: Vector, axis: int) -> float:
    """Of the quadratic whose terms, in `count` coordinates, begin at `start`."""
    most, slope = most_tangents(len(local)), terms[start + 1 + axis]
    for b in range(most):
        if b < dimension:
            slope += terms[start + product_term(count, axis, b)] * local[b] * (1 + (axis == b))
    return slope


@inlined
def locate(chart: Chart, point: Array, local: Singles) -> None:
    """Write a point's coordinates along the chart, and then its heights above it."""
    offset, d = blank(local), len(local)
    for a in range(d):
        offset[a] = point[a] - chart.origin[a]
    for a in range(d):
        total = single(chart.frame[a, 0]) * single(offset[0])
        for b in range(1, d):
            total = total + single(chart.frame[a, b]) * single(offset[b])
        local[a] = float(total)
    for normal in range(1, d):
        start, most = first_term(normal), min(normal, MAX_DIMENSION)
        height = single(local[normal]) - single(chart.bends[start])
        for a in range(most):
            slope = single(chart.bends[start + 1 + a])
            for b in range(a + 1):
                slope = slope + single(chart.bends[start + product_term(most, a, b)]) * single(local[b])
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
        start = first_term(normal)
        height = chart.bends[start]
        for a in range(dimension):
            slope = slope_of(chart.bends, start, min(normal, MAX_DIMENSION), dimension, local, a)
            height += local[a] * (chart.bends[start + 1 + a] + slope) / 2  # exact for a quadratic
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
