"""A first guess at each shape, from a few of the cluster's points."""

from __future__ import annotations

import math

import numpy as np

from mmc_gpu._atlas.flats import Flat
from mmc_gpu._shapes.fitting import Equations, Members, improve
from mmc_gpu._shapes.forms import BALL, CATENARY, CONE, FUNNEL, PARABOLA, RING, SPHERE, Fit
from mmc_gpu.kernels.programs import Vector, clear, routine

DIRECTIONS = 48  # tried for an axis, about 20 degrees apart
# Evenly over a hemisphere, after the principal axes themselves, along which a long pipe lies exactly.
_RANKS = np.arange(DIRECTIONS - 3)
_HEIGHTS, _TURNS = (_RANKS + 0.5) / len(_RANKS), np.pi * (3 - 5**0.5) * _RANKS
_AROUND = np.sqrt(1 - _HEIGHTS**2)
AXES = np.r_[np.eye(3), np.c_[_HEIGHTS, _AROUND * np.cos(_TURNS), _AROUND * np.sin(_TURNS)]]


@routine
def start_flat(fit: Fit, flat: Flat, form: int) -> None:
    """In the frame of the cluster's best flat, which is all the start that a line or a plane needs."""
    clear(fit)
    fit.form, fit.origin, fit.frame, fit.scale = form, flat.centre, flat.frame, math.sqrt(flat.variances[0])


@routine
def start_catenary(fit: Fit, members: Members, cluster: int, like: Equations) -> None:
    """With w up, and u along its plan."""
    frame = fit.frame
    is_deep = abs(frame[1, 0]) + abs(frame[1, 1]) > 2 * math.sqrt(frame[0, 0] ** 2 + frame[0, 1] ** 2)
    east, north = frame[int(is_deep), 0], frame[int(is_deep), 1]  # if deeper than wide, it is its second axis
    run = math.sqrt(east**2 + north**2)
    clear(frame)
    frame[0, 0], frame[0, 1], frame[1, 0], frame[1, 1] = east / run, north / run, -north / run, east / run
    fit.form, frame[2, 2], p = PARABOLA, 1.0, fit.values
    improve(fit, members, cluster, math.inf, like)
    secant = math.sqrt(1 + p[3] ** 2)
    fit.form, p[3], p[4] = CATENARY, math.log(p[3] + secant), p[4] / secant


@routine
def start_sphere(fit: Fit, members: Members, cluster: int, like: Equations) -> None:
    fit.form, p = BALL, fit.values
    improve(fit, members, cluster, math.inf, like)
    fit.form, p[4] = SPHERE, math.sqrt(max(p[4] + p[0] ** 2 + p[1] ** 2 + p[2] ** 2, 0.0))


@routine
def start_around(
    fit: Fit, flat: Flat, axis: Vector, members: Members, cluster: int, like: Equations
) -> float:
    """A cylinder or a cone around an axis that is given in the flat's frame. Returns its spread."""
    form, p = fit.form, fit.values
    clear(fit.frame)
    for a in range(3):  # the reflection that takes the frame's first axis to this one
        for c in range(3):
            mirror = (axis[a] + (a == 0)) * (axis[c] + (c == 0)) / (1 + axis[0]) - (a == c)
            for b in range(3):
                fit.frame[a, b] += mirror * flat.frame[c, b]
    fit.form = FUNNEL if form == CONE else RING
    improve(fit, members, cluster, math.inf, like)
    fit.form, p[1], p[4] = form, 0.0, math.sqrt(max(p[4] + p[0] ** 2 + p[2] ** 2, 1e-12))
    p[5] /= 2 * p[4]
    return improve(fit, members, cluster, improve(fit, members, cluster, math.inf, like), like)
