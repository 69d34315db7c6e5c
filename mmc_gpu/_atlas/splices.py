"""Splice the loose ends of curves.

One failed link cuts a curve, where a surface has many to spare. But a curve does not branch: each loose
end takes only its best partner, so the angle allowed can be wide without fusing curves that cross.
"""

from __future__ import annotations

import math
from functools import cached_property

from mmc_gpu._arrays.groups import cheapest
from mmc_gpu._atlas.charts import principal_axes
from mmc_gpu._atlas.links import gaps_between, mismatch
from mmc_gpu._atlas.merging import Forest, Offers
from mmc_gpu._atlas.patches import Patches, nearest_patches, rival_pairs, widen
from mmc_gpu._atlas.pieces import SHADOW, Pieces, compare
from mmc_gpu._atlas.seeds import SLENDER
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.chords import populated
from mmc_gpu._search.neighbors import Index, build_index

ANGLES = (10.0, 20.0, 30.0, 45.0, 60.0)  # degrees; sure splices first, since longer arcs give better tangents
STEP_COST = 8.0  # a sidestep of a third of the distance between the centres is as bad as a right angle
GAP_COST = 0.12  # per log of the gap, so that an end prefers the next patch to the one after it
EMPTY_COST = 40.0  # a splice across empty space must be this much straighter
HOP = 10.0  # point spacings; random sampling seldom leaves a longer gap
HALF_LENGTH = 3**0.5  # of an evenly filled patch, in standard deviations
TOUCHING = 1.0  # the gap within which a patch of the same piece carries a curve on


class SplicePrice:
    """Offers pieces whose loose ends are each other's best continuation."""

    def __init__(
        self, backend: Backend, points: Array, patches: Patches, samples: Array, rows: Array
    ) -> None:
        """`rows` are the patches of curves. A stray line within a surface must not splice that to another."""
        self.backend, self.points, self.angles = backend, points, list(ANGLES)
        self.rows = rows
        self.curves, self.samples = patches[self.rows], samples[self.rows]
        self.near = nearest_patches(backend, self.curves)
        pairs = rival_pairs(backend, self.near)
        self.joints = pairs[gaps_between(backend, self.curves, pairs) < TOUCHING]
        self.splices = pairs[:0]

    def __call__(self, forest: Forest) -> Offers:
        backend, xp, curves, arcs = self.backend, self.backend.xp, self.curves, forest.labels[self.rows]
        joints, splices = (
            pairs[arcs[pairs[:, 0]] == arcs[pairs[:, 1]]] for pairs in (self.joints, self.splices)
        )
        loose = _loose_ends(backend, curves, joints)
        loose[_facing_ends(backend, curves, splices)[0].ravel()] = False
        tips = xp.flatnonzero(loose[::2] | loose[1::2])
        if len(tips) < 2:
            return Offers(splices[:0], xp.empty(0))
        offers = tips[rival_pairs(backend, nearest_patches(backend, curves[tips]))].astype(xp.int32)
        offers = offers[loose[_facing_ends(backend, curves, offers)[0]].all(axis=1)]
        offers = offers[~_run_abreast(backend, forest.pieces, arcs[offers])]
        costs = self._costs(forest, arcs, offers)
        ends = _facing_ends(backend, curves, offers)[0]
        best = cheapest(backend, ends.ravel(), xp.repeat(costs, 2), 2 * len(curves)) // 2
        mutual = (best[ends] == xp.arange(len(offers))[:, None]).all(axis=1)
        while True:
            taken = xp.flatnonzero(mutual & (costs < math.sin(math.radians(self.angles[0])) ** 2))
            apart = taken[arcs[offers[taken, 0]] != arcs[offers[taken, 1]]]
            if len(apart) or len(self.angles) == 1:
                self.splices = xp.concatenate([splices, offers[taken]])
                return Offers(arcs[offers[apart]], costs[apart])
            del self.angles[0]

    def _costs(self, forest: Forest, arcs: Array, offers: Array) -> Array:
        """About the squared sine of the turn that each splice would take."""
        backend, xp, centres = self.backend, self.backend.xp, self.curves.extents.centres
        wide = widen(backend, self.points, self.curves, self.samples, self.near, arcs)
        step, turn = mismatch(backend, wide, offers)
        spans = ((centres[offers[:, 0]] - centres[offers[:, 1]]) ** 2).sum(axis=1) + 1e-300
        gaps = gaps_between(backend, self.curves, offers)
        bend = turn + STEP_COST * step / spans
        # A crossing hides a curve for a while and excuses a rough guess. Empty space does not.
        asked = xp.flatnonzero((bend < 1) & (gaps > 0))
        if len(asked):
            pairs = offers[asked]
            spacings = (2 * HALF_LENGTH * self.curves.widths / self.curves.sizes)[pairs].max(axis=1)
            is_empty = ~populated(backend, self.points, self.index, centres[pairs], HOP * spacings)
            is_wide = compare(backend, forest.pieces, arcs[pairs])[1] > SHADOW
            bend[asked] = xp.where(is_empty, xp.where(is_wide, 1, EMPTY_COST * bend[asked]), bend[asked])
        return bend + GAP_COST * xp.log1p(2 * gaps)

    @cached_property
    def index(self) -> Index:
        return build_index(self.backend, self.points, "exact")


def _run_abreast(backend: Backend, arcs: Pieces, pairs: Array) -> Array:
    """Which pairs are two slender arcs with their middles side by side. Neither carries the other on."""
    variances, (first, second) = principal_axes(backend, arcs.covariances)[0], pairs.T
    is_slender = variances[:, 1] < SLENDER**2 * variances[:, 0]
    apart = backend.xp.square(arcs.centres[first] - arcs.centres[second]).sum(axis=1)
    return (first != second) & is_slender[pairs].all(axis=1) & (apart < variances[pairs, 0].min(axis=1))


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
