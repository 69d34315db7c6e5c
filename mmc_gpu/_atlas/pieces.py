"""Pieces: groups of patches, known by their pooled moments."""

from __future__ import annotations

import math

from mmc_gpu._atlas.flats import Flat, along, dot, find_axes, variance_along
from mmc_gpu._atlas.patches import Patch, noise_of
from mmc_gpu.kernels.programs import Long, Record, blank, routine

ROUGHNESS = 1.4  # variance about a shared flat that is allowed, over the variance within patches
LUCK = 10.0  # ... and this over the number of points, since a few points fit their own flat too well
SHADOW = 0.6  # on the scale of two pieces, the empty space between them that may be a mere shadow
BEND = 5.0  # an arc turns through 4 times its thickness from its middle to its end, in radians


class Piece(Record):
    dimension: int
    octave: int
    size: Long
    noise: float  # variance per normal axis about the flats of the patches
    bent_noise: float  # the same about their charts
    extent: Flat


@routine
def begin_piece(piece: Piece, patch: Patch) -> None:
    piece.dimension, piece.octave, piece.size, piece.extent = (
        patch.dimension,
        patch.octave,
        patch.size,
        patch.extent,
    )
    piece.noise, piece.bent_noise = patch.chart.flat_noise + patch.floor, noise_of(patch)


@routine
def compare(first: Piece, second: Piece) -> tuple[float, float]:
    """How badly one flat explains both, where up to 1 is within the noise, and the gap between them.

    The gap is measured along that flat, on the scale of the pieces: 1 leaves room for another like them.
    """
    this, that, joint = first.extent, second.extent, blank(first.extent)
    d, share, dimension = (
        len(joint.centre),
        second.size / (first.size + second.size),
        max(first.dimension, second.dimension),
    )
    for a in range(d):
        for b in range(d):
            between = (
                share * (1 - share) * (that.centre[a] - this.centre[a]) * (that.centre[b] - this.centre[b])
            )
            joint.covariance[a, b] = (
                (1 - share) * this.covariance[a, b] + share * that.covariance[a, b] + between
            )
    find_axes(joint)
    gap, first_misfit, second_misfit = 0.0, 0.0, 0.0
    for axis in range(d):
        apart = along(joint.frame[axis], that.centre, this.centre)
        near, far = (
            variance_along(this.covariance, joint.frame[axis]),
            variance_along(that.covariance, joint.frame[axis]),
        )
        if axis < dimension:
            near, far = math.sqrt(3 * abs(near)), math.sqrt(3 * abs(far))  # half lengths, if evenly filled
            gap += max(abs(apart) - near - far, 0.0) ** 2 / (4 * near * far + 1e-200)
        else:
            first_misfit += near + (apart * share) ** 2
            second_misfit += far + (apart * (1 - share)) ** 2
    return max(first_misfit / _allowed(first), second_misfit / _allowed(second)) / (d - dimension), math.sqrt(
        gap
    )


@routine
def _allowed(piece: Piece) -> float:
    return (ROUGHNESS + LUCK / piece.size) * piece.noise


@routine
def relief(piece: Piece) -> float:
    """The largest variance across its own flat."""
    return piece.extent.variances[piece.dimension]


@routine
def meet_at_crease(first: Piece, second: Piece) -> bool:
    """Whether two surfaces are too flat for the angle between them to be a bend, however round their seam."""
    turn = float(first.dimension)
    for a in range(first.dimension):
        for b in range(second.dimension):
            turn -= dot(first.extent.frame[a], second.extent.frame[b]) ** 2
    return first.dimension > 1 and turn > (BEND * (_thickness(first) + _thickness(second))) ** 2


@routine
def _thickness(piece: Piece) -> float:
    return math.sqrt(
        max(relief(piece) - piece.bent_noise, 0.0) / (piece.extent.variances[piece.dimension - 1] + 1e-300)
    )
