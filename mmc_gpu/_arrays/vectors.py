"""Small vectors and symmetric matrices inside a program."""

from __future__ import annotations

from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import Matrix, Vector, inlined, routine

TINY = 1e-150  # keeps a divisor or a logarithm from zero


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


@inlined
def packed(a: int, b: int) -> int:
    """Where an entry of a symmetric matrix lies, if only its lower triangle is kept."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


@routine
def packed_along(triangle: Array, first: Vector, second: Vector) -> float:
    total = 0.0
    for a in range(len(first)):
        total += triangle[packed(a, a)] * first[a] * second[a]
        for b in range(a):
            total += triangle[packed(a, b)] * (first[a] * second[b] + first[b] * second[a])
    return total


@routine
def covariance_along(covariance: Matrix, first: Vector, second: Vector) -> float:
    total = 0.0
    for a in range(len(first)):
        for b in range(len(first)):
            total += first[a] * covariance[a, b] * second[b]
    return total
