import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from mmc_gpu import datasets


@pytest.mark.parametrize("name", datasets.NAMES)
def test_scenes_are_seeded_and_have_the_size_asked_for(name):
    X, y = datasets.make(name, 1001)
    assert len(X) == len(y) == 1001
    assert np.isfinite(X).all() and np.bincount(y).min() > 100
    assert np.array_equal(X, datasets.make(name, 1001)[0])
    assert not np.array_equal(X, datasets.make(name, 1001, random_state=1)[0])
    assert np.std(datasets.make(name, 1001, noise=0.1)[0] - X) == pytest.approx(0.1, rel=0.1)


def test_planes_cross_at_the_angle_asked_for():
    X, y = datasets.crossing_planes(500, 25)
    first, second = (np.linalg.svd(X[y == label])[2][-1] for label in (0, 1))
    assert np.degrees(np.arccos(abs(first @ second))) == pytest.approx(25)


def test_town_faces_are_flat_and_tiles_adjoin():
    west, west_labels = datasets.town(20_000, noise=0)
    east, east_labels = datasets.town(20_000, noise=0, tile=(1, 0))
    assert 0 <= east[east_labels == 0, 0].min() - west[west_labels == 0, 0].max() < 0.1
    assert np.intersect1d(west_labels, east_labels).tolist() == [-1, 0]
    for face in np.unique(west_labels[west_labels > 0]):
        points = west[west_labels == face]
        assert np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[-1] < 1e-5


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(-1, 4), st.integers(-1, 6)), max_size=40))
def test_accuracy_is_the_best_one_to_one_matching(pairs):
    truth, labels = np.array([(0, -1), *pairs]).T
    table = np.array([[np.sum((truth == t) & (labels == c)) for c in range(7)] for t in range(5)])
    best = table[linear_sum_assignment(table, maximize=True)].sum()
    assert datasets.accuracy(truth, labels) == pytest.approx(best / np.sum(truth >= 0))
