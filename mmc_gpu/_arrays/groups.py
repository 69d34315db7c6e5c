"""Items sorted by label, for sums, samples and minima per label."""

from __future__ import annotations

import functools
import math

from mmc_gpu._arrays.batches import batches
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels import groups

LONGEST_RUN = (
    1024  # items that one thread adds up; a group can hold most of a cloud, and then takes two steps
)


class Groups:
    """Items grouped by a label in 0..count-1. Items labelled -1 belong to no group."""

    def __init__(self, backend: Backend, labels: Array, count: int) -> None:
        xp = backend.xp
        # Sorting packed keys is stable, and several times faster than a stable argsort.
        keys = xp.sort(labels.astype(xp.int64) << 32 | xp.arange(len(labels)))
        self.backend, self.count = backend, count
        self.order = keys.astype(xp.int32)
        self.offsets = xp.searchsorted(keys, xp.arange(count + 1) << 32)
        self.sizes = xp.diff(self.offsets)

    def sum(self, values: Array) -> Array:
        """The float64 sum of each group's rows, added in the same order on every back end."""
        xp, offsets, order = self.backend.xp, self.offsets, self.order
        rows = xp.ascontiguousarray(values, dtype=xp.float64).reshape(
            len(values), math.prod(values.shape[1:])
        )
        if self._has_long_group:
            cuts = xp.sort(xp.concatenate([offsets, xp.arange(0, len(order), LONGEST_RUN)]))
            rows = self._sum_runs(cuts, order, rows)
            offsets, order = xp.searchsorted(cuts, offsets), xp.arange(len(rows), dtype=xp.int32)
        return self._sum_runs(offsets, order, rows).reshape(self.count, *values.shape[1:])

    def mean(self, values: Array) -> Array:
        """Likewise, with 0 for an empty group."""
        return (self.sum(values).T / self.backend.xp.maximum(self.sizes, 1)).T

    def centres(self, points: Array, weights: Array, totals: Array = None) -> Array:
        """The weighted mean of each group's points, however wide they are. `totals` are the weights' sums."""
        centres = self.backend.xp.empty((self.count, points.shape[1]))
        totals = self.sum(weights) if totals is None else totals
        for columns in batches(self.backend, points.shape[1], 16 * len(points)):
            centres[:, columns] = self.sum(points[:, columns] * weights[:, None]) / totals[:, None]
        return centres

    @functools.cached_property
    def _has_long_group(self) -> bool:
        return len(self.order) > LONGEST_RUN and bool((self.sizes > LONGEST_RUN).any())

    def _sum_runs(self, offsets: Array, order: Array, rows: Array) -> Array:
        sums = self.backend.xp.empty((len(offsets) - 1, rows.shape[1]))
        self.backend.launch(groups.group_sums, sums.size, offsets, order, rows, rows.shape[1], sums)
        return sums

    def sample(self, width: int) -> Array:
        """A (count, width) table of evenly spaced members, padded with -1."""
        samples = self.backend.xp.empty((self.count, width), self.backend.xp.int32)
        self.backend.launch(groups.group_samples, self.count, self.offsets, self.order, width, samples)
        return samples


def tally(backend: Backend, labels: Array, count: int) -> Array:
    """How often each label occurs. CuPy's unweighted bincount keeps a histogram per block, too much here."""
    xp = backend.xp
    if not len(labels):
        return xp.zeros(count)
    return xp.bincount(labels, xp.ones(len(labels)), count)  # sums of ones are exact in any order


def cheapest(backend: Backend, labels: Array, costs: Array, count: int) -> Array:
    """For each label, the first of its items with the lowest cost, or -1 if it has none."""
    xp = backend.xp
    # CuPy's `minimum.at` rounds float64 to float32. The bits of a magnitude, as an integer, sort as it does.
    bits = xp.abs(costs).astype(xp.float64, copy=False).view(xp.int64)
    keys = xp.where(costs < 0, -bits, bits)
    lowest, first = xp.full(count, 2**63 - 1, xp.int64), xp.full(count, len(labels), xp.int32)
    xp.minimum.at(lowest, labels, keys)
    winners = xp.flatnonzero(keys == lowest[labels]).astype(xp.int32)
    xp.minimum.at(first, labels[winners], winners)
    return xp.where(first < len(labels), first, -1)


def distinct_pairs(backend: Backend, heads: Array, tails: Array) -> Array:
    """The (p, 2) sorted, undirected pairs among the given ones, without loops or repeats."""
    xp = backend.xp
    apart = heads != tails
    heads, tails = heads[apart].astype(xp.int64), tails[apart].astype(xp.int64)
    keys = xp.sort(xp.minimum(heads, tails) << 32 | xp.maximum(heads, tails))
    keys = keys[keys != xp.concatenate([keys[:1] - 1, keys[:-1]])]
    return xp.stack([keys >> 32, keys], axis=1).astype(xp.int32)


def count_pairs(backend: Backend, firsts: Array, seconds: Array) -> tuple[Array, Array, Array, Array]:
    """The distinct ordered pairs as two columns, how often each occurs, and which of them each item is."""
    xp = backend.xp
    keys, pair_of, counts = xp.unique(
        firsts.astype(xp.int64) << 32 | seconds, return_inverse=True, return_counts=True
    )
    return (keys >> 32).astype(xp.int32), keys.astype(xp.int32), counts, pair_of


def commonest(backend: Backend, labels: Array, count: int, values: Array, kinds: int) -> Array:
    """The commonest of a few `kinds` of value under each label. Items labelled -1 are left out."""
    return (
        tally(backend, (labels + 1) * kinds + values, (count + 1) * kinds)
        .reshape(-1, kinds)[1:]
        .argmax(axis=1)
    )


def majorities(backend: Backend, groups: Array, count: int, labels: Array) -> Array:
    """The commonest label in each group, which is -1 only if it has no other."""
    owners, choices, votes, _ = count_pairs(backend, groups, labels + 1)
    best = cheapest(backend, owners, -votes * (choices > 0), count)
    return backend.xp.where(best >= 0, choices[best] - 1, -1)


def renumber(backend: Backend, kept: Array) -> Array:
    """New numbers for the items that are kept, and -1 for the others."""
    xp = backend.xp
    return xp.where(kept, xp.cumsum(kept) - 1, -1).astype(xp.int32)


def compact(backend: Backend, labels: Array, fewest: int = 1) -> tuple[int, Array]:
    """How many labels have `fewest` items or more, and those numbered without gaps. The rest become -1."""
    is_used = tally(backend, labels + 1, int(labels.max()) + 2) >= fewest
    is_used[0] = False
    return int(is_used.sum()), renumber(backend, is_used)[labels + 1]
