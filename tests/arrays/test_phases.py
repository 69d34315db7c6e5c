"""The parts that programs are built from, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmc_gpu._arrays.pairs import Pairs, follow
from mmc_gpu._arrays.phases import Lists, accumulate, key_of, list_by_label
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu.kernels.programs import items, program


@pytest.mark.parametrize("n", [1, 2, 64, 65, 4095, 4096, 4097, 9000])
def test_running_totals(backend, n):
    counts = np.random.default_rng(n).integers(9, size=n, dtype=np.int32)
    backend.run(accumulate, totals := backend.xp.asarray(counts.copy()))
    np.testing.assert_array_equal(backend.to_host(totals), counts.cumsum())


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 600_000))
def test_running_totals_of_any_length(n):
    CpuBackend().run(accumulate, totals := np.ones(n, np.int32))
    np.testing.assert_array_equal(totals, np.arange(1, n + 1))


def test_lists_hold_each_labels_items_in_order(backend):
    labels = np.random.default_rng(0).choice([-1, 0, 2, 3], 700, p=[0.1, 0.8, 0.09, 0.01]).astype(np.int32)
    backend.run(list_by_label, backend.xp.asarray(labels), lists := Lists.empty(backend, 5, 700))
    found = np.split(backend.to_host(lists.members), backend.to_host(lists.offsets))[1:-1]
    assert [each.tolist() for each in found] == [np.flatnonzero(labels == at).tolist() for at in range(5)]


@program
def make_keys(team, costs, keys):
    for at in items(team, len(keys)):
        keys[at] = key_of(costs[at], at)


def test_keys_sort_by_cost_and_then_by_item(backend):
    costs, keys = [2.0, -1e300, np.inf, 1e-300, -3.0, 2.0, 0.0, 1.9999], backend.xp.empty(8, np.int64)
    backend.run(make_keys, backend.xp.asarray(costs), keys)
    assert np.argsort(backend.to_host(keys)).tolist() == np.argsort(costs, kind="stable").tolist()


def test_pairs_that_come_to_join_the_same_groups_pool_their_sums(backend):
    xp, rng = backend.xp, np.random.default_rng(0)
    ends, labels = rng.integers(30, size=(400, 2), dtype=np.int32), rng.integers(6, size=30, dtype=np.int32)
    sums, expected = rng.integers(100, size=(400, 1)), np.zeros((6, 6), int)
    np.add.at(expected, tuple(np.sort(labels[ends]).T), sums[:, 0])
    pairs = Pairs.over(backend, xp.asarray(ends), xp.asarray(sums))
    backend.run(follow, pairs, xp.asarray(labels), xp.ones(30, np.int32), False)
    found = sorted(
        (*pair, *each) for pair, each in zip(pairs.ends.tolist(), pairs.sums.tolist(), strict=True)
    )
    assert [row for row in found if row[0] >= 0] == [
        (a, b, expected[a, b]) for a, b in zip(*np.triu_indices(6, 1), strict=True)
    ]
