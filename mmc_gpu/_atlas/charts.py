"""Charts: flats that may bend.

In the frame of its flat, a chart gives each normal coordinate as a quadratic in the tangent coordinates
u, v, w. Its terms are 1, u, v, w, uu, uv, vv, uw, vw, ww, less those that the space has no room for.
"""

from __future__ import annotations

import math
from typing import Annotated, Any

import numpy as np

from mmc_gpu._atlas.flats import along, dot
from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import Matrix, Record, Vector, blank, routine

MAX_DIMENSION = 3


@routine
def term_count(dimension: int) -> int:
    return (dimension + 1) * (dimension + 2) // 2


@routine
def most_tangents(d: int) -> int:
    return min(d - 1, MAX_DIMENSION)


class Chart(Record):
    origin: Vector
    frame: Matrix
    bends: Annotated[Any, np.float64, lambda d: (d, term_count(most_tangents(d)))]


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
    return 1 + most + max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


@routine
def slope_of(bend: Array, dimension: int, local: Vector, axis: int) -> float:
    most, slope = most_tangents(len(local)), bend[1 + axis]
    for b in range(most):
        slope += bend[product_term(most, axis, b)] * local[b] * (1 + (axis == b)) if b < dimension else 0.0
    return slope


@routine
def locate(chart: Chart, dimension: int, point: Array, local: Vector) -> None:
    """Write a point's coordinates along the chart, and then its heights above it."""
    terms, d = blank(chart.bends[0]), len(local)
    for a in range(d):
        local[a] = along(chart.frame[a], point, chart.origin)
    fill_terms(terms, dimension, local)
    for normal in range(1, d):
        if normal >= dimension:
            local[normal] -= dot(chart.bends[normal], terms)


@routine
def extend(chart: Chart, dimension: int, place: Vector, foot: Vector, tangents: Matrix) -> None:
    """Write the chart's point under a place, and its orthonormal tangents there."""
    d, local = len(foot), blank(foot)
    for c in range(d):
        foot[c] = chart.origin[c]
    for a in range(dimension):
        local[a], tangents[a] = along(chart.frame[a], place, chart.origin), chart.frame[a]
        _move(foot, local[a], chart.frame[a])
    for normal in range(dimension, d):
        bend = chart.bends[normal]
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
