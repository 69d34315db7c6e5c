"""Name each cluster's shape: the simplest that explains it. All clusters try each shape together."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.phases import LOW, NO_KEY, key_of
from mmc_gpu._atlas.flats import Flat, fit_flat
from mmc_gpu._backends import Array, Backend
from mmc_gpu._shapes.fitting import DRAFT, LANES, Equations, Members, Trials, count_of, member_at, settle
from mmc_gpu._shapes.forms import CATENARY, CONE, CYLINDER, FREE, LINE, PLANE, SPHERE, Fit
from mmc_gpu._shapes.judging import Marks, is_true_to_form, judge
from mmc_gpu._shapes.starts import AXES, DIRECTIONS, start_around, start_catenary, start_flat, start_sphere
from mmc_gpu.kernels.programs import (
    Records,
    Team,
    atomic_min,
    blank,
    clear,
    integers,
    items,
    program,
    routine,
)

FEWEST = 12  # points; fewer fit some shape by chance
BETTER = 1.5  # a shape with more freedom must divide the misfit by this, or the simpler one stands
ON_SURFACES, ON_CURVES = (PLANE, CYLINDER, SPHERE, CONE), (LINE, CATENARY, FREE, FREE)  # turn by turn
TURNS = len(ON_SURFACES)


class Contest(NamedTuple):
    dimensions: Array  # of each cluster; set to 0 once its shape is settled
    flats: Records[Flat]
    axes: Array
    bids: Array  # the key of each cluster's best axis
    marks: Records[Marks]


def choose_shapes(backend: Backend, members: Members, dimensions: Array) -> Records[Fit]:
    """A fit for each cluster. A free one has the verdict on its plane or its line."""
    xp, count = backend.xp, len(dimensions)
    fits, tried = (Records.empty(xp, Fit, count, 3) for _ in range(2))
    lanes, marks = Records.empty(xp, Equations, LANES * count), Records.empty(xp, Marks, LANES * count, 3)
    flats, bids = Records.empty(xp, Flat, count, 3), xp.empty(count, xp.int64)
    contest = Contest(dimensions.astype(xp.int32), flats, xp.asarray(AXES), bids, marks)
    backend.run(_choose, members, contest, Trials(tried, xp.empty((count, 2)), lanes), fits)
    return fits


@program
def _choose(team: Team, members: Members, contest: Contest, trials: Trials, fits: Records[Fit]) -> None:
    flats, dimensions = contest.flats, contest.dimensions
    for cluster in items(team, len(fits)):
        clear(fits[cluster])
        if not _has_extent(flats[cluster], dimensions[cluster], members, cluster):
            dimensions[cluster] = 0
    for turn in range(TURNS):
        for cluster in items(team, len(fits)):
            form = ON_CURVES[turn] if dimensions[cluster] == 1 else ON_SURFACES[turn]
            trials.fits[cluster].form = int(form) if dimensions[cluster] > 0 else FREE
            contest.bids[cluster] = NO_KEY
        # The axis of a short or partly seen pipe does not show in its moments, so many are tried.
        for item in items(team, len(fits) * DIRECTIONS):
            cluster, row = item // DIRECTIONS, item % DIRECTIONS
            if _has_axis(trials.fits[cluster]):
                guess = blank(fits[0])
                start_flat(guess, flats[cluster], trials.fits[cluster].form)
                spread = start_around(
                    guess, flats[cluster], contest.axes[row], members, cluster, trials.lanes[0]
                )
                atomic_min(contest.bids, cluster, key_of(spread if spread >= 0 else math.inf, row))
        for cluster in items(team, len(fits)):
            _start(trials.fits[cluster], contest, members, cluster, trials.lanes[0])
        settle(team, trials, members)
        judge(team, trials.fits, flats, members, contest.marks)
        for cluster in items(team, len(fits)):
            trial, best = trials.fits[cluster], fits[cluster]
            if trial.form != FREE:
                bar = best.misfit if trial.form == SPHERE else best.misfit / BETTER
                wins = is_true_to_form(trial, flats[cluster]) and (best.form == FREE or trial.misfit < bar)
                if wins or turn == 0:
                    fits[cluster] = trials.fits[cluster]
                    best.form = trial.form if wins else FREE
                # A line goes on, since a slight sag is worth knowing. Nothing does better than the noise.
                if best.form == PLANE or (best.form != FREE and best.misfit < BETTER):
                    dimensions[cluster] = 0


@routine
def _has_extent(flat: Flat, dimension: int, members: Members, cluster: int) -> bool:
    """Also fits the flat."""
    count, drawn = count_of(members, cluster, DRAFT), integers(DRAFT)
    if count < FEWEST or not 1 <= dimension <= 2:
        return False
    for slot in range(count):
        drawn[slot] = member_at(members, cluster, slot, count)
    fit_flat(flat, members.points, drawn, count)
    return flat.variances[dimension - 1] > members.noises[drawn[0]]


@routine
def _has_axis(fit: Fit) -> bool:
    return fit.form == CYLINDER or fit.form == CONE


@routine
def _start(fit: Fit, contest: Contest, members: Members, cluster: int, like: Equations) -> None:
    if fit.form != FREE:
        start_flat(fit, contest.flats[cluster], fit.form)
    if _has_axis(fit):
        start_around(
            fit, contest.flats[cluster], contest.axes[contest.bids[cluster] & LOW], members, cluster, like
        )
    elif fit.form == SPHERE:
        start_sphere(fit, members, cluster, like)
    elif fit.form == CATENARY:
        start_catenary(fit, members, cluster, like)
