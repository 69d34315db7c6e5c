"""Number clusters by size."""

from __future__ import annotations

import numpy as np

from mmc_gpu._arrays.phases import count_labels
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Team, program


def rank_by_size(backend: Backend, labels: Array, inverse: Array, smallest: int) -> tuple[Array, int]:
    """Labels by falling size, or -1 if small, and their count. `inverse` gives the point of each row of X."""
    xp, labels = backend.xp, labels.astype("int32", copy=False)
    counts = xp.empty(int(labels.max()) + 2, xp.int32)
    backend.run(_count, labels.take(inverse), counts)
    sizes = backend.to_host(counts)
    order = np.argsort(-sizes, kind="stable")[: np.sum(sizes >= smallest)]
    numbers = np.full(len(sizes), -1, np.int32)
    numbers[order] = np.arange(len(order))
    return xp.asarray(numbers).take(labels), len(order)


@program
def _count(team: Team, labels: Array, counts: Array) -> None:
    count_labels(team, labels, counts)
