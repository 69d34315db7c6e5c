"""Charts: flats that may bend.

In the frame of its flat, a chart gives each normal coordinate as a quadratic in the tangent coordinates
u, v, w. Its terms are 1, u, v, w, uu, uv, vv, uw, vw, ww, less those that the space has no room for.
"""

from __future__ import annotations

import math
from typing import Annotated, Any

import numpy as np

from mmc_gpu._arrays.cholesky import add_row, factor, solve_backward, solve_forward
from mmc_gpu._atlas.flats import Flat, along, dot
from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import Matrix, Record, Vector, blank, floats, routine

MAX_DIMENSION = 3
CHANCE_GAIN = 2.0  # a bend must explain this many times what noise alone would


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
    flat_noise: float  # unbiased variance per normal axis about the flat
    noise: float  # the same about the quadratics


@routine
def _fill_terms(terms: Array, dimension: int, origin: Vector, frame: Matrix, point: Array) -> None:
    most = most_tangents(len(origin))
    terms[0] = 1.0
    for a in range(most):
        terms[1 + a] = along(frame[a], point, origin) if a < dimension else 0.0
        for b in range(a + 1):
            terms[1 + most + a * (a + 1) // 2 + b] = terms[1 + a] * terms[1 + b]


@routine
def fit_chart(chart: Chart, dimension: int, flat: Flat, points: Array, members: Array, count: int) -> None:
    """Least-squares quadratics over the members' flat, shrunk towards it where noise explains them."""
    d, curved = len(flat.centre), term_count(dimension) - 1 - dimension
    terms, bends, squares = blank(chart.bends[0]), blank(chart.bends), blank(flat.centre)
    gram = floats(len(terms), len(terms))
    for slot in range(count):
        _fill_terms(terms, dimension, flat.centre, flat.frame, points[members[slot]])
        add_row(gram, terms)
        for normal in range(1, d):
            if normal >= dimension:
                height = along(flat.frame[normal], points[members[slot]], flat.centre)
                squares[normal] += height * height
                for term in range(len(terms)):
                    bends[normal, term] += terms[term] * height
    factor(gram)
    chart.origin, chart.frame, chart.bends = flat.centre, flat.frame, bends
    off_flat, off_chart = 0.0, 0.0
    for normal in range(dimension, d):
        bend, gain = chart.bends[normal], 0.0
        solve_forward(gram, bend)
        left = max(squares[normal] - dot(bend, bend), 0.0)
        for term in range(1 + most_tangents(d), len(terms)):
            gain += bend[term] ** 2
        chance = CHANCE_GAIN * curved * left / max(count - term_count(dimension), 1)
        for term in range(1 + most_tangents(d), len(terms)):
            bend[term] *= 1 - chance / gain if gain > chance else 0.0
        solve_backward(gram, bend)
        off_flat, off_chart = off_flat + count * flat.variances[normal], off_chart + left
    chart.flat_noise = off_flat / ((d - dimension) * max(count - dimension - 1, 1))
    chart.noise = min(off_chart / ((d - dimension) * max(count - term_count(dimension), 1)), chart.flat_noise)


@routine
def squared_height(chart: Chart, dimension: int, point: Array) -> float:
    terms, squared = blank(chart.bends[0]), 0.0
    _fill_terms(terms, dimension, chart.origin, chart.frame, point)
    for normal in range(1, len(chart.origin)):
        if normal >= dimension:
            squared += (
                along(chart.frame[normal], point, chart.origin) - dot(chart.bends[normal], terms)
            ) ** 2
    return squared


@routine
def extend(chart: Chart, dimension: int, place: Vector, foot: Vector, tangents: Matrix) -> None:
    """Write the chart's point under a place, and its orthonormal tangents there."""
    d, most, local = len(foot), most_tangents(len(foot)), blank(foot)
    for c in range(d):
        foot[c] = chart.origin[c]
    for a in range(dimension):
        local[a], tangents[a] = along(chart.frame[a], place, chart.origin), chart.frame[a]
        _move(foot, local[a], chart.frame[a])
    for normal in range(dimension, d):
        bend = chart.bends[normal]
        height = bend[0]
        for a in range(dimension):
            slope = bend[1 + a]
            for b in range(dimension):
                slope += (
                    bend[1 + most + max(a, b) * (max(a, b) + 1) // 2 + min(a, b)] * local[b] * (1 + (a == b))
                )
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
