"""What `spectral_labels` and `cut_labels` both promise."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_blobs

from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._spectral.cuts import cut_labels
from mmc_gpu._spectral.spectral import spectral_labels
from mmc_gpu.datasets import accuracy
from tests.spectral.graphs import chain, graph_of, knn_graph

pytestmark = pytest.mark.parametrize("method", [spectral_labels, cut_labels])


def run(method, backend, graph, points, count, laplacian="normalized", seed=0):
    labels = backend.to_host(method(backend, graph, backend.xp.asarray(points), count, laplacian, seed))
    assert labels.dtype == np.int32
    assert np.unique(labels).tolist() == list(range(count))
    return labels


@pytest.mark.parametrize("laplacian", ["normalized", "unnormalized"])
def test_touching_blobs(backend, method, laplacian):
    points, truth = make_blobs(90, centers=[[0, 0], [5, 0], [20, 0]], random_state=1)
    labels = run(method, backend, knn_graph(backend, points, 8), points, 3, laplacian)
    assert accuracy(truth, labels) > 0.96


def test_spare_components_and_lone_nodes_go_whole_to_the_nearest_cluster(backend, method):
    points = np.r_[np.arange(10), 30 + np.arange(10), [11, 21, 22, 28]][:, None].astype(float)
    graph = graph_of(backend, 24, np.r_[chain(0, 10), chain(10, 20), chain(20, 23)])
    assert run(method, backend, graph, points, 2).tolist() == [0] * 10 + [1] * 10 + [0, 0, 0, 1]


def test_every_seed_works_on_a_small_disconnected_graph(method):
    backend = CpuBackend()
    points, truth = make_blobs(21, centers=[[0, 0], [20, 0], [0, 20]], random_state=0)
    for seed in range(12):
        labels = run(method, backend, knn_graph(backend, points, 3), points, 4, seed=seed)
        assert len(set(zip(labels, truth, strict=True))) == 4


def test_every_count_is_delivered_on_one_graph(method):
    backend = CpuBackend()
    points = np.random.default_rng(0).random((120, 2))
    graph = knn_graph(backend, points, 4)
    for count in [1, 2, 3, 14, 15, 16, 65, 120]:
        run(method, backend, graph, points, count)


def test_two_thousand_clusters_need_no_wide_block(method, monkeypatch):
    backend, widths = CpuBackend(), [0]
    for name in ("kmeans", "lobpcg"):
        solve = getattr(backend, name)
        monkeypatch.setattr(backend, name, lambda *a, solve=solve: widths.append(a[1].shape[1]) or solve(*a))
    points, truth = make_blobs(10_000, centers=12 * np.mgrid[:40, :50].reshape(2, -1).T, random_state=0)
    labels = run(method, backend, knn_graph(backend, points, 4), points, 2010)
    assert accuracy(truth, labels) > 0.97
    assert max(widths) <= 66


@settings(derandomize=True, deadline=None, max_examples=40)
@given(data=st.data(), n=st.integers(1, 14), laplacian=st.sampled_from(["normalized", "unnormalized"]))
def test_any_graph_gets_its_count_and_the_same_labels_twice(method, data, n, laplacian):
    backend, node = CpuBackend(), st.integers(0, n - 1)
    edges = data.draw(st.lists(st.tuples(node, node), max_size=25))
    weights = [data.draw(st.sampled_from([0, 1e-12, 1, 3])) for _ in edges]
    points = np.array(data.draw(st.lists(node, min_size=n, max_size=n)), float)[:, None]
    job = method, backend, graph_of(backend, n, edges, weights), points, 1 + data.draw(node), laplacian
    assert np.array_equal(run(*job), run(*job))
