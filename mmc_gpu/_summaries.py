"""What tells a person about a clustering: its levels, its most typical rows, and the rows that repeat."""

from __future__ import annotations

from mmc_gpu._arrays.batches import batches
from mmc_gpu._arrays.groups import Groups, compact
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu._job import Job, Model
from mmc_gpu._ranking import rank_by_size
from mmc_gpu._themes.members import weight_inside
from mmc_gpu._themes.model import GraphModel
from mmc_gpu._themes.route import find_places

EXEMPLARS = 5


def find_levels(backend: Backend, cloud: Cloud, model: Model, labels: Array, count: int) -> Array:
    """Labels of the rows, from coarse to fine. Curves and surfaces have only the one level."""
    sides = model.levels(backend, labels, count) if isinstance(model, GraphModel) and count else ([], [])
    above, below = ([rank_by_size(backend, level, cloud, 0)[0] for level in side] for side in sides)
    return backend.xp.stack([level.take(cloud.inverse) for level in (*above, labels, *below)])


def find_exemplars(backend: Backend, cloud: Cloud, model: Model, labels: Array, count: int) -> Array:
    """Each cluster's most central rows, all from its more central half, padded with -1."""
    xp, copies = backend.xp, cloud.copies(backend)
    if len(cloud.centre) and count:
        costs, centres = xp.empty(len(labels)), Groups(backend, labels, count).centres(cloud.points, copies)
        for rows in batches(backend, len(labels), 16 * len(cloud.centre)):
            costs[rows] = ((cloud.points[rows] - centres[labels[rows]]) ** 2).sum(axis=1)
    else:
        costs = -weight_inside(backend, model.graph(backend), labels) if count else xp.zeros(len(labels))
    by_cost = xp.argsort(xp.where(copies > 0, costs, xp.inf), kind="stable")
    groups = Groups(backend, labels[by_cost], count)
    order, starts, stops = by_cost[groups.order], groups.offsets[:-1, None], groups.offsets[1:, None]
    before, ranks = xp.concatenate([xp.zeros(1), xp.cumsum(copies[order])]), xp.arange(EXEMPLARS)
    places = xp.minimum(starts + ranks, stops - 1)
    is_central = 2 * before[places + 1] <= before[starts] + before[stops]
    return xp.where(is_central | (ranks == 0), cloud.rows[order[places]], -1)


def find_duplicates(job: Job, cloud: Cloud) -> Array:
    """Each row's group of copies and near-copies, or -1."""
    backend = job.backend
    places = (find_places(job, cloud)[0] if cloud.has_near_copies else cloud).inverse
    if cloud.weights is not None:  # a row of weight 0 is no copy of the point that stands for it
        places = backend.xp.where(cloud.weights > 0, places, -1)
    return compact(backend, places, fewest=2)[1]
