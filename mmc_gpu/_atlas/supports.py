"""The parts around a site, gathered for a least-squares fit to all their points."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from mmc_gpu._arrays.cholesky import factor, solve_backward, solve_forward
from mmc_gpu._arrays.vectors import along, dot, packed, packed_along
from mmc_gpu._atlas.charts import Bends, fill_terms, most_tangents, product_term, slope_of
from mmc_gpu._atlas.constants import SUPPORT
from mmc_gpu._atlas.flats import Flat, find_axes
from mmc_gpu._atlas.parts import Moments, Parts, find_part, size_of
from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import Matrix, Record, Vector, blank, clear, floats, routine


class Support(Record):
    count: int
    points: int
    has_cells: bool  # and not single points
    has_outliers: bool  # along a tangent; they alone would set a bend
    cells: float  # how many of equal weight its parts are worth
    spacing: float
    spreads: Annotated[Any, np.float64, lambda d: (2,)]  # the mean of the parts'
    flat: Flat
    bends: Bends  # of the model that is being tried
    inner: Matrix  # the mean covariance within a part
    rows: Annotated[Any, np.int32, lambda d: (SUPPORT,)]
    weights: Annotated[Any, np.float64, lambda d: (SUPPORT,)]  # which add up to 1
    places: Annotated[Any, np.float64, lambda d: (SUPPORT, d)]  # their means; once aligned, in the frame


@routine
def gather(support: Support, parts: Parts, moments: Moments, cells: Array, size: int, label: int) -> None:
    """The parts with a label among the first `size` cells."""
    centre, inner, products = blank(support.flat.centre), blank(support.inner), blank(support.inner)
    support.has_cells = len(moments.covariances) > 0
    clear(support.spreads)
    d, count, points, squares, spacing = len(centre), 0, 0, 0.0, 0.0
    for slot in range(size):
        part = find_part(parts, cells[slot], label)
        if part >= 0:
            members = size_of(parts, part)
            support.rows[count], support.weights[count] = part, members
            count, points = count + 1, points + members
    for slot in range(count):
        row, weight = support.rows[slot], support.weights[slot] * (1 / points)
        support.weights[slot], squares = weight, squares + weight**2
        spacing += weight * moments.spacings[row]
        for a in range(d):
            support.places[slot, a] = moments.means[row, a]
            centre[a] += weight * support.places[slot, a]
        if support.has_cells:
            for kind in range(2):
                support.spreads[kind] += weight * moments.spreads[kind, row]
            for a in range(d):
                for b in range(a + 1):
                    inner[a, b] += weight * moments.covariances[row, packed(a, b)]
    for slot in range(count):
        place = support.places[slot]
        for a in range(d):
            for b in range(a + 1):
                products[a, b] += support.weights[slot] * (place[a] - centre[a]) * (place[b] - centre[b])
    for a in range(d):
        for b in range(d):
            support.inner[a, b] = inner[max(a, b), min(a, b)]
            support.flat.covariance[a, b] = products[max(a, b), min(a, b)] + support.inner[a, b]
    support.count, support.points, support.flat.centre = count, points, centre
    support.cells, support.spacing = 1 / squares if count else 0.0, spacing


@routine
def align(support: Support) -> None:
    flat, local = support.flat, blank(support.flat.centre)
    find_axes(flat)
    for slot in range(support.count):
        for a in range(len(local)):
            local[a] = along(flat.frame[a], support.places[slot], flat.centre)
        for a in range(len(local)):
            support.places[slot, a] = local[a]


@routine
def fit_bends(support: Support, moments: Moments, dimension: int, bends: Array, between: Vector) -> None:
    """Quadratics through the parts' means. What they explain is taken from the variances `between` those."""
    terms, local, frame = blank(bends[0]), blank(between), support.flat.frame
    gram, d, most = floats(len(terms), len(terms)), len(between), most_tangents(len(between))
    for slot in range(support.count):
        for a in range(d):
            local[a] = support.places[slot, a]
        fill_terms(terms, dimension, local)
        if support.has_cells:  # the mean of each term over a part, so that a curved one biases nothing
            covariance = moments.covariances[support.rows[slot]]
            for a in range(most):
                for b in range(a + 1 if a < dimension else 0):
                    terms[product_term(most, a, b)] += packed_along(covariance, frame[a], frame[b])
        for a in range(len(terms)):
            weighted = support.weights[slot] * terms[a]
            for b in range(a + 1):
                gram[a, b] += weighted * terms[b]
            for normal in range(1, d):
                bends[normal, a] += weighted * local[normal] if normal >= dimension else 0.0
    factor(gram)
    for normal in range(dimension, d):
        solve_forward(gram, bends[normal])
        between[normal] = max(between[normal] - dot(bends[normal], bends[normal]), 0.0)
        solve_backward(gram, bends[normal])


@routine
def measure_within(support: Support, moments: Moments, dimension: int, bends: Array, within: Vector) -> None:
    """The variances within the parts, across the quadratics."""
    local, across, frame, d = blank(within), blank(within), support.flat.frame, len(within)
    for normal in range(dimension, d if support.has_cells else 0):
        total = 0.0
        for slot in range(support.count):
            for a in range(d):
                local[a], across[a] = support.places[slot, a], frame[normal, a]
            for axis in range(dimension):
                slope = slope_of(bends[normal], 0, most_tangents(d), dimension, local, axis)
                for a in range(d):
                    across[a] -= slope * frame[axis, a]
            covariance = moments.covariances[support.rows[slot]]
            total += support.weights[slot] * packed_along(covariance, across, across)
        within[normal] = max(total, 0.0)
