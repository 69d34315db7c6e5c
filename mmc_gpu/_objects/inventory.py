"""The table with one record for each object. It is made from tallies, which pieces of a survey can pool."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._arrays.phases import NO_KEY, from_sortable, sortable
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Team, atomic_max, items, program, width

TURNS = 90  # headings tried for a box, over a half turn
_ANGLES = np.pi * np.arange(TURNS) / TURNS
HEADINGS = np.c_[np.sin(_ANGLES), np.cos(_ANGLES)]  # clockwise from north
STRETCH = 256  # points that one item walks through
SUMS = SIZE, X, Y, Z, HEIGHT, ON_FACES = range(6)
RECORD = np.dtype(
    [("label", "i4"), ("size", "i8"), ("centroid", "f8", 3), ("centre", "f8", 3)]
    + [(name, "f8") for name in ("length", "width", "height", "heading", "solid")]
)


class Tallies(NamedTuple):
    sums: np.ndarray
    reaches: np.ndarray  # the furthest along each heading, then against each, and last above the ground


def tally_objects(
    backend: Backend,
    points: Array,
    heights: Array,
    is_on_face: Array,
    copies: Array,
    labels: Array,
    count: int,
) -> Tallies:
    xp, inside = backend.xp, backend.xp.flatnonzero(labels >= 0)
    rows = xp.ones((len(inside), len(SUMS)))
    rows[:, X : Z + 1], rows[:, HEIGHT], rows[:, ON_FACES] = (
        points[inside],
        heights[inside],
        is_on_face[inside],
    )
    groups, reaches = Groups(backend, labels[inside], count), xp.full((count, 2 * TURNS + 1), -NO_KEY)
    found = xp.empty(reaches.shape)
    backend.run(_reach, rows, labels[inside], groups.order, xp.asarray(HEADINGS), reaches, found)
    return Tallies(backend.to_host(groups.sum(rows * copies[inside, None])), backend.to_host(found))


@program
def _reach(
    team: Team, rows: Array, labels: Array, order: Array, headings: Array, reaches: Array, found: Array
) -> None:
    for item in items(team, (len(order) + STRETCH - 1) // STRETCH * (TURNS + 1)):
        turn, start = item % (TURNS + 1), item // (TURNS + 1) * STRETCH
        stop, low, high = min(start + STRETCH, len(order)), math.inf, -math.inf
        for at in range(start, stop):
            row, label = rows[order[at]], labels[order[at]]
            ahead = headings[turn, 0] * row[X] + headings[turn, 1] * row[Y] if turn < TURNS else -row[HEIGHT]
            low, high = min(low, ahead), max(high, ahead)
            if at + 1 == stop or labels[order[at + 1]] != label:
                atomic_max(reaches[label], TURNS + turn, sortable(-low))
                if turn < TURNS:
                    atomic_max(reaches[label], turn, sortable(high))
                low, high = math.inf, -math.inf
    for label in items(team, len(found)):
        for column in range(width(found)):
            found[label, column] = from_sortable(reaches[label, column])


def pool_tallies(tallies: Tallies, labels: np.ndarray, count: int) -> Tallies:
    sums, reaches = np.zeros((count, len(SUMS))), np.full((count, tallies.reaches.shape[1]), -np.inf)
    np.add.at(sums, labels, tallies.sums)
    np.maximum.at(reaches, labels, tallies.reaches)
    return Tallies(sums, reaches)


def list_objects(tallies: Tallies, centre: np.ndarray, scale: float) -> np.ndarray:
    """In the user's coordinates, which are `points * scale + centre`. A box is the one of least area."""
    (sums, reaches), table = tallies, np.zeros(len(tallies.sums), RECORD)
    labels, means = np.arange(len(sums)), sums / sums[:, [SIZE]]
    ahead, back = reaches[:, :TURNS], reaches[:, TURNS:-1]
    spans, middles = ahead + back, (ahead - back) / 2
    crosswise = np.roll(spans, TURNS // 2, axis=1)
    along = np.where(spans >= crosswise, spans * crosswise, np.inf).argmin(axis=1)
    across = (along + TURNS // 2) % TURNS
    foot = middles[labels, along, None] * HEADINGS[along] + middles[labels, across, None] * HEADINGS[across]
    table["label"], table["size"], table["solid"] = labels, np.rint(sums[:, SIZE]), means[:, ON_FACES]
    table["centroid"] = means[:, X : Z + 1] * scale + centre
    table["centre"] = np.c_[foot, means[:, Z] - means[:, HEIGHT]] * scale + centre
    table["length"], table["width"] = spans[labels, along] * scale, spans[labels, across] * scale
    table["height"], table["heading"] = reaches[:, -1] * scale, along * 180 / TURNS
    return table


def box_bases(table: np.ndarray) -> np.ndarray:
    """A Shapely polygon for each object, or None for one with no width."""
    import shapely

    east, north = np.sin(np.radians(table["heading"])), np.cos(np.radians(table["heading"]))
    ahead = table["length"][:, None] * np.c_[east, north, 0 * east]
    left = table["width"][:, None] * np.c_[-north, east, 0 * east]
    corners = (
        table["centre"][:, None] + np.stack([ahead + left, left - ahead, -ahead - left, ahead - left], 1) / 2
    )
    bases = shapely.multipolygons(shapely.polygons(corners)[:, None])
    bases[~shapely.is_valid(bases)] = None
    return bases
