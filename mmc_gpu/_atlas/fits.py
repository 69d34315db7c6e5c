"""A local fit for every part of every cell: the cheapest flat, which may bend."""

from __future__ import annotations

import math

from mmc_gpu._arrays.vectors import covariance_along, dot
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.charts import most_tangents, set_chart, term_count
from mmc_gpu._atlas.constants import SUPPORT
from mmc_gpu._atlas.costs import Fit, Scope, across, cost_of, floor_of, grade_heights, grade_layout
from mmc_gpu._atlas.flats import Flat
from mmc_gpu._atlas.parts import Moments, Parts, extra_span, pool_part
from mmc_gpu._atlas.pyramid import Pyramid, octave_count, span_of
from mmc_gpu._atlas.supports import Support, align, fit_bends, gather, measure_within
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Records, Team, blank, clear, items, program, routine

SPARE_CELLS = 1.5  # more than one beyond a model's terms, or nothing is known of its noise
SLENDER = 0.85  # a curve too thick to be chosen has less of its variance along it; this only saves work


def fit_parts(
    backend: Backend, pyramid: Pyramid, labels: Array, parts: Parts, scope: Scope, fits: Records[Fit]
) -> Array:
    """With no labels, each cell's fit to all points, and else the parts' own. Returns the parts' means."""
    d = pyramid.points.shape[1]
    moments, like = Moments.empty(backend, len(parts.labels), d), fits.none_of(Support, d)
    points = Parts.of_points(labels), moments.of_points(pyramid)
    backend.run(_fit_parts, pyramid, *points, parts, moments, scope, like, fits)
    return moments.means


@program
def _fit_parts(
    team: Team,
    pyramid: Pyramid,
    points: Parts,
    places: Moments,
    parts: Parts,
    moments: Moments,
    scope: Scope,
    like: Records[Support],
    fits: Records[Fit],
) -> None:
    for octave in range(octave_count(pyramid)):
        first, count = span_of(pyramid, octave)
        rest, extras = extra_span(pyramid, parts, octave)
        for item in items(team, count + extras):
            part, mean = first + item if item < count else rest + item - count, blank(like[0].flat.centre)
            finer, given = parts if octave > 0 else points, moments if octave > 0 else places
            pool_part(pyramid, parts, part, finer, given, moments, mean)
    for part in items(team, len(parts.labels)):
        cell, row = parts.cells[part], parts.fits[part]
        if row != cell or len(points.labels) == 0:
            support, is_coarse = blank(like[0]), cell >= pyramid.firsts[1]
            finer, given = parts if is_coarse else points, moments if is_coarse else places
            _fit(fits[row], support, finer, given, pyramid.supports[cell], parts.labels[part], scope)


@routine
def _fit(
    fit: Fit, support: Support, parts: Parts, moments: Moments, cells: Array, label: int, scope: Scope
) -> None:
    """Half as many cells find a curve that has another close beside it."""
    fit.dimension, best = 0, math.inf
    for halved in range(1 + (scope.dimensions >> 1 & 1)):
        gather(support, parts, moments, cells, SUPPORT >> halved, label)
        if support.cells < 2 + SPARE_CELLS or (halved > 0 and not _is_slender(support.flat)):
            break
        align(support)
        for dimension in range(1, 2 if halved else 1 + most_tangents(len(fit.variances))):
            wanted = scope.dimensions >> dimension
            # The highest dimension is always tried: where it is thick, it is the vote for clutter.
            if wanted == 1 or (wanted & 1 == 1 and _has_tangents(support.flat, dimension)):
                best = _try_model(fit, best, support, moments, dimension, scope.tolerance)


@routine
def _has_tangents(flat: Flat, dimension: int) -> bool:
    """Whether they stand clear of the normals. If not, a quadratic over them can join any two things."""
    return 2 * flat.variances[dimension] < flat.variances[dimension - 1]


@routine
def _is_slender(flat: Flat) -> bool:
    trace, squares = 0.0, 0.0
    for a in range(len(flat.centre)):
        trace, squares = trace + flat.covariance[a, a], squares + dot(flat.covariance[a], flat.covariance[a])
    return math.sqrt(squares) > SLENDER * trace


@routine
def _try_model(
    fit: Fit, best: float, support: Support, moments: Moments, dimension: int, tolerance: float
) -> float:
    """Take the model of this dimension if it costs less than the `best` so far. Returns the lower cost.

    A bend that explains the cells' means is kept, but it is paid for only where that lowers the cost.
    """
    flat, cells, terms = support.flat, support.cells, term_count(dimension)
    within, between = blank(flat.centre), blank(flat.centre)
    for a in range(len(within)):
        within[a] = max(covariance_along(support.inner, flat.frame[a], flat.frame[a]), 0.0)
        between[a] = max(flat.variances[a] - within[a], 0.0)
    grade, bent = blank(fit.grade), blank(fit.grade)
    bends = blank(support.bends)
    if cells < dimension + 1 + SPARE_CELLS or not grade_layout(grade, support, dimension, within):
        return best
    detail, floor = c.BEND * dimension, floor_of(grade, tolerance)
    bent.extent, bent.spacing, bent.penalty = grade.extent, grade.spacing, grade.penalty + detail
    grade_heights(grade, support, dimension, dimension + 1, within, between)
    cost, off_flat = cost_of(grade, floor), across(between, dimension) / (cells - dimension - 1)
    if cells >= terms + SPARE_CELLS and not support.has_outliers and _has_tangents(flat, dimension):
        fit_bends(support, moments, dimension, bends, between)
        if across(between, dimension) / (cells - terms) < math.exp(-2 * detail) * off_flat:
            measure_within(support, moments, dimension, bends, within)
            grade_heights(bent, support, dimension, terms, within, between)
            grade.noise, bent_cost = bent.noise, cost_of(bent, floor)
            if bent_cost < cost:
                grade.misfit, grade.penalty, cost = bent.misfit, bent.penalty, bent_cost
        else:
            clear(bends)
    if not cost < best:
        return best
    fit.dimension, fit.grade, fit.leeway = dimension, grade, 1.0
    for a in range(len(within)):
        fit.variances[a] = flat.variances[a]
    set_chart(fit.chart, flat, bends)
    return cost
