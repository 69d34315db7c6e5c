"""Number clusters by size, and describe each one."""

from __future__ import annotations

import numpy as np

from mmc_gpu._arrays.batches import batches
from mmc_gpu._arrays.groups import Groups
from mmc_gpu._arrays.phases import count_labels
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu.kernels.programs import Team, program

SAMPLE = 512  # points of a cluster that give its axes and residual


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


def describe(backend: Backend, cloud: Cloud, labels: Array, dimensions: Array) -> np.ndarray:
    """One record per cluster, in the coordinates of X. A dimension of 0 means not thin."""
    points, copies = cloud.points, cloud.copies(backend)
    xp, count, d = backend.xp, len(dimensions), points.shape[1]
    vector = (np.float64, (d,))
    fields = [("label", np.int32), ("size", np.int64), ("dimension", np.int32), ("centroid", *vector)]
    table = np.zeros(count, [*fields, ("normal", *vector), ("direction", *vector), ("residual", np.float64)])
    groups = Groups(backend, labels, count)
    sizes = groups.sum(copies)
    centroids = xp.empty((count, d))
    for columns in batches(backend, d, 16 * len(points)):
        centroids[:, columns] = groups.sum(points[:, columns] * copies[:, None]) / sizes[:, None]
    table["label"], table["size"] = np.arange(count), backend.to_host(sizes)
    table["centroid"], table["dimension"] = backend.to_host(centroids), backend.to_host(dimensions)
    table["normal"] = table["direction"] = table["residual"] = np.nan
    thin, samples = np.flatnonzero(table["dimension"]), groups.sample(SAMPLE)
    for batch in batches(backend, len(thin), 32 * SAMPLE * max(d, 1)):
        rows = xp.asarray(thin[batch])
        used = samples[rows] >= 0
        offsets = (points[samples[rows]] - centroids[rows][:, None, :]) * used[:, :, None]
        offsets /= xp.sqrt(used.sum(axis=1))[:, None, None]
        _fill_axes(table, thin[batch], *map(backend.to_host, _axes(backend, offsets)))
    table["dimension"][table["dimension"] == 0] = d
    table["centroid"] = table["centroid"] * cloud.scale + backend.to_host(cloud.centre)
    table["residual"] *= cloud.scale
    return table


def _axes(backend: Backend, offsets: Array) -> tuple[Array, Array, Array]:
    """Falling variances, and the first and last principal axes. Many dimensions have no one normal."""
    xp, across = backend.xp, offsets.transpose(0, 2, 1)
    if offsets.shape[2] <= SAMPLE:
        variances, axes = xp.linalg.eigh(across @ offsets)
    else:
        variances, weights = xp.linalg.eigh(offsets @ across)
        axes = across @ weights[:, :, -1:]
        axes /= xp.sqrt((axes**2).sum(axis=1, keepdims=True)) + 1e-300
    return variances[:, ::-1], axes[:, :, -1], axes[:, :, 0]


def _fill_axes(
    table: np.ndarray, rows: np.ndarray, variances: np.ndarray, first: np.ndarray, last: np.ndarray
) -> None:
    dimensions, d = table["dimension"][rows], first.shape[1]
    off_flat = np.arange(variances.shape[1]) >= dimensions[:, None]
    table["residual"][rows] = np.sqrt(np.maximum((variances * off_flat).sum(axis=1), 0))
    for name, axis, defined in (("direction", first, dimensions == 1), ("normal", last, dimensions == d - 1)):
        # The last coordinate that is not nil is made positive, so that roofs face up.
        leading = d - 1 - np.argmax(np.abs(axis[:, ::-1]) > 1e-9, axis=1)
        table[name][rows[defined]] = (axis * np.sign(axis[np.arange(len(rows)), leading])[:, None])[defined]
