"""The straight-path test as a question about empty space: do the points carry this chord?"""

from __future__ import annotations

import math

from mmc_gpu._backends import Array
from mmc_gpu._cloud.projection import MAX_AXES
from mmc_gpu._search.boxes import Tree, search
from mmc_gpu.kernels.programs import floats, integers, routine

STOPS = 16  # places along a chord whose nearest points a path may use
# Of the widest cone, since the stops are noisy and the question is only whether they exist.
SQUARED_COSINE = math.cos(math.radians(60)) ** 2
AXES = MAX_AXES + 1


@routine
def is_populated(tree: Tree, start: Array, end: Array, hop: float) -> bool:
    """Whether a straight path of the tree's points, in steps up to `hop`, joins two places."""
    stops, nearest = floats(STOPS, AXES), integers(1)
    for stop in range(STOPS):
        for axis in range(len(start)):
            stops[stop, axis] = start[axis] + stop / (STOPS - 1) * (end[axis] - start[axis])
        if 0 < stop < STOPS - 1:
            search(tree, stops[stop], nearest)
            for axis in range(len(start) if nearest[0] >= 0 else 0):
                stops[stop, axis] = tree.points[nearest[0], axis]
    reached, expanded = 1, 0  # a bit for each stop
    while reached != expanded:
        for here in range(STOPS):
            if (reached & ~expanded) >> here & 1:
                expanded |= 1 << here
                for there in range(STOPS):
                    if _is_step(stops[here], stops[there], start, end, hop):
                        reached |= 1 << there
    return reached >> (STOPS - 1) == 1


@routine
def _is_step(here: Array, there: Array, start: Array, end: Array, hop: float) -> bool:
    advance, squared, chord = 0.0, 0.0, 0.0
    for axis in range(len(start)):
        step, along = there[axis] - here[axis], end[axis] - start[axis]
        advance, squared, chord = advance + step * along, squared + step * step, chord + along * along
    return squared <= hop * hop and advance > 0 and advance * advance > SQUARED_COSINE * chord * squared
