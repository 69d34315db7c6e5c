"""Name each cluster's shape: the simplest that explains its points within their own noise."""

from __future__ import annotations

import math

import numpy as np

from mmc_gpu._atlas.flats import Flat, fit_flat
from mmc_gpu._backends import Array, Backend
from mmc_gpu._shapes.fitting import Members, count_of, improve, member_at, settle
from mmc_gpu._shapes.forms import BALL, CATENARY, CYLINDER, LINE, PARABOLA, PLANE, RING, SPHERE, Fit
from mmc_gpu.kernels.programs import Records, Team, Vector, blank, clear, integers, items, program, routine

FEWEST = 12  # points; fewer fit some shape by chance
# The share of its points that a shape must explain. Level ground with a mound is no plane, but a pipe with
# its flanges is a cylinder.
EXPLAINED, EXPLAINED_IF_ROUND = 0.9, 0.8
BETTER = 1.5  # a bent shape must divide the flat one's misfit by this, or the flat one stands
# A cylinder seen over 30 degrees curves by this. Rolling ground and cambered roads do by less, and their
# radius would mean nothing.
LEAST_CURVING = 0.01
DEEP = 8.0  # variance across its best flat, over its scatter; any bump on a rock fits a cylinder a little
GUESS = 64  # points that give a start
DIRECTIONS = 48  # tried for a cylinder's axis, about 20 degrees apart
# Evenly over a hemisphere, after the principal axes themselves, along which a long pipe lies exactly.
_HEIGHTS, _TURNS = (
    (np.arange(DIRECTIONS - 3) + 0.5) / (DIRECTIONS - 3),
    np.pi * (3 - 5**0.5) * np.arange(DIRECTIONS - 3),
)
_AROUND = np.sqrt(1 - _HEIGHTS**2)
AXES = np.r_[np.eye(3), np.c_[_HEIGHTS, _AROUND * np.cos(_TURNS), _AROUND * np.sin(_TURNS)]]


def choose_shapes(backend: Backend, members: Members, dimensions: Array) -> Records[Fit]:
    """A fit for each cluster, on the host."""
    xp, count = backend.xp, len(dimensions)
    fits = Records.empty(xp, Fit, count, 3)
    backend.run(
        _choose,
        members,
        dimensions.astype(xp.int32),
        xp.asarray(AXES),
        Records.empty(xp, Flat, count, 3),
        fits,
    )
    return Records(backend.to_host(fits.words), fits.dtype)


@program
def _choose(
    team: Team, members: Members, dimensions: Array, axes: Array, flats: Records[Flat], fits: Records[Fit]
) -> None:
    for cluster in items(team, len(fits)):
        fit, flat, count, guessed = (
            fits[cluster],
            flats[cluster],
            count_of(members, cluster, GUESS),
            integers(GUESS),
        )
        clear(fit)
        if count < FEWEST or not 1 <= dimensions[cluster] <= 2:
            continue
        for slot in range(count):
            guessed[slot] = member_at(members, cluster, slot, count)
        fit_flat(flat, members.points, guessed, count)
        if flat.variances[dimensions[cluster] - 1] > members.noises[guessed[0]]:  # or it has no such extent
            _choose_for(fit, flat, dimensions[cluster] == 1, axes, members, cluster)


@routine
def _choose_for(fit: Fit, flat: Flat, is_curve: bool, axes: Array, members: Members, cluster: int) -> None:
    trial, bar = blank(fit), math.inf
    for turn in range(2 if is_curve else 3):
        clear(trial)
        trial.origin, trial.frame, trial.scale = flat.centre, flat.frame, math.sqrt(flat.variances[0])
        trial.form = LINE if is_curve else PLANE
        if turn == 1 and is_curve:
            _start_catenary(trial, members, cluster)
        elif turn == 1:
            _start_cylinder(trial, axes, members, cluster)
        elif turn == 2:
            _start_sphere(trial, members, cluster)
        settle(trial, members, cluster)
        if trial.misfit < bar and _is_true_to_form(trial, flat):
            _copy(fit, trial)
            bar = trial.misfit / BETTER if turn == 0 else trial.misfit
        if bar < 1:  # nothing does better than the noise
            break


