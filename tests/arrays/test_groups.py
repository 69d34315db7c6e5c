"""Sums, samples and minima per label, against plain NumPy."""

import numpy as np
import pytest

from mmc_gpu._arrays import groups
from mmc_gpu._arrays.groups import Groups, cheapest, distinct_pairs


def uneven_labels():
    """Groups of 0 to 150 items, the first, the last and one between them empty, and items in none."""
    labels = np.repeat([-1, 1, 2, 4, 5], [21, 150, 1, 16, 33])
    return np.random.default_rng(0).permutation(labels).astype(np.int32), 7


@pytest.mark.parametrize("run", [16, groups.LONGEST_RUN])
@pytest.mark.parametrize("shape", [(), (2,), (3, 3)])
def test_sums(backend, monkeypatch, shape, run):
    monkeypatch.setattr(groups, "LONGEST_RUN", run)
    labels, count = uneven_labels()
    values = np.random.default_rng(1).normal(size=(len(labels), *shape))
    sums = Groups(backend, backend.xp.asarray(labels), count).sum(backend.xp.asarray(values))
    expected = [values[labels == label].sum(axis=0) for label in range(count)]
    np.testing.assert_allclose(backend.to_host(sums), expected, atol=1e-12)


def test_float32_rows_are_added_in_float64(backend):
    values = backend.xp.asarray([2.0**30, 1, 1], np.float32)
    assert Groups(backend, backend.xp.zeros(3, np.int32), 1).sum(values).tolist() == [2**30 + 2]


def test_a_long_group_is_added_run_by_run(backend, monkeypatch):
    monkeypatch.setattr(groups, "LONGEST_RUN", 4)
    values = backend.xp.asarray([2.0**53, *[1.0] * 11])  # ones added singly to the first are lost
    assert Groups(backend, backend.xp.zeros(12, np.int32), 1).sum(values).tolist() == [2**53 + 8]


@pytest.mark.parametrize("width", [16, 40])
def test_samples_are_evenly_spaced_and_padded(backend, width):
    labels, count = uneven_labels()
    samples = backend.to_host(Groups(backend, backend.xp.asarray(labels), count).sample(width))
    for label, sample in enumerate(samples):
        members = np.flatnonzero(labels == label)
        taken = members[np.unique(np.arange(width) * len(members) // width)[: len(members)]]
        assert sample.tolist() == [*taken, *[-1] * (width - len(taken))]


def test_the_cheapest_item_is_found_to_the_last_bit(backend):
    third = np.nextafter(1 / 3, 0)
    costs = [[1 / 3, third, third], [-third, -1 / 3, 5], [], [0.0, -0.0], [np.inf], [np.nan, 1e-300, 1e300]]
    labels = backend.xp.asarray(np.repeat(np.arange(6), [len(each) for each in costs]))
    found = cheapest(backend, labels, backend.xp.asarray(np.concatenate(costs)), 6)
    assert found.tolist() == [1, 4, -1, 6, 8, 10]


@pytest.mark.parametrize(
    ("given", "distinct"), [([[2, 0], [1, 1], [0, 2], [1, 0]], [[0, 1], [0, 2]]), ([[1, 1]], [])]
)
def test_pairs_are_undirected_and_have_no_loops(backend, given, distinct):
    assert distinct_pairs(backend, *backend.xp.asarray(given).T).tolist() == distinct


@pytest.mark.parametrize("unit", [2.0**-900, 1.0, 2.0**900])
def test_totals_on_a_grid_are_exact_in_any_unit(backend, unit):
    labels, count = uneven_labels()
    values = np.random.default_rng(1).integers(2**40, size=len(labels)) * unit
    found = groups.totals(backend, backend.xp.asarray(labels), backend.xp.asarray(values), count)
    assert found.tolist() == [values[labels == label].sum() for label in range(count)]
    assert groups.tally(backend, backend.xp.asarray(labels), count).tolist() == [0, 150, 1, 0, 16, 33, 0]


def test_a_huge_value_leaves_the_other_totals_positive(backend):
    found = groups.totals(backend, backend.xp.arange(3), backend.xp.asarray([1e30, 1, 0]), 3)
    assert (found > 0).tolist() == [True, True, False]
