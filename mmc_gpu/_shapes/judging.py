"""Whether a fitted shape explains its cluster as a surveyor would accept. docs/shapes.md states the rules."""

from __future__ import annotations

import math

from mmc_gpu._atlas.flats import Flat
from mmc_gpu._shapes.fitting import LANES, SAMPLE, Members, count_of, member_at
from mmc_gpu._shapes.forms import (
    CATENARY,
    CONE,
    FREE,
    SPHERE,
    Fit,
    about_axis,
    coordinates,
    is_curve,
    is_round,
    offsets,
)
from mmc_gpu.kernels.programs import Record, Records, Team, Vector, blank, clear, items, routine

# The tolerance: a share of a plane's or a curve's size, or of how far a round shape's points lie from flat.
FOR_PLANES, FOR_CURVES, FOR_ROUND = 0.004, 0.001, 0.12
# It is wider where the noise is: these are squared distances over its variance, within which nine in ten
# points lie if the noise is twice as large as was measured.
ON_SURFACE, ON_CURVE = 4 * 2.7, 4 * 4.6
WIDEST = 0.04  # of the size, however noisy; a scrap of foliage has no shape
EXPLAINED, EXPLAINED_IF_ROUND = 0.9, 0.8  # of the points. A pipe with its flanges is a cylinder.
# A cylinder seen over 30 degrees curves by this. Rolling ground and cambered roads do by less, and their
# radius would mean nothing.
LEAST_CURVING = 0.01
DEEP = 8.0  # variance across its best flat, over its scatter; any bump on a rock fits a cylinder a little
LEAST_TAPER = 0.15  # of a cone's middle radius, from end to end; a depth camera bends a pipe by less


class Marks(Record):
    """Sums over some of a cluster's points. Those from `explained` on are over the ones within tolerance."""

    tolerances: float
    squares: float
    precision: float
    misfit: float
    explained: float
    low: float
    high: float
    outwards: Vector  # of unit length, from the centre or the axis


@routine
def judge(
    team: Team, fits: Records[Fit], flats: Records[Flat], members: Members, lanes: Records[Marks]
) -> None:
    for item in items(team, len(lanes)):
        cluster, marks = item // LANES, lanes[item]
        if fits[cluster].form != FREE:
            clear(marks)
            marks.low, marks.high, count = math.inf, -math.inf, count_of(members, cluster, SAMPLE)
            least, most = _tolerances(fits[cluster], flats[cluster])
            for slot in range(item % LANES, count, LANES):
                _mark(marks, fits[cluster], members, member_at(members, cluster, slot, count), least, most)
    for cluster in items(team, len(fits)):
        if fits[cluster].form != FREE:
            total = blank(lanes[0])
            total.low, total.high = math.inf, -math.inf
            for lane in range(LANES):
                _add_marks(total, lanes[cluster * LANES + lane])
            _conclude(fits[cluster], total, count_of(members, cluster, SAMPLE))


@routine
def _tolerances(fit: Fit, flat: Flat) -> tuple[float, float]:
    """The least and the most. The size is a curve's length, or the side of a square of a surface's area."""
    size = math.sqrt(12 * math.sqrt(flat.variances[0] * flat.variances[0 if is_curve(fit) else 1]))
    if is_round(fit):
        return FOR_ROUND * math.sqrt(flat.variances[2]), WIDEST * size
    return (FOR_CURVES if is_curve(fit) else FOR_PLANES) * size, WIDEST * size


@routine
def _mark(marks: Marks, fit: Fit, members: Members, point: int, least: float, most: float) -> None:
    u, v, w = coordinates(fit, members.points[point])
    first, second = offsets(fit.form, fit.values, u, v, w)
    squared, noise, p = (first**2 + second**2) * fit.scale**2, members.noises[point], fit.values
    limit = min(max((ON_CURVE if is_curve(fit) else ON_SURFACE) * noise, least**2), most**2)
    marks.tolerances, marks.squares = marks.tolerances + math.sqrt(limit), marks.squares + squared
    marks.precision += 1 / noise
    marks.misfit += (squared if squared <= limit else limit) / noise
    if squared <= limit:
        ahead, aside, above = u - p[0], v - p[1], w - p[2]
        if is_round(fit) and fit.form != SPHERE:
            foot, aside, above = about_axis(p, u, v, w)
            ahead, u = u - foot, foot
        reach = math.sqrt(ahead**2 + aside**2 + above**2) + 1e-300
        marks.outwards[0] += ahead / reach
        marks.outwards[1] += aside / reach
        marks.outwards[2] += above / reach
        marks.explained, marks.low, marks.high = marks.explained + 1, min(marks.low, u), max(marks.high, u)


@routine
def _add_marks(total: Marks, lane: Marks) -> None:
    total.tolerances, total.squares = total.tolerances + lane.tolerances, total.squares + lane.squares
    total.precision, total.misfit = total.precision + lane.precision, total.misfit + lane.misfit
    total.explained += lane.explained
    total.low, total.high = min(total.low, lane.low), max(total.high, lane.high)
    for axis in range(3):
        total.outwards[axis] += lane.outwards[axis]


@routine
def _conclude(fit: Fit, marks: Marks, count: int) -> None:
    fit.tolerance, fit.share = marks.tolerances / count, marks.explained / count
    fit.residual, fit.low, fit.high = math.sqrt(marks.squares / count), marks.low, marks.high
    fit.misfit, fit.scatter = marks.misfit / (count * (1 + is_curve(fit))), marks.misfit / marks.precision
    p, outwards = fit.values, marks.outwards
    mean = (outwards[0] ** 2 + outwards[1] ** 2 + outwards[2] ** 2) / marks.explained**2
    leaning = (
        p[5] ** 2 / (1 + p[1] ** 2 + p[3] ** 2) if fit.form == CONE else 0.0
    )  # of its normals to its axis
    fit.curving = 1 - math.sqrt((mean + leaning) / (1 + leaning))


@routine
def is_true_to_form(fit: Fit, flat: Flat) -> bool:
    p = fit.values
    if is_round(fit):
        radius = p[4] + p[5] * (fit.low + fit.high) / 2 if fit.form == CONE else p[4]
        tapers = fit.form != CONE or abs(p[5]) * (fit.high - fit.low) > LEAST_TAPER * radius
        bulges = fit.curving >= LEAST_CURVING and flat.variances[2] > DEEP * fit.scatter
        return fit.share >= EXPLAINED_IF_ROUND and radius > 0 and tapers and bulges
    hangs = p[4] > 0 and abs(p[5]) < 1  # and more down than aside
    return fit.share >= EXPLAINED and (hangs or fit.form != CATENARY)
