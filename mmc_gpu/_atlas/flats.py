"""Flats: the moments and principal axes of a few points."""

from __future__ import annotations

import math

from mmc_gpu._arrays.vectors import TINY, dot
from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import Matrix, Record, Vector, blank, inlined, routine

SWEEPS = 12  # Jacobi's method converges quadratically; 8 x 8 matrices need about six sweeps
SETTLED = 1e-8  # off-diagonal entries below this share of the trace are left alone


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
    if d == 3 and trace > TINY:
        _find_lone_axis(matrix, frame, trace)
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


@inlined
def _find_lone_axis(matrix: Matrix, frame: Matrix, trace: float) -> None:
    """In three dimensions, turn to the axis whose variance stands apart, which leaves one rotation of nine.

    That variance is a simple root of the characteristic cubic, and the axis is across the other two rows.
    """
    last, share = len(matrix) - 1, 1 / trace
    xx, yy, zz = (
        matrix[0, 0] * share - 1 / 3,
        matrix[1, 1] * share - 1 / 3,
        matrix[last, last] * share - 1 / 3,
    )
    xy, xz, yz = matrix[0, 1] * share, matrix[0, last] * share, matrix[1, last] * share
    spread = math.sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    if not spread > SETTLED:
        return
    skew = (
        (xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)) / spread**2 / spread
    )
    root = 1.7321 + abs(skew) * (0.1606 - 0.0134 * abs(skew))  # of r^3 - 3 r = |skew|
    for _ in range(2):
        root -= (root * (root * root - 3) - abs(skew)) / (3 * (root * root - 1))
    lone = root * spread if skew > 0 else -root * spread
    xx, yy, zz = xx - lone, yy - lone, zz - lone
    x, y, z = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    size, second, third = x, xx * zz - xz * xz, xx * yy - xy * xy
    if second > max(size, third):
        x, y, z = y, second, xy * xz - xx * yz
    elif third > size:
        x, y, z = z, xy * xz - xx * yz, third
    norm = (1.0 if z >= 0 else -1.0) / math.sqrt(x * x + y * y + z * z)
    x, y, z, first = x * norm, y * norm, z * norm, 0 if skew > 0 else last
    bend, middle, turned = -1 / (1 + z), last - first, blank(matrix)  # the least rotation from z to the axis
    frame[first, 0], frame[first, 1], frame[first, last] = x, y, z
    frame[1, 0], frame[1, 1], frame[1, last] = 1 + bend * x * x, bend * x * y, -x
    frame[middle, 0], frame[middle, 1], frame[middle, last] = bend * x * y, 1 + bend * y * y, -y
    for a in range(len(matrix)):
        for b in range(len(matrix)):
            turned[a, b] = dot(frame[a], matrix[b])
    for a in range(len(matrix)):
        for b in range(a + 1):
            matrix[a, b] = dot(turned[a], frame[b])
            matrix[b, a] = matrix[a, b]