@routine
def _copy(fit: Fit, other: Fit) -> None:
    fit.form, fit.scale, fit.origin, fit.frame, fit.values = (
        other.form,
        other.scale,
        other.origin,
        other.frame,
        other.values,
    )
    fit.residual, fit.low, fit.high = other.residual, other.low, other.high


@routine
def _is_true_to_form(fit: Fit, flat: Flat) -> bool:
    if fit.form == CYLINDER or fit.form == SPHERE:
        is_round = fit.curving >= LEAST_CURVING and flat.variances[2] > DEEP * fit.scatter
        return fit.share >= EXPLAINED_IF_ROUND and fit.values[4] > 0 and is_round
    hangs = fit.values[4] > 0 and abs(fit.values[5]) < 1  # and more down than aside
    return fit.share >= EXPLAINED and (hangs or fit.form != CATENARY)


@routine
def _start_catenary(fit: Fit, members: Members, cluster: int) -> None:
    """With w up, and u along its plan."""
    run = math.sqrt(fit.frame[0, 0] ** 2 + fit.frame[0, 1] ** 2)
    if (
        abs(fit.frame[1, 0]) + abs(fit.frame[1, 1]) > 2 * run
    ):  # it is deeper than wide, so that is its second axis
        fit.frame[0], run = fit.frame[1], math.sqrt(fit.frame[1, 0] ** 2 + fit.frame[1, 1] ** 2)
    east, north = fit.frame[0, 0] / run, fit.frame[0, 1] / run
    clear(fit.frame)
    fit.frame[0, 0], fit.frame[0, 1], fit.frame[1, 0], fit.frame[1, 1], fit.frame[2, 2] = (
        east,
        north,
        -north,
        east,
        1.0,
    )
    fit.form = PARABOLA
    improve(fit, members, cluster, GUESS, math.inf)
    secant = math.sqrt(1 + fit.values[3] ** 2)
    fit.form, fit.values[3], fit.values[4] = (
        CATENARY,
        math.log(fit.values[3] + secant),
        fit.values[4] / secant,
    )


@routine
def _start_sphere(fit: Fit, members: Members, cluster: int) -> None:
    fit.form, p = BALL, fit.values
    improve(fit, members, cluster, GUESS, math.inf)
    fit.form, p[4] = SPHERE, math.sqrt(max(p[4] + p[0] ** 2 + p[1] ** 2 + p[2] ** 2, 0.0))


@routine
def _start_cylinder(fit: Fit, axes: Array, members: Members, cluster: int) -> None:
    """Around the best of the axes: those of a short or partly seen pipe do not show in its moments."""
    trial, principal, least, p = blank(fit), blank(fit), math.inf, fit.values
    _copy(principal, fit)
    fit.form, p[4] = CYLINDER, 1.0
    for row in range(len(axes)):
        _copy(trial, principal)
        _turn(trial, principal, axes[row])
        trial.form = RING
        improve(trial, members, cluster, GUESS, math.inf)
        trial.form, trial.values[4] = (
            CYLINDER,
            math.sqrt(max(trial.values[4] + trial.values[0] ** 2 + trial.values[2] ** 2, 0.0)),
        )
        spread = improve(trial, members, cluster, GUESS, improve(trial, members, cluster, GUESS, math.inf))
        if spread < least:
            least = spread
            _copy(fit, trial)


@routine
def _turn(fit: Fit, principal: Fit, axis: Vector) -> None:
    """Reflect the principal frame so that its first axis becomes this one, which it gives in that frame."""
    for a in range(3):
        for b in range(3):
            fit.frame[a, b] = 0.0
            for c in range(3):
                mirror = (axis[a] + (a == 0)) * (axis[c] + (c == 0)) / (1 + axis[0]) - (a == c)
                fit.frame[a, b] += mirror * principal.frame[c, b]
