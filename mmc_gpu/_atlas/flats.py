"""Flats: the moments and principal axes of a few points."""

from __future__ import annotations

import math

from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import Matrix, Record, Vector, blank, routine

SWEEPS = 12  # Jacobi's method converges quadratically; 8 x 8 matrices need about six sweeps
SETTLED = 1e-8  # off-diagonal entries below this share of the trace are left alone
TINY = 1e-150  # keeps a divisor or a logarithm from zero
TIED = 1 + 1e-5  # numbers this close are equal, whichever way rounding has put them


class Flat(Record):
    centre: Vector
    covariance: Matrix
    variances: Vector  # falling
    frame: Matrix  # one principal axis per row


@routine
def fit_flat(flat: Flat, points: Array, members: Array, count: int) -> None:
    """To the first `count` members."""
    find_moments(flat, points, members, count)
    find_axes(flat)


@routine
def find_moments(flat: Flat, points: Array, members: Array, count: int) -> None:
    d, share = len(flat.centre), 1 / max(count, 1)
    centre, products = blank(flat.centre), blank(flat.covariance)
    for slot in range(count):
        for a in range(d):
            centre[a] += points[members[slot], a]
    for a in range(d):
        centre[a] *= share
    for slot in range(count):
        point = points[members[slot]]
        for a in range(d):
            for b in range(a + 1):
                products[a, b] += (point[a] - centre[a]) * (point[b] - centre[b])
    for a in range(d):
        flat.centre[a] = centre[a]
        for b in range(d):
            flat.covariance[a, b] = products[max(a, b), min(a, b)] * share


@routine
def find_axes(flat: Flat) -> None:
    """The variances and the frame from the covariance, by Jacobi's method."""
    d, matrix, frame, trace = len(flat.centre), blank(flat.covariance), blank(flat.frame), 0.0
    for a in range(d):
        frame[a, a], trace = 1.0, trace + flat.covariance[a, a]
        for b in range(d):
            matrix[a, b] = flat.covariance[a, b]
    for _ in range(SWEEPS):
        is_settled = True
        for a in range(d - 1):
            for b in range(a + 1, d):
                coupling, gap = matrix[a, b], matrix[a, a] - matrix[b, b]
                if abs(coupling) <= SETTLED * trace and gap >= 0:
                    continue
                is_settled = False
                # Of the two rotations that clear the coupling, take the one that puts the larger value first.
                root = math.sqrt(gap * gap + 4 * coupling * coupling)
                cos, sin = gap + root if gap >= 0 else 2 * coupling, 2 * coupling if gap >= 0 else root - gap
                norm, mean = 1 / math.sqrt(cos * cos + sin * sin), (matrix[a, a] + matrix[b, b]) / 2
                cos, sin = cos * norm, sin * norm
                for c in range(d):
                    x, y = frame[a, c], frame[b, c]
                    frame[a, c], frame[b, c] = cos * x + sin * y, cos * y - sin * x
                    if c != a and c != b:
                        x, y = matrix[a, c], matrix[b, c]
                        matrix[a, c], matrix[b, c] = cos * x + sin * y, cos * y - sin * x
                        matrix[c, a], matrix[c, b] = matrix[a, c], matrix[b, c]
                matrix[a, a], matrix[b, b] = mean + root / 2, mean - root / 2
                matrix[a, b], matrix[b, a] = 0.0, 0.0
        if is_settled:
            break
    flat.frame = frame
    for a in range(d):
        flat.variances[a] = max(matrix[a, a], 0.0)


@routine
def along(axis: Vector, point: Array, origin: Vector) -> float:
    """The point's coordinate on an axis through the origin."""
    total = 0.0
    for a in range(len(axis)):
        total += axis[a] * (point[a] - origin[a])
    return total


@routine
def dot(first: Vector, second: Vector) -> float:
    total = 0.0
    for a in range(len(first)):
        total += first[a] * second[a]
    return total


@routine
def squared_distance(first: Vector, second: Vector) -> float:
    total = 0.0
    for a in range(len(first)):
        total += (first[a] - second[a]) ** 2
    return total


@routine
def covariance_along(covariance: Matrix, first: Vector, second: Vector) -> float:
    total = 0.0
    for a in range(len(first)):
        for b in range(len(first)):
            total += first[a] * covariance[a, b] * second[b]
    return total
