"""Number clusters by size."""

from __future__ import annotations

from mmc_gpu._arrays.groups import tally, totals
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu.kernels.programs import Team, atomic_max, items, program


def rank_by_size(
    backend: Backend, labels: Array, cloud: Cloud, smallest: float, count: int | None = None
) -> tuple[Array, int]:
    """The points' labels by falling size, or -1 if small, and their count, which may be known."""
    xp, labels = backend.xp, labels.astype("int32", copy=False)
    bound = count or int(labels.max()) + 1
    if cloud.weights is None and len(cloud.inverse) == len(labels):
        sizes = tally(backend, labels, bound)
    else:
        sizes = totals(backend, labels.take(cloud.inverse), cloud.weights, bound)
    numbers, ranked = xp.zeros(bound + 1, xp.int32), xp.empty_like(labels)
    backend.run(_rank, labels, sizes, xp.argsort(-sizes, kind="stable"), float(smallest), numbers, ranked)
    return ranked, count if count and cloud.weights is None else int(numbers[bound])


@program
def _rank(
    team: Team, labels: Array, sizes: Array, order: Array, smallest: float, numbers: Array, ranked: Array
) -> None:
    """The last of the `numbers` is their count."""
    for rank in items(team, len(order)):
        is_kept = sizes[order[rank]] >= smallest and sizes[order[rank]] > 0
        numbers[order[rank]] = rank if is_kept else -1
        atomic_max(numbers, len(order), (rank + 1) * is_kept)
    for point in items(team, len(labels)):
        ranked[point] = numbers[labels[point]] if labels[point] >= 0 else -1
