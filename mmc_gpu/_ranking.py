"""Number clusters by size."""

from __future__ import annotations

import numpy as np

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._arrays.phases import count_labels
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu.kernels.programs import Team, program


def rank_by_size(
    backend: Backend, labels: Array, cloud: Cloud, smallest: float, bound: int | None = None
) -> tuple[Array, int]:
    """The points' labels by falling size, or -1 if small, and their count. A `bound` is above them all."""
    xp, labels = backend.xp, labels.astype("int32", copy=False)
    counts = xp.empty((bound or int(labels.max()) + 1) + 1, xp.int32)
    if cloud.weights is None:
        backend.run(_count, labels.take(cloud.inverse), counts)
    else:
        counts = Groups(backend, labels.take(cloud.inverse), len(counts)).sum(cloud.weights)
    sizes = backend.to_host(counts)
    order = np.argsort(-sizes, kind="stable")[: np.sum((sizes >= smallest) & (sizes > 0))]
    numbers = np.full(len(sizes), -1, np.int32)
    numbers[order] = np.arange(len(order))
    return xp.asarray(numbers).take(labels), len(order)


@program
def _count(team: Team, labels: Array, counts: Array) -> None:
    count_labels(team, labels, counts)
