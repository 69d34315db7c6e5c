"""Near-copies: points far closer together than chance would put them. They would fill each other's lists."""

from __future__ import annotations

from dataclasses import replace

from mmc_gpu._arrays.components import components
from mmc_gpu._arrays.groups import cheapest, renumber, tally
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu._search.neighbors import Index, narrow_index, self_first

NEAR = 0.25  # the most that copies differ by, as a share of the usual radius of a smallest cluster
RARITY = 4  # chance puts a pair that close once in (list / cluster) to this power: 4,096 points by default

Lists = tuple[Array, Array]  # of each point's nearest others: their ids and squared distances


def merge_copies(
    backend: Backend, cloud: Cloud, index: Index, lists: Lists, smallest: int, method: str
) -> tuple[Cloud, Lists]:
    """The cloud with one point of each group of near-copies, and its lists. The index is used up.

    If most points lie in tight groups of `smallest` or more, those are clusters and not copies.
    """
    xp, k = backend.xp, lists[0].shape[1]
    cloud = replace(cloud, has_near_copies=False)
    while k >= smallest > 1:
        ids, squared = lists
        heads, ranks = xp.nonzero(squared < _limit(backend, squared, smallest - 1))
        if not len(heads):
            break
        count, places = components(backend, len(ids), heads, ids[heads, ranks])
        if count <= k:
            break
        # The original is the one that the others are nearest to.
        costs = squared[:, 0] - tally(backend, ids[:, 0], len(ids)) * float(squared[heads, 0].max())
        originals = cheapest(backend, places, costs, count)
        is_kept = originals[places] == xp.arange(len(ids))
        numbers = renumber(backend, is_kept)
        cloud = cloud.with_points(backend, is_kept, numbers[originals[places]])
        index = narrow_index(backend, index, cloud.points, numbers, method)
        lists = _mend(backend, index, cloud.points, numbers[ids[is_kept]], squared[is_kept])
    return cloud, lists


def _limit(backend: Backend, squared: Array, rank: int) -> Array:
    """The squared distance of copies. In few dimensions, where radii grow fast, close pairs are common."""
    inner, outer = (backend.xp.median(squared[:, at]) for at in (rank - 1, -1))
    return inner * backend.xp.minimum((inner / (outer + 1e-37)) ** RARITY, NEAR**2)


def _mend(backend: Backend, index: Index, points: Array, ids: Array, squared: Array) -> Lists:
    """Search again for the lists that have lost a point, which is -1."""
    xp = backend.xp
    rows = xp.flatnonzero(ids.min(axis=1) < 0).astype(xp.int32)
    found = index.query(points[rows], ids.shape[1] + 1)
    ids[rows], squared[rows] = (each[:, 1:] for each in self_first(backend, rows, *found))
    return ids, squared
