"""A local fit for every part of every cell: a flat that may bend, and what it costs."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.cells import Octave, Pyramid
from mmc_gpu._atlas.charts import Chart, most_tangents, term_count
from mmc_gpu._atlas.constants import SUPPORT
from mmc_gpu._atlas.flats import Flat, covariance_along, dot
from mmc_gpu._atlas.parts import Moments, Parts, pool_part
from mmc_gpu._atlas.supports import Support, align, fit_bends, gather, measure_within
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Record, Records, Team, Vector, blank, items, program, routine

SPARE_CELLS = 1.5  # beyond a model's terms; fewer say nothing of its noise
TINY = 1e-150
EVEN = 1.8  # the kurtosis of evenly spread points


class Fit(Record):
    """Noises and misfits are variances, summed over the normals."""

    dimension: int  # 0 if there are too few cells for any
    points: int
    noise: float
    misfit: float  # the same, with what the points of a cell have in common counted more
    extent: float  # the deviation along its narrowest tangent, as far as cells fill it
    spacing: float
    penalty: float  # the cost's terms for the kind of model
    # Set for each vote:
    scatter: float  # the noise that a point is held to
    thickness: float  # from 1, it is no curve or surface
    log_noise: float  # with the floor
    variances: Vector  # along the chart's axes
    chart: Chart


class Scope(NamedTuple):
    dimensions: int  # a bit for each that is looked for
    floor: float  # the variance that the user calls noise


def fit_parts(
    backend: Backend, pyramid: Pyramid, levels: list[Parts], scope: Scope, fits: Records[Fit], start: int
) -> list[Array]:
    """Make the fits from row `start` on. Returns the means of the parts of each level."""
    xp, d = backend.xp, pyramid.points.shape[1]
    finer, means = Moments(pyramid.points, xp.empty((0, d, d)), pyramid.spacings, xp.empty((0, 2), xp.float32)), [pyramid.points]
    like = Records.empty(xp, Support, 0, d)
    for octave, members, parts in zip(pyramid.octaves, levels, levels[1:], strict=False):
        moments = Moments.empty(backend, len(parts.labels), d)
        backend.run(_fit_octave, octave, members, finer, parts, moments, scope, like, fits, start)
        finer, means = moments, [*means, moments.means]
    return means


@program
def _fit_octave(
    team: Team,
    octave: Octave,
    members: Parts,
    finer: Moments,
    parts: Parts,
    moments: Moments,
    scope: Scope,
    like: Records[Support],
    fits: Records[Fit],
    start: int,
) -> None:
    for cell in items(team, len(octave.near)):
        part = cell
        while part >= 0:
            pool_part(octave, cell, parts.labels[part], members, finer, moments, part)
            if parts.fits[part] >= start:
                support = blank(like[0])
                _fit(fits[parts.fits[part]], support, members, finer, octave.supports[cell], parts.labels[part], scope)
            part = parts.following[part]


@routine
def _fit(
    fit: Fit, support: Support, parts: Parts, moments: Moments, cells: Array, label: int, scope: Scope
) -> None:
    """The cheapest model. Half as many cells find a curve that has another close beside it."""
    fit.dimension, best, variances = 0, math.inf, support.flat.variances
    for halved in range(1 + (scope.dimensions >> 1 & 1)):
        gather(support, parts, moments, cells, SUPPORT >> halved, label)
        if support.cells < 2 + SPARE_CELLS or (halved > 0 and not _is_slender(support.flat)):
            break
        align(support)
        for dimension in range(1, 2 if halved else 1 + most_tangents(len(variances))):
            wanted = scope.dimensions >> dimension
            if wanted == 1 or (wanted & 1 == 1 and 2 * variances[dimension] < variances[dimension - 1]):
                best = _try_model(fit, best, support, moments, dimension, c.X7 * halved, scope.floor)


@routine
def _is_slender(flat: Flat) -> bool:
    """Whether one axis may hold most of the variance. It saves finding the axes of most halves."""
    trace, squares = 0.0, 0.0
    for a in range(len(flat.centre)):
        trace, squares = trace + flat.covariance[a, a], squares + dot(flat.covariance[a], flat.covariance[a])
    return math.sqrt(squares) > 0.85 * trace


@routine
def _try_model(
    fit: Fit, best: float, support: Support, moments: Moments, dimension: int, penalty: float, floor: float
) -> float:
    """Take the model of this dimension if it costs less than the `best` so far. Returns the lower cost."""
    flat, cells, trial = support.flat, support.cells, blank(fit)
    if cells < dimension + 1 + SPARE_CELLS:
        return best
    within, between = blank(flat.centre), blank(flat.centre)
    for a in range(len(within)):
        within[a] = max(covariance_along(support.inner, flat.frame[a], flat.frame[a]), 0.0)
        between[a] = max(flat.variances[a] - within[a], 0.0)
    trial.dimension, trial.points, trial.spacing = dimension, support.points, support.spacing
    filled, even = _filling(support, dimension) if len(moments.covariances) else 1.0, _evenness(support, dimension, within)
    if filled * even < c.EMPTY:
        return best
    trial.extent = math.sqrt(flat.variances[dimension - 1]) * filled * even**c.X6 + TINY
    shared = penalty - c.X1 * math.log(filled) - c.CLUMPS * math.log(even)
    shared += c.LUCK2 / math.sqrt(support.points)
    detail = c.DETAIL * (c.HALF if dimension == 1 else 1.0)
    if dimension == 1:
        shared += c.X5 * math.log(support.points / SUPPORT) - c.CURVE
    coherence = (support.points / support.count) ** c.COHERENCE if len(moments.covariances) else 1.0
    off_flat = _judge(trial, within, between, cells / (cells - dimension - 1), coherence, shared)
    cost = cost_of(trial, floor_of(trial, floor))
    if cells >= term_count(dimension) + SPARE_CELLS:
        bent, freedom = blank(fit), cells / (cells - term_count(dimension))
        fit_bends(support, moments, dimension, bent.chart.bends, between)
        if freedom * _across(between, dimension) < math.exp(-c.X9 * detail) * off_flat:
            measure_within(support, moments, dimension, bent.chart.bends, within)
            bent.dimension, bent.spacing, bent.extent = dimension, trial.spacing, trial.extent
            _judge(bent, within, between, freedom, coherence, shared + detail)
            trial.noise, trial.chart.bends = bent.noise, bent.chart.bends
            if cost_of(bent, floor_of(bent, floor)) < cost:
                trial.misfit, trial.penalty = bent.misfit, bent.penalty
                cost = cost_of(trial, floor_of(trial, floor))
    if not cost < best:
        return best
    fit.dimension, fit.points, fit.spacing, fit.extent = dimension, trial.points, trial.spacing, trial.extent
    fit.noise, fit.misfit, fit.penalty, fit.variances = trial.noise, trial.misfit, trial.penalty, flat.variances
    fit.chart.origin, fit.chart.frame, fit.chart.bends = flat.centre, flat.frame, trial.chart.bends
    return cost


@routine
def cost_of(fit: Fit, floor: float) -> float:
    """The whole choice of scale and of dimension."""
    misfit = math.sqrt(fit.misfit + floor)
    return math.log(misfit) - c.SIZE * math.log(fit.extent) + c.THICK * misfit / fit.extent + fit.penalty


@routine
def floor_of(fit: Fit, floor: float) -> float:
    return (c.FLOOR * fit.spacing) ** 2 + floor + TINY


@routine
def _across(variances: Vector, dimension: int) -> float:
    total = 0.0
    for normal in range(1, len(variances)):
        total += variances[normal] if normal >= dimension else 0.0
    return total


@routine
def _judge(fit: Fit, within: Vector, between: Vector, freedom: float, coherence: float, penalty: float) -> float:
    """Noise averages out within a cell, and a step or a crease does not. Returns what is between cells."""
    shared, inner = freedom * _across(between, fit.dimension), _across(within, fit.dimension)
    fit.noise, fit.misfit, fit.penalty = inner + shared, inner + coherence * shared, penalty
    if fit.dimension == 1:  # a scan line scatters along its rays alone, where a wire scatters all round
        least, most = math.inf, 0.0
        for normal in range(1, len(within)):
            noise = within[normal] + freedom * between[normal] + (c.LEAST * fit.spacing) ** 2 + TINY
            least, most = min(least, noise), max(most, noise)
        fit.penalty += c.SCAN_LINE * max(math.log(most / least) / 2 - c.ROUND, 0.0)
    return shared


@routine
def _filling(support: Support, dimension: int) -> float:
    """Cells that are small for the fit's width lie apart, as trees do, and make no sheet."""
    filled = c.GAPS**2 * math.exp(support.spreads[int(dimension > 1)]) / dimension * support.cells ** (2 / dimension)
    return min(filled / support.flat.variances[0], 1.0) + TINY


@routine
def _evenness(support: Support, dimension: int, within: Vector) -> float:
    """Any two blobs lie on a line, and any two wires in a plane. Across them the kurtosis is 1."""
    least = EVEN
    for axis in range(dimension):
        variance = support.flat.variances[axis] + TINY
        fourths = within[axis] * (6 * (variance - within[axis]) + EVEN * within[axis])
        thirds = 0.0
        for slot in range(support.count):
            cube = support.weights[slot] * support.places[slot, axis] ** 2 * support.places[slot, axis]
            thirds, fourths = thirds + cube, fourths + cube * support.places[slot, axis]
        least = min(least, (fourths - thirds**2 / variance) / variance**2)
    return min((least - 1) / c.EVENNESS, 1.0)
