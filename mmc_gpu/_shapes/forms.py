"""Each shape as the offset of a point from it, in a frame of the cluster's own with coordinates u, v, w."""

from __future__ import annotations

import math
from typing import Annotated, Any

import numpy as np

from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import Matrix, Record, Vector, routine

NAMES = ("free", "plane", "cylinder", "sphere", "line", "catenary")
# The last three are linear in their values, and give the others a start.
FREE, PLANE, CYLINDER, SPHERE, LINE, CATENARY, RING, BALL, PARABOLA = range(9)
VALUES = 6


class Fit(Record):
    """The meaning of the values, in units of `scale` from the `origin`:

    plane     w = [0] + [1] u + [2] v
    line      v = [0] + [1] u, w = [2] + [3] u
    cylinder  that line, and the radius [4]
    sphere    the centre [0] to [2], and the radius [4]
    catenary  w = [2] + drop(u), v = [0] + [1] u + [5] drop(u): the wind may swing it aside
    """

    form: int
    scale: float
    origin: Vector
    frame: Matrix
    values: Annotated[Any, np.float64, lambda d: (VALUES,)]
    share: float  # of the points that it explains within their noise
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
    aside = v - p[0] - p[1] * u
    if form == CATENARY:
        height, secant = drop(u, p[3], p[4])
        return aside - p[5] * height, (w - p[2] - height) / secant
    above = w - p[2] - p[3] * u
    if form == PARABOLA:
        return aside, above - p[4] * u * u / 2
    if form == CYLINDER:
        ahead = (aside * p[1] + above * p[3]) ** 2 / (1 + p[1] ** 2 + p[3] ** 2)
        return math.sqrt(max(aside**2 + above**2 - ahead, 0.0)) - p[4], 0.0
    return aside, above
