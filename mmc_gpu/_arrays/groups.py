"""Items sorted by label, for sums, samples and minima per label."""

from __future__ import annotations

import math

from mmc_gpu._arrays.batches import batches
from mmc_gpu._arrays.phases import shared_run, step_of
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels import groups
from mmc_gpu.kernels.programs import Team, atomic_add, items, program

LONGEST_RUN = 1024  # items that one thread adds up; a longer group takes two steps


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
        rows = xp.ascontiguousarray(values, values.dtype if values.dtype == xp.float32 else xp.float64)
        rows = rows.reshape(len(values), math.prod(values.shape[1:]))
        if len(order) > LONGEST_RUN:
            cuts = xp.sort(xp.concatenate([offsets, xp.arange(0, len(order), LONGEST_RUN)]))
            rows = self._sum_runs(cuts, order, rows)
            offsets, order = xp.searchsorted(cuts, offsets), xp.arange(len(rows), dtype=xp.int32)
        return self._sum_runs(offsets, order, rows).reshape(self.count, *values.shape[1:])

    def mean(self, values: Array) -> Array:
        """Likewise, with 0 for an empty group."""
        return (self.sum(values).T / self.backend.xp.maximum(self.sizes, 1)).T

    def centres(self, points: Array, weights: Array, masses: Array = None) -> Array:
        """The weighted mean of each group's points, however wide they are. `masses` are the weights' sums."""
        centres = self.backend.xp.empty((self.count, points.shape[1]))
        masses = self.sum(weights) if masses is None else masses
        for columns in batches(self.backend, points.shape[1], 16 * len(points)):
            centres[:, columns] = self.sum(points[:, columns] * weights[:, None]) / masses[:, None]
        return centres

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
    """How often each label occurs, as float64. Items labelled -1 are left out."""
    return totals(backend, labels, None, count)


def totals(backend: Backend, labels: Array, values: Array, count: int) -> Array:
    """The sum of each label's values, none of which is negative. It is exact if they lie on a binary grid.

    CuPy's `bincount` would wait for the device twice, and its sums of other floats would not repeat.
    """
    xp, sums = backend.xp, backend.xp.zeros(count)
    given = (sums[:0], sums[:0]) if values is None else (values, values.sum(keepdims=True))
    backend.run(_add_up, xp.ascontiguousarray(labels, xp.int32), *given, sums.view(xp.int64), sums)
    return sums


@program
def _add_up(team: Team, labels: Array, values: Array, total: Array, steps: Array, sums: Array) -> None:
    """With no values each counts 1, and none rounds to 0. Adjacent equal labels are added at once."""
    length = shared_run(len(labels))
    for run in items(team, (len(labels) + length - 1) // length):
        stop, so_far = min(run * length + length, len(labels)), 0
        for at in range(run * length, stop):
            so_far += max(int(values[at] / step_of(total)), int(values[at] > 0)) if len(values) else 1
            if at + 1 == stop or labels[at + 1] != labels[at]:
                if labels[at] >= 0:
                    atomic_add(steps, labels[at], so_far)
                so_far = 0
    for label in items(team, len(sums)):
        sums[label] = steps[label] * (step_of(total) if len(values) else 1.0)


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


def compact(backend: Backend, labels: Array, fewest: int = 1, bound: int = 0) -> tuple[int, Array]:
    """How many labels have `fewest` items or more, and those numbered without gaps. The rest become -1.

    A `bound` is above all labels.
    """
    is_used = tally(backend, labels, (bound or int(labels.max()) + 1) + 1) >= fewest  # the last is for -1
    return int(is_used.sum()), renumber(backend, is_used)[labels]
