"""Each shape as the offset of a point from it, in a frame of the cluster's own with coordinates u, v, w."""

from __future__ import annotations

import math
from typing import Annotated, Any

import numpy as np

from mmc_gpu._arrays.vectors import along
from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import Matrix, Record, Vector, routine

NAMES = ("free", "plane", "cylinder", "cone", "sphere", "line", "catenary")
# The last four are linear in their values, and give the others a start.
FREE, PLANE, CYLINDER, CONE, SPHERE, LINE, CATENARY, RING, FUNNEL, BALL, PARABOLA = range(11)
ROUND = CYLINDER, CONE, SPHERE
VALUES = 6


class Fit(Record):
    """The meaning of the values, in units of `scale` from the `origin`:

    plane     w = [0] + [1] u + [2] v
    line      v = [0] + [1] u, w = [2] + [3] u
    cylinder  that line, and the radius [4]
    cone      the same at u = 0, with the radius growing by [5] along u
    sphere    the centre [0] to [2], and the radius [4]
    catenary  w = [2] + drop(u), v = [0] + [1] u + [5] drop(u): the wind may swing it aside
    """

    form: int
    scale: float
    origin: Vector
    frame: Matrix
    values: Annotated[Any, np.float64, lambda d: (VALUES,)]
    tolerance: float  # within which it explains a point, as a mean over them
    share: float  # of the points that it explains
    residual: float  # root mean square distance
    misfit: float  # mean squared distance over what the noise would give, with strays capped
    scatter: float  # the same as a squared length, with each point weighted by its precision
    low: float  # of u, among the points that it explains
    high: float
    curving: float  # one less the length of the mean normal


@routine
def drop(u: float, steepness: float, curvature: float) -> tuple[float, float]:
    """A catenary's height over its point at u = 0, whose slope is sinh(steepness), and the secant at u."""
    there, here = math.exp(curvature * u + steepness), math.exp(steepness)
    return (there + 1 / there - here - 1 / here) / (2 * curvature), (there + 1 / there) / 2


@routine
def offsets(form: int, p: Array, u: float, v: float, w: float) -> tuple[float, float]:
    """Their squares add up to the squared distance. A surface has only the first."""
    if form == PLANE:
        return (w - p[0] - p[1] * u - p[2] * v) / math.sqrt(1 + p[1] ** 2 + p[2] ** 2), 0.0
    if form == SPHERE:
        return math.sqrt((u - p[0]) ** 2 + (v - p[1]) ** 2 + (w - p[2]) ** 2) - p[4], 0.0
    if form == BALL:
        return u * u + v * v + w * w - 2 * (p[0] * u + p[1] * v + p[2] * w) - p[4], 0.0
    if form == RING:
        return v * v + w * w - 2 * (p[0] * v + p[2] * w) - p[4], 0.0
    if form == FUNNEL:
        return v * v + w * w - 2 * (p[0] * v + p[2] * w) - p[4] - (p[5] + p[1] * u) * u, 0.0
    if CYLINDER <= form <= CONE:
        foot, aside, above = about_axis(p, u, v, w)
        taper = p[5] if form == CONE else 0.0
        height = math.sqrt((u - foot) ** 2 + aside**2 + above**2) - p[4] - taper * foot
        return height / math.sqrt(1 + taper**2 / (1 + p[1] ** 2 + p[3] ** 2)), 0.0
    aside = v - p[0] - p[1] * u
    if form == CATENARY:
        height, secant = drop(u, p[3], p[4])
        return aside - p[5] * height, (w - p[2] - height) / secant
    above = w - p[2] - p[3] * u
    if form == PARABOLA:
        return aside, above - p[4] * u * u / 2
    return aside, above


@routine
def about_axis(p: Array, u: float, v: float, w: float) -> tuple[float, float, float]:
    """The u of a point's foot on a line or an axis, and the v and w of the way from there."""
    aside, above = v - p[0] - p[1] * u, w - p[2] - p[3] * u
    ahead = (aside * p[1] + above * p[3]) / (1 + p[1] ** 2 + p[3] ** 2)
    return u + ahead, aside - p[1] * ahead, above - p[3] * ahead


@routine
def coordinates(fit: Fit, point: Array) -> tuple[float, float, float]:
    u, v = along(fit.frame[0], point, fit.origin), along(fit.frame[1], point, fit.origin)
    return u / fit.scale, v / fit.scale, along(fit.frame[2], point, fit.origin) / fit.scale


@routine
def is_curve(fit: Fit) -> bool:
    return fit.form == LINE or fit.form == CATENARY or fit.form == PARABOLA


@routine
def is_round(fit: Fit) -> bool:
    return fit.form == CYLINDER or fit.form == CONE or fit.form == SPHERE
