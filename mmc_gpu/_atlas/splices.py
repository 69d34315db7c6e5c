"""Splice the loose ends of curves.

One failed link cuts a curve, where a surface has many to spare. But a curve does not branch: each loose
end takes only its best partner, so the angle allowed can be wide without fusing curves that cross.
"""

from __future__ import annotations

import math

from mmc_gpu._arrays.components import components
from mmc_gpu._arrays.groups import cheapest
from mmc_gpu._atlas.patches import Patches, nearest_patches, rival_pairs, widen
from mmc_gpu._atlas.seams import gaps_between, mismatch
from mmc_gpu._backends import Array, Backend

ANGLES = (10.0, 20.0, 30.0, 45.0, 60.0)  # degrees; sure splices first, since longer arcs give better tangents
STEP_COST = 8.0  # a sidestep of a third of the distance between the centres is as bad as a right angle
GAP_COST = 0.12  # per log of the gap, so that an end prefers the next patch to the one after it
HALF_LENGTH = 3**0.5  # of an evenly filled patch, in standard deviations
TOUCHING = 1.0  # the gap within which a patch of the same piece carries a curve on


def splice(
    backend: Backend, points: Array, patches: Patches, samples: Array, count: int, pieces: Array
) -> tuple[int, Array]:
    """The new count of pieces, and the piece of each patch."""
    xp, curved = backend.xp, patches.dimensions == 1
    if int(curved.sum()) < 2:
        return count, pieces
    curves, samples = patches[curved], samples[curved]
    near = nearest_patches(backend, curves)
    pairs = rival_pairs(backend, near)
    pairs = pairs[gaps_between(backend, curves, pairs) < TOUCHING]
    spliced = pairs[:0]
    for angle in ANGLES:
        arcs = pieces[curved]
        loose = _loose_ends(backend, curves, pairs[arcs[pairs[:, 0]] == arcs[pairs[:, 1]]])
        loose[_facing_ends(backend, curves, spliced)[0].ravel()] = False
        tips = xp.flatnonzero(loose[::2] | loose[1::2])
        if len(tips) < 2:
            break
        offers = tips[rival_pairs(backend, nearest_patches(backend, curves[tips]))].astype(xp.int32)
        offers = offers[loose[_facing_ends(backend, curves, offers)[0]].all(axis=1)]
        best = _best_matches(backend, widen(backend, points, curves, samples, near, arcs), offers, angle)
        count, numbers = components(backend, count, arcs[best[:, 0]], arcs[best[:, 1]])
        pieces, spliced = numbers[pieces], xp.concatenate([spliced, best])
    return count, pieces


def _facing_ends(backend: Backend, curves: Patches, pairs: Array) -> tuple[Array, Array]:
    """Each side's end towards the other (patch p has ends 2p and 2p + 1), and how far along that is."""
    centres = curves.extents.centres
    along = ((centres[pairs[:, ::-1]] - centres[pairs]) * curves.extents.frames[:, 0][pairs]).sum(axis=2)
    return 2 * pairs + (along > 0), backend.xp.abs(along)


def _loose_ends(backend: Backend, curves: Patches, joined: Array) -> Array:
    """The ends beyond which no joined patch reaches."""
    xp = backend.xp
    ends, along = _facing_ends(backend, curves, joined)
    halves = HALF_LENGTH * curves.widths[joined]
    loose = xp.ones(2 * len(curves), bool)
    loose[ends[along + halves[:, ::-1] > halves]] = False
    return loose


def _best_matches(backend: Backend, curves: Patches, offers: Array, angle: float) -> Array:
    """The offers that are the best for both their ends, and cost no more than a turn by `angle`."""
    xp, centres = backend.xp, curves.extents.centres
    step, turn = mismatch(backend, curves, offers)
    spans = ((centres[offers[:, 0]] - centres[offers[:, 1]]) ** 2).sum(axis=1) + 1e-300
    costs = turn + STEP_COST * step / spans + GAP_COST * xp.log1p(2 * gaps_between(backend, curves, offers))
    ends = _facing_ends(backend, curves, offers)[0]
    best = cheapest(backend, ends.ravel(), xp.repeat(costs, 2), 2 * len(curves)) // 2
    mutual = (best[ends] == xp.arange(len(offers))[:, None]).all(axis=1)
    return offers[mutual & (costs < math.sin(math.radians(angle)) ** 2)]
