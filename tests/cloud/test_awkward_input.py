"""Awkward but ordinary input gives the answer of clean input; bad input gets its cause named."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmc_gpu
from mmc_gpu import datasets
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu.datasets import accuracy

X, TRUTH = datasets.make("sphere_plane", 6000)


def cluster(points, count=2, **options):
    return mmc_gpu.cluster(points, count, device="cpu", **options)


@pytest.mark.parametrize("count", [2, None])
@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda X: X + np.array([570_000, 7_034_000, 100]), id="UTM"),
        pytest.param(lambda X: X + np.array([4.1e6, 0.6e6, 4.8e6]), id="ECEF"),
        pytest.param(lambda X: X * 1e-25, id="tiny"),
        pytest.param(lambda X: X * 1e25, id="huge"),
        pytest.param(lambda X: X.astype(np.float32), id="float32"),
        pytest.param(lambda X: np.asfortranarray(X.astype(">f8")), id="big-endian columns"),
        pytest.param(lambda X: np.repeat(X, 2, axis=1)[:, ::2], id="strided"),
        pytest.param(lambda X: np.round(X * 1e4).astype(np.int32), id="integers"),
        pytest.param(lambda X: np.r_[X, [[1e20, -1e18, 3e19]]], id="far outlier"),
        pytest.param(lambda X: np.r_[X, X[::2]], id="duplicates"),
        pytest.param(lambda X: np.c_[X, np.full(len(X), 7.0)], id="constant column"),
    ],
)
def test_the_answer_is_that_of_clean_input(change, count):
    assert accuracy(cluster(X, count), cluster(change(X), count)[: len(X)]) > 0.999


def test_row_order_does_not_matter():
    order = np.random.default_rng(0).permutation(len(X))
    np.testing.assert_array_equal(cluster(X[order]), cluster(X)[order])


@pytest.mark.parametrize("tilt", [0.002, 0.02, 0.3])
def test_rounding_makes_no_terraces(tilt):
    points, truth = datasets.make("sphere_plane", 20_000)
    points[:, 2] += tilt * points[:, 0]
    assert accuracy(truth, cluster(np.round(points, 2), None)) > 0.99


def test_a_small_part_above_an_exact_plane_is_not_flattened():
    rng = np.random.default_rng(0)
    ground = np.c_[rng.uniform(0, 100, (300_000, 2)), np.zeros(300_000)]
    wire = np.c_[np.linspace(50, 53, 30), np.full(30, 50), np.full(30, 5)]
    labels = cluster(np.r_[ground, wire], None)
    assert set(labels[:-30]) == {0}
    assert set(labels[-30:]) == {1}


def test_two_distant_scenes_are_not_taken_for_a_line():
    labels = cluster(np.r_[X, X + np.array([1e7, 2e7, 0])], None)
    assert accuracy(np.r_[TRUTH, TRUTH + 2], labels) > 0.99


def test_exact_grids():
    u, v = np.mgrid[-1:1:60j, -1:1:60j].reshape(2, -1)
    grids = np.r_[np.c_[u, v, 0 * u], np.c_[0 * u, v, u]]
    assert accuracy(np.repeat([0, 1], len(u)), cluster(grids, None)) > 0.99


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 90), st.sampled_from([1, 2, 3, 20]), st.sampled_from([1, 3, 1000]), st.data())
def test_small_clouds_of_any_shape_get_labels(n, d, levels, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 1000)))
    points = rng.integers(levels, size=(n, d)) * rng.choice([0, 0.01, 1, 1], d)
    count = data.draw(st.none() | st.integers(1, min(6, len(np.unique(points, axis=0)))))
    labels = cluster(points, count, affinity=data.draw(st.sampled_from(["tangent", "path"])))
    found = np.unique(labels[labels >= 0] if count is None else labels)
    assert labels.shape == (n,)
    assert found.tolist() == list(range(count or len(found)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "n_clusters must be a positive integer"),
        ({"count": 2.0}, "n_clusters must be a positive integer"),
        ({"count": 6001}, "more than the 6000 distinct points"),
        ({"min_cluster_size": 5}, "needs n_clusters=None"),
        ({"k_plus": 10, "k_minus": 10}, "must be below k_plus"),
        ({"k_plus": 5000}, "above the limit"),
        ({"k_plus": "ten"}, "must be a number"),
        ({"alpha": 61}, r"\(0, 60\]"),
        ({"eps_plus": 0.1}, "eps_plus, eps_minus and r"),
        ({"affinity": "rbf"}, "affinity must be one of"),
        ({"laplacian": "random walk"}, "laplacian must be one of"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        cluster(X, **options)


def test_a_job_that_cannot_fit_is_refused_with_the_amount(monkeypatch):
    monkeypatch.setattr(CpuBackend, "free_bytes", lambda _: 2**20)
    with pytest.raises(MemoryError, match=r"6,000 points need about .* GiB"):
        cluster(X)
