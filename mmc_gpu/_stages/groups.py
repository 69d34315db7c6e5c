"""Items sorted by label, for sums, samples and minima per label."""

from __future__ import annotations

from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels import groups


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
        xp = self.backend.xp
        sums = xp.empty((self.count, *values.shape[1:]))
        width = sums.size // max(self.count, 1)
        rows = xp.ascontiguousarray(values, dtype=xp.float64).reshape(len(values), width)
        out = sums.reshape(self.count, width)
        self.backend.launch(groups.group_sums, self.count, self.offsets, self.order, rows, width, out)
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
    lowest, first = xp.full(count, xp.inf), xp.full(count, len(labels), xp.int32)
    xp.minimum.at(lowest, labels, costs)
    winners = xp.flatnonzero(costs == lowest[labels]).astype(xp.int32)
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


def renumber(backend: Backend, kept: Array) -> Array:
    """New numbers for the items that are kept, and -1 for the others."""
    xp = backend.xp
    return xp.where(kept, xp.cumsum(kept) - 1, -1).astype(xp.int32)


def contract(backend: Backend, pairs: Array, costs: Array, sizes: Array) -> tuple[int, Array]:
    """One round of merging along `pairs`. Returns how many groups remain and each old group's new number.

    The smaller side takes its cheapest pair, and only into a group that stays put, so that no chain of
    merges forms without the merged groups being compared again.
    """
    xp, (first, second) = backend.xp, pairs.T
    swap = sizes[first] > sizes[second]
    small, large = xp.where(swap, second, first), xp.where(swap, first, second)
    best = cheapest(backend, small, costs, len(sizes))
    moves = (best >= 0) & (best[large[best]] < 0)
    numbers = renumber(backend, ~moves)
    return int((~moves).sum()), xp.where(moves, numbers[large[best]], numbers)


def pair_sums(backend: Backend, pairs: Array, values: Array) -> tuple[Array, Array]:
    """The distinct undirected pairs, without loops, and the sum of the rows of `values` over each."""
    xp = backend.xp
    apart = pairs[:, 0] != pairs[:, 1]
    heads, tails = pairs[apart].astype(xp.int64).T
    keys, pair_of = xp.unique(xp.minimum(heads, tails) << 32 | xp.maximum(heads, tails), return_inverse=True)
    sums = Groups(backend, pair_of, len(keys)).sum(values[apart])
    return xp.stack([keys >> 32, keys], axis=1).astype(xp.int32), sums
