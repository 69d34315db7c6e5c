"""Give the leading axes an equal say, where a few that ignore the clusters would decide the neighbours.

Light on faces is such a case. In most data the largest axes are the telling ones, so it is done on evidence.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.prepare import Cloud

AXES = 80  # but at most half of all, since the last hold only noise
FEWEST_AXES = 25
FEW, MOSTLY = 3, 0.6  # it is tried only if so few axes hold this share of the variance


@dataclass
class Whitening:
    centre: Array
    matrix: Array  # (d, AXES)

    @classmethod
    def of(cls, backend: Backend, cloud: Cloud, leading: np.ndarray) -> Whitening | None:
        """Given the cloud's leading axes. None if those do not dominate, or if there are too few others."""
        points, sample = cloud.points, cloud.sample.astype(np.float64)
        if (count := min(AXES, min(points.shape) // 2)) < FEWEST_AXES:
            return None
        sample -= (centre := sample.mean(axis=0))
        if ((sample @ leading[:, :FEW]) ** 2).sum() < MOSTLY * (sample**2).sum():
            return None
        _, spreads, axes = randomized_svd(sample, count, random_state=0)
        if spreads[-1] < np.finfo(np.float32).eps ** 0.5 * spreads[0]:  # rounding would have a say
            return None
        return cls(*(backend.xp.asarray(each, points.dtype) for each in (centre, axes.T / spreads)))

    def apply(self, backend: Backend, points: Array) -> Array:
        """As directions, since the length is mostly that along the few axes."""
        white = points @ self.matrix - self.centre @ self.matrix
        return white / backend.xp.sqrt((white * white).sum(axis=1, keepdims=True) + 1e-30)
