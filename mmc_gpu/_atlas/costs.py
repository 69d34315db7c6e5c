"""A local fit, and the one cost that chooses its scale and its dimension."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.vectors import TINY
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.charts import Chart
from mmc_gpu._atlas.supports import Support
from mmc_gpu.kernels.programs import Record, Single, Singles, Vector, routine

EVEN, GAUSSIAN = 1.8, 3.0  # the kurtosis of points that are spread so


class Grade(Record):
    """What the cost is made of. Noises and misfits are variances, summed over the normals."""

    points: int
    noise: Single
    misfit: Single  # the same, with what the points of a cell have in common counted more
    extent: Single  # the deviation along its narrowest tangent, as far as cells fill it
    spacing: Single
    penalty: Single  # the terms for the kind of model, and that for its size


class Fit(Record):
    """In three dimensions it fills five of a GPU's 32-byte sectors, and pricing it touches only two."""

    dimension: int  # 0 if the cells make none
    leeway: Single  # the noise within which a point may still belong, over the scatter
    # These three are set for each vote.
    thickness: Single  # from 1, it is no curve or surface
    floored: Single  # its noise, with the floor
    limits: Singles  # the inverse square of how far a point may lie along each axis
    variances: Singles  # along the chart's axes
    grade: Grade
    chart: Chart


class Scope(NamedTuple):
    dimensions: int  # a bit for each that is looked for
    tolerance: float  # the variance that the user calls noise
    smallest: int = c.SMALLEST  # the points that a segment needs to be kept


@routine
def cost_of(grade: Grade, floor: float) -> float:
    misfit = grade.misfit + floor
    return math.log(misfit) / 2 + misfit / ((c.THIN * grade.extent) ** 2 + TINY) + grade.penalty


@routine
def hold_to(fit: Fit, scatter: float, reach: float) -> None:
    """Set how far a point may lie: by a noise across the fit, and so many deviations along it."""
    for a in range(len(fit.limits)):
        fit.limits[a] = 1 / (reach**2 * fit.variances[a] if a < fit.dimension else c.STRAY**2 * scatter)


@routine
def scatter_of(fit: Fit) -> float:
    """The noise that a point is held to."""
    return 1 / (c.STRAY**2 * fit.limits[len(fit.limits) - 1])


@routine
def floor_of(grade: Grade, tolerance: float) -> float:
    return (c.FLOOR * grade.spacing) ** 2 + tolerance + TINY


@routine
def least_noise(grade: Grade) -> float:
    return (c.EXACT * grade.spacing) ** 2 + TINY


@routine
def across(variances: Vector, dimension: int) -> float:
    total = 0.0
    for normal in range(1, len(variances)):
        total += variances[normal] if normal >= dimension else 0.0
    return total


@routine
def grade_layout(grade: Grade, support: Support, dimension: int, within: Vector) -> bool:
    """The terms that do not depend on the heights. Returns whether the points are spread enough for a fit."""
    filled, even = _filling(support, dimension), _evenness(support, dimension, within)
    if not filled * even > c.SLIVER:
        return False
    grade.extent = math.sqrt(support.flat.variances[dimension - 1]) * filled * even + TINY
    grade.points, grade.spacing = support.points, support.spacing
    grade.penalty = c.LUCK / math.sqrt(support.points) - c.SIZE * math.log(grade.extent + TINY)
    if filled * even < 1:
        grade.penalty -= c.STEEP * math.log(math.sqrt(filled) * even)
    return True


@routine
def grade_heights(
    grade: Grade, support: Support, dimension: int, terms: int, within: Vector, between: Vector
) -> None:
    """Noise averages out within a cell, and a step or a crease does not."""
    freedom, each = support.cells / (support.cells - terms), support.points / support.count
    shared, inner = freedom * across(between, dimension), across(within, dimension)
    grade.noise, grade.misfit = inner + shared, inner + shared * math.sqrt(each)
    if dimension == 1:  # a scan line scatters along its rays alone, where a wire scatters all round
        least, most = math.inf, 0.0
        for normal in range(1, len(within)):
            noise = within[normal] + freedom * between[normal] + least_noise(grade)
            least, most = min(least, noise), max(most, noise)
        grade.penalty += c.STEEP * max(math.log(most / least) / 2 - c.ROUND, 0.0)
        slenderness = grade.extent / math.sqrt(grade.misfit + floor_of(grade, 0.0))
        grade.penalty += c.LENGTH * math.log(slenderness) - c.CURVE


@routine
def _filling(support: Support, dimension: int) -> float:
    """Cells that are small for the fit's width lie apart, as trees do, and make no sheet."""
    if not support.has_cells:
        return 1.0
    spread = math.exp(support.spreads[int(dimension > 1)]) / dimension
    side_by_side = spread * support.cells ** (2 / dimension)
    return min(c.GAPS**2 * side_by_side / (support.flat.variances[0] + TINY), 1.0)


@routine
def _evenness(support: Support, dimension: int, within: Vector) -> float:
    """Any two blobs lie on a line. Along it, the kurtosis less the squared skewness is 1."""
    least, support.has_outliers = EVEN, False
    for axis in range(dimension):
        variance, thirds = support.flat.variances[axis] + TINY, 0.0
        fourths = within[axis] * (6 * (variance - within[axis]) + EVEN * within[axis])
        for slot in range(support.count):
            cube = support.weights[slot] * support.places[slot, axis] ** 2 * support.places[slot, axis]
            thirds, fourths = thirds + cube, fourths + cube * support.places[slot, axis]
        support.has_outliers = support.has_outliers or fourths > GAUSSIAN * variance**2
        least = min(least, (fourths - thirds**2 / variance) / variance**2)
    return (least - 1) / (EVEN - 1)
