"""How two patches meet. The twin of seams.cu."""

import numpy as np

from mmc_gpu.kernels._kernel import Count, kernel, my_items
from mmc_gpu.kernels.charts import MAX_DIMENSION


@kernel
def pair_gaps(
    count: Count,
    axes: tuple[int, ...],
    pairs: np.ndarray,
    centres: np.ndarray,
    covariances: np.ndarray,
    widths: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """The part of the chord beyond two standard deviations of both centres, over the summed widths."""
    d = len(axes)
    for pair in my_items(count):
        first, second = pairs[pair, 0], pairs[pair, 1]
        squared, near, far = 0.0, 0.0, 0.0
        for a in range(d):
            along = centres[second, a] - centres[first, a]
            squared += along * along
            for b in range(d):
                product = along * (centres[second, b] - centres[first, b])
                near += product * covariances[first, a, b]
                far += product * covariances[second, a, b]
        empty = squared - 2 * (np.sqrt(max(near, 0.0)) + np.sqrt(max(far, 0.0)))
        gaps[pair] = empty / (np.sqrt(squared) * (widths[first] + widths[second])) if empty > 0 else 0.0


@kernel
def pair_mismatches(
    count: Count,
    axes: tuple[int, ...],
    pairs: np.ndarray,
    centres: np.ndarray,
    widths: np.ndarray,
    dimensions: np.ndarray,
    origins: np.ndarray,
    frames: np.ndarray,
    bends: np.ndarray,
    steps: np.ndarray,
    turns: np.ndarray,
) -> None:
    """Extend two charts of one dimension to where their patches meet.

    `steps` gets the squared height between them, and `turns` the summed squared sines of their angles.
    """
    d = len(axes)
    most = min(d - 1, MAX_DIMENSION)
    meeting, local, feet, tangents = np.empty(d), np.empty(most), np.empty((2, d)), np.empty((2, most, d))
    for pair in my_items(count):
        first, second = pairs[pair, 0], pairs[pair, 1]
        dimension, share = dimensions[first], widths[first] / (widths[first] + widths[second])
        for c in range(d):
            meeting[c] = centres[first, c] + share * (centres[second, c] - centres[first, c])
        for side in range(2):
            chart = pairs[pair, side]
            for c in range(d):
                feet[side, c] = origins[chart, c]
            for a in range(most):
                local[a] = 0.0
                for c in range(d):
                    tangents[side, a, c] = frames[chart, a, c] if a < dimension else 0.0
                    local[a] += tangents[side, a, c] * (meeting[c] - origins[chart, c])
                for c in range(d):
                    feet[side, c] += local[a] * tangents[side, a, c]
            for normal in range(dimension, d):
                height = bends[chart, normal, 0]
                for a in range(most):
                    slope = bends[chart, normal, 1 + a]
                    for b in range(most):
                        high, low = max(a, b), min(a, b)
                        bend = bends[chart, normal, 1 + most + high * (high + 1) // 2 + low]
                        slope += bend * local[b] * (2 if a == b else 1)
                    height += local[a] * (bends[chart, normal, 1 + a] + slope) / 2  # exact for a quadratic
                    for c in range(d):
                        tangents[side, a, c] += slope * frames[chart, normal, c]
                for c in range(d):
                    feet[side, c] += height * frames[chart, normal, c]
            for a in range(most):  # Gram-Schmidt
                for b in range(a + 1):
                    dot = 0.0
                    for c in range(d):
                        dot += tangents[side, a, c] * tangents[side, b, c]
                    for c in range(d):
                        if b < a:
                            tangents[side, a, c] -= dot * tangents[side, b, c]
                        elif dot > 0:
                            tangents[side, a, c] /= np.sqrt(dot)
        step, turn = 0.0, float(dimension)
        for c in range(d):
            step += (feet[0, c] - feet[1, c]) * (feet[0, c] - feet[1, c])
        for a in range(most):
            for side in range(2):
                dot = 0.0
                for c in range(d):
                    dot += tangents[side, a, c] * (feet[0, c] - feet[1, c])
                step -= dot * dot / 2
            for b in range(most):
                dot = 0.0
                for c in range(d):
                    dot += tangents[0, a, c] * tangents[1, b, c]
                turn -= dot * dot
        steps[pair], turns[pair] = max(step, 0.0), max(turn, 0.0)
