"""Charts: flats that may bend. The twin of charts.cu.

In the frame of its flat, a chart gives each normal coordinate as a quadratic in the tangent coordinates
u, v, w. Its terms are 1, u, v, w, uu, uv, vv, uw, vw, ww, less those that the space has no room for.
"""

import numpy as np
from numba import njit

from mmc_gpu.kernels._kernel import Count, kernel, my_items

MAX_DIMENSION = 3
RIDGE = 1e-7  # a term that the others explain this well is dropped
CHANCE_GAIN = 2.0  # a bend must explain this many times what noise alone would


@njit(inline="always")
def _to_frame(
    d: int,
    points: np.ndarray,
    point: int,
    origins: np.ndarray,
    frames: np.ndarray,
    chart: int,
    local: np.ndarray,
) -> None:
    for a in range(d):
        total = 0.0
        for b in range(d):
            total += frames[chart, a, b] * (points[point, b] - origins[chart, b])
        local[a] = total


@njit(inline="always")
def _fill_terms(most: int, dimension: int, local: np.ndarray, terms: np.ndarray) -> None:
    terms[0] = 1.0
    for a in range(most):
        terms[1 + a] = local[a] if a < dimension else 0.0
        for b in range(a + 1):
            terms[1 + most + a * (a + 1) // 2 + b] = terms[1 + a] * terms[1 + b]


@kernel
def fit_bends(
    count: Count,
    axes: tuple[int, ...],
    points: np.ndarray,
    members: np.ndarray,
    width: int,
    dimensions: np.ndarray,
    origins: np.ndarray,
    frames: np.ndarray,
    bends: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Least-squares quadratics over each row of `members`, shrunk to the flat where noise explains them.

    `residuals` gets the sum of squares that the unshrunk quadratics leave. `bends` must start as zeros.
    """
    d = len(axes)
    most = min(d - 1, MAX_DIMENSION)
    size = (most + 1) * (most + 2) // 2
    local, terms, solution, gram = np.empty(d), np.empty(size), np.empty(size), np.empty((size, size))
    for chart in my_items(count):
        dimension = dimensions[chart]
        curved = dimension * (dimension + 1) // 2
        residual = 0.0
        for normal in range(dimension, d):
            gram[:] = 0.0
            solution[:] = 0.0
            left, used = 0.0, 0
            for slot in range(width):
                point = members[chart, slot]
                if point >= 0:
                    _to_frame(d, points, point, origins, frames, chart, local)
                    _fill_terms(most, dimension, local, terms)
                    height = local[normal]
                    left, used = left + height * height, used + 1
                    for a in range(size):
                        solution[a] += terms[a] * height
                        for b in range(a + 1):
                            gram[a, b] += terms[a] * terms[b]
            # Cholesky's method, with reciprocals on the diagonal. A zero there drops the term.
            gain = 0.0
            for a in range(size):
                pivot = gram[a, a]
                for b in range(a):
                    for c in range(b):
                        gram[a, b] -= gram[a, c] * gram[b, c]
                    gram[a, b] *= gram[b, b]
                    pivot -= gram[a, b] * gram[a, b]
                    solution[a] -= gram[a, b] * solution[b]
                gram[a, a] = 1 / np.sqrt(pivot) if pivot > RIDGE * gram[a, a] else 0.0
                solution[a] *= gram[a, a]
                left -= solution[a] * solution[a]
                if a > most:
                    gain += solution[a] * solution[a]
            left = max(left, 0.0)
            residual += left
            chance = CHANCE_GAIN * curved * left / max(used - 1 - dimension - curved, 1)
            kept = 1 - chance / gain if gain > chance else 0.0
            for a in range(size - 1, -1, -1):
                value = solution[a] * kept if a > most else solution[a]
                for b in range(a + 1, size):
                    value -= gram[b, a] * solution[b]
                solution[a] = value * gram[a, a]
                bends[chart, normal, a] = solution[a]
        residuals[chart] = residual


@kernel
def choose_patches(
    count: Count,
    axes: tuple[int, ...],
    points: np.ndarray,
    homes: np.ndarray,
    offsets: np.ndarray,
    candidates: np.ndarray,
    centres: np.ndarray,
    precisions: np.ndarray,
    peaks: np.ndarray,
    dimensions: np.ndarray,
    origins: np.ndarray,
    frames: np.ndarray,
    bends: np.ndarray,
    noises: np.ndarray,
    choices: np.ndarray,
    heights: np.ndarray,
    reaches: np.ndarray,
) -> None:
    """Give each point the likeliest patch among the candidates of its home, or -1 if there is none.

    `heights` gets its squared distance from that chart over the noise variance, and `reaches` its squared
    distance from the centre in standard deviations. Both densities have heavy tails, so that an exact chart
    can claim a distant point and one stray return cannot rule a patch out.
    """
    d = len(axes)
    most = min(d - 1, MAX_DIMENSION)
    size = (most + 1) * (most + 2) // 2
    local, terms = np.empty(d), np.empty(size)
    for point in my_items(count):
        best, choice, best_height, best_reach = -1.0, -1, np.inf, np.inf
        for at in range(offsets[homes[point]], offsets[homes[point] + 1]):
            patch = candidates[at]
            reach = 0.0
            for a in range(d):
                local[a] = points[point, a] - centres[patch, a]
            for a in range(d):
                for b in range(d):
                    reach += local[a] * precisions[patch, a, b] * local[b]
            along = 1 + reach / 8
            along = along * along
            along = along * along
            if peaks[patch] <= best * along:
                continue
            _to_frame(d, points, point, origins, frames, patch, local)
            _fill_terms(most, dimensions[patch], local, terms)
            height = 0.0
            for normal in range(1, d):
                if normal >= dimensions[patch]:
                    miss = local[normal]
                    for a in range(size):
                        miss -= bends[patch, normal, a] * terms[a]
                    height += miss * miss
            height /= noises[patch]
            across = 1 + height / 14
            across = across * across
            across = across * across
            density = peaks[patch] / (along * across * across)
            if density > best:
                best, choice, best_height, best_reach = density, patch, height, reach
        choices[point], heights[point], reaches[point] = choice, best_height, best_reach
