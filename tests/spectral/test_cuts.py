"""The neighbour graph and its cuts, on data with no thin structure and on graphs with bottlenecks."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons

import mmc_gpu
from mmc_gpu._spectral import cuts
from mmc_gpu._spectral.partition import Network, refine
from mmc_gpu.datasets import accuracy
from mmc_gpu.kernels.shared_neighbors import compare_lists
from tests.spectral.graphs import chain, dense, graph_of, grid

TRIANGLE = np.array([[0, 0], [1, 0], [0.5, 0.87]])


def cluster(points, count, device="cpu"):
    return mmc_gpu.cluster(points, count, affinity="neighbors", device=device)


def test_weights_are_symmetric_and_add_up_the_same_in_any_order(backend):
    rng = np.random.default_rng(0)
    edges, weights = rng.integers(8, size=(200, 2)), 10.0 ** rng.uniform(-30, 0, 200)
    matrix = dense(backend, graph_of(backend, 8, edges, weights))
    assert np.array_equal(matrix, dense(backend, graph_of(backend, 8, edges[::-1], weights[::-1].copy())))
    expected = np.zeros((8, 8))
    np.add.at(expected, tuple(edges.T), weights * (edges[:, 0] != edges[:, 1]))
    np.testing.assert_allclose(matrix, expected + expected.T, atol=1e-5)
    assert np.array_equal(matrix > 0, expected + expected.T > 0)


def test_lists_are_compared_as_sets_would_be(backend):
    rng, xp = np.random.default_rng(0), backend.xp
    ids = np.array([rng.permutation(12)[:5] for _ in range(12)], np.int32)
    ranks, shared = xp.empty((12, 5), dtype=np.int32), xp.empty((12, 5), dtype=np.int32)
    backend.launch(compare_lists, ids.size, xp.asarray(ids), 5, ranks, shared)
    assert backend.to_host(ranks).tolist() == [[[*ids[j], i].index(i) for j in ids[i]] for i in range(12)]
    assert backend.to_host(shared).tolist() == [[len({*own} & {*ids[j]}) for j in own] for own in ids]


@pytest.mark.parametrize(
    ("points", "truth", "least"),
    [
        pytest.param(*make_blobs(900, centers=4 * TRIANGLE, random_state=0), 0.945, id="overlapping"),
        pytest.param(
            *make_blobs(900, centers=8 * TRIANGLE, cluster_std=[1, 2.5, 0.5], random_state=0),
            0.98,
            id="spreads",
        ),
        pytest.param(*make_blobs([1500, 300, 60], centers=5.5 * TRIANGLE, random_state=0), 0.99, id="sizes"),
        pytest.param(*make_blobs(900, centers=3.6 * np.eye(5, 50), random_state=0), 0.97, id="50-d"),
        pytest.param(*make_blobs(150, centers=10 * np.eye(3, 2000), random_state=0), 0.99, id="2000-d"),
        pytest.param(*make_moons(3000, noise=0.13, random_state=0), 0.99, id="moons"),
        pytest.param(*make_circles(1500, noise=0.085, factor=0.5, random_state=0), 0.99, id="rings"),
        pytest.param(*load_digits(return_X_y=True), 0.87, id="digits"),
        pytest.param(np.array([[0.0], [1], [2], [9], [10]]), [0, 0, 0, 1, 1], 1, id="five"),
    ],
)
def test_ordinary_data(points, truth, least):
    assert accuracy(truth, cluster(points, len(set(truth)))) >= least


@pytest.mark.parametrize(
    ("points", "counts"),
    [
        pytest.param(np.zeros((1, 2)), [1], id="one point"),
        pytest.param(np.eye(2), [1], id="two points"),
        pytest.param(np.random.default_rng(0).normal(size=(2000, 2)), [1], id="one blob"),
        pytest.param(np.random.default_rng(0).random((800, 40)), [1], id="a cube"),
        pytest.param(make_blobs(900, centers=6 * TRIANGLE, random_state=0)[0], [3], id="blobs"),
        pytest.param(make_moons(1500, noise=0.08, random_state=0)[0], [2], id="moons"),
        pytest.param(load_digits().data, range(8, 16), id="digits"),
    ],
)
def test_the_count_is_found(points, counts):
    assert cluster(points, None).max() + 1 in counts


def test_the_count_is_found_on_every_back_end(device):
    points, truth = make_blobs(160, centers=[[0, 0], [6.5, 0]], random_state=0)
    assert accuracy(truth, cluster(points, None, device)) > 0.98


@pytest.mark.parametrize("size", [6, 20, 45])
def test_groups_of_near_duplicates_take_no_label(size):
    rng = np.random.default_rng(0)
    points, truth = make_blobs(6000, centers=5 * np.eye(2, 20), random_state=0)
    copies = np.repeat(points[:15] + rng.normal(size=(15, 20)), size, axis=0)
    labels = cluster(np.r_[points, copies + 0.02 * rng.normal(size=copies.shape)], 2)
    assert accuracy(truth, labels[:6000]) > 0.99


@pytest.mark.parametrize("most_nodes", [cuts.MOST_NODES, 80], ids=["direct", "coarsened"])
def test_a_dumbbell_is_cut_at_its_neck_and_other_components_keep_their_labels(
    backend, monkeypatch, most_nodes
):
    monkeypatch.setattr(cuts, "MOST_NODES", most_nodes)
    edges = np.r_[grid(8), grid(6, 64), [[63, 64]], grid(10, 100)]
    graph, points = graph_of(backend, 201, edges), backend.xp.zeros((201, 2))
    labels = backend.to_host(cuts.cut_labels(backend, graph, points, 4, "normalized", 0))
    assert accuracy(np.repeat([0, 1, 2, 3], [64, 36, 100, 1]), labels) == 1


def test_refining_moves_a_border_to_the_weak_link(backend):
    graph = graph_of(backend, 12, chain(0, 12), np.where(np.arange(11) == 5, 0.1, 1.0))
    network = Network(backend, graph, backend.xp.ones(12), 0)
    labels = backend.xp.asarray(np.repeat([0, 1], [5, 7]).astype(np.int32))
    assert backend.to_host(refine(network, labels, 2)).tolist() == [0] * 6 + [1] * 6


def test_parts_are_measured_by_their_cuts_masses_and_sizes(backend):
    graph = graph_of(backend, 5, chain(0, 5), np.array([1.0, 2, 4, 8]))
    labellings = [backend.xp.asarray(each) for each in ([0, 0, 1, 1, 1], [1, -1, 0, 0, 1])]
    parts = Network(backend, graph, backend.xp.arange(1.0, 6), 0).measure(labellings, 2)
    assert np.array(parts).tolist() == [[[2, 2], [10, 9]], [[3, 12], [7, 6]], [[2, 3], [2, 2]]]
