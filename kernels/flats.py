"""Moments and principal axes of small groups of points. The twin of flats.cu."""

import numpy as np
from numba import njit

from mmc_gpu.kernels._kernel import Count, kernel, my_items

SWEEPS = 12  # Jacobi's method converges quadratically; 8 x 8 matrices need about six sweeps
SETTLED = 1e-8  # off-diagonal entries below this share of the trace are left alone


@njit(inline="always")
def _diagonalise(d: int, matrix: np.ndarray, frame: np.ndarray) -> None:
    """Jacobi's method. Leaves falling eigenvalues on the diagonal and eigenvectors in the rows of `frame`."""
    trace = 0.0
    for a in range(d):
        trace += matrix[a, a]
        for b in range(d):
            frame[a, b] = 1.0 if a == b else 0.0
    for _ in range(SWEEPS):
        settled = True
        for a in range(d - 1):
            for b in range(a + 1, d):
                coupling, gap = matrix[a, b], matrix[a, a] - matrix[b, b]
                if abs(coupling) <= SETTLED * trace and gap >= 0:
                    continue
                settled = False
                # Of the two rotations that clear the coupling, take the one that puts the larger value first.
                root = np.sqrt(gap * gap + 4 * coupling * coupling)
                cos, sin = (gap + root, 2 * coupling) if gap >= 0 else (2 * coupling, root - gap)
                norm = 1 / np.sqrt(cos * cos + sin * sin)
                cos, sin = cos * norm, sin * norm
                mean = (matrix[a, a] + matrix[b, b]) / 2
                for c in range(d):
                    x, y = frame[a, c], frame[b, c]
                    frame[a, c], frame[b, c] = cos * x + sin * y, cos * y - sin * x
                    if c != a and c != b:
                        x, y = matrix[a, c], matrix[b, c]
                        matrix[a, c] = matrix[c, a] = cos * x + sin * y
                        matrix[b, c] = matrix[c, b] = cos * y - sin * x
                matrix[a, a], matrix[b, b] = mean + root / 2, mean - root / 2
                matrix[a, b] = matrix[b, a] = 0.0
        if settled:
            break


@kernel
def sample_moments(
    count: Count,
    axes: tuple[int, ...],
    points: np.ndarray,
    members: np.ndarray,
    width: int,
    centres: np.ndarray,
    covariances: np.ndarray,
) -> None:
    """Mean and covariance of the points in each row of `members`, where -1 is an empty slot."""
    d = len(axes)
    centre, covariance = np.empty(d), np.empty((d, d))
    for group in my_items(count):
        centre[:] = 0.0
        covariance[:] = 0.0
        size = 0
        for slot in range(width):
            point = members[group, slot]
            if point >= 0:
                size += 1
                for a in range(d):
                    centre[a] += points[point, a]
        share = 1.0 / max(size, 1)
        for a in range(d):
            centre[a] *= share
        for slot in range(width):
            point = members[group, slot]
            if point >= 0:
                for a in range(d):
                    for b in range(a + 1):
                        covariance[a, b] += (points[point, a] - centre[a]) * (points[point, b] - centre[b])
        for a in range(d):
            centres[group, a] = centre[a]
            for b in range(a + 1):
                covariances[group, a, b] = covariances[group, b, a] = covariance[a, b] * share


@kernel
def principal_axes(
    count: Count, axes: tuple[int, ...], covariances: np.ndarray, variances: np.ndarray, frames: np.ndarray
) -> None:
    """Falling eigenvalues of each covariance, and its eigenvectors as the rows of a frame."""
    d = len(axes)
    matrix, frame = np.empty((d, d)), np.empty((d, d))
    for group in my_items(count):
        for a in range(d):
            for b in range(d):
                matrix[a, b] = covariances[group, a, b]
        _diagonalise(d, matrix, frame)
        for a in range(d):
            variances[group, a] = max(matrix[a, a], 0.0)
            for b in range(d):
                frames[group, a, b] = frame[a, b]


@kernel
def joint_misfits(
    count: Count,
    axes: tuple[int, ...],
    pairs: np.ndarray,
    dimensions: np.ndarray,
    sizes: np.ndarray,
    centres: np.ndarray,
    covariances: np.ndarray,
    misfits: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Fit one flat to each pair of groups; give each side's mean squared distance per normal axis.

    `gaps` gets the empty stretch between them along the flat, over the geometric mean of their lengths.
    """
    d = len(axes)
    matrix, frame, chord = np.empty((d, d)), np.empty((d, d)), np.empty(d)
    for pair in my_items(count):
        first, second = pairs[pair, 0], pairs[pair, 1]
        share = sizes[second] / (sizes[first] + sizes[second])
        for a in range(d):
            chord[a] = centres[second, a] - centres[first, a]
        for a in range(d):
            for b in range(d):
                between = share * (1 - share) * (chord[a] * chord[b])
                matrix[a, b] = (
                    (1 - share) * covariances[first, a, b] + share * covariances[second, a, b] + between
                )
        _diagonalise(d, matrix, frame)
        dimension = max(dimensions[first], dimensions[second])
        gap, first_misfit, second_misfit = 0.0, 0.0, 0.0
        for axis in range(d):
            along, near, far = 0.0, 0.0, 0.0
            for a in range(d):
                along += frame[axis, a] * chord[a]
                for b in range(d):
                    near += frame[axis, a] * covariances[first, a, b] * frame[axis, b]
                    far += frame[axis, a] * covariances[second, a, b] * frame[axis, b]
            if axis < dimension:
                near, far = np.sqrt(3 * abs(near)), np.sqrt(3 * abs(far))  # half lengths, if evenly filled
                empty = max(abs(along) - near - far, 0.0)
                gap += empty * empty / (4 * near * far + 1e-200)
            else:
                first_misfit += near + (along * share) * (along * share)
                second_misfit += far + (along * (1 - share)) * (along * (1 - share))
        misfits[pair, 0], misfits[pair, 1] = first_misfit / (d - dimension), second_misfit / (d - dimension)
        gaps[pair] = np.sqrt(gap)
