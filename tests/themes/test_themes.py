"""The clusters of data with no thin structure."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score

import mmc_gpu
from mmc_gpu import MultiManifoldClustering
from mmc_gpu._spectral.partition import Network
from mmc_gpu._spectral.price import Price
from mmc_gpu._themes.members import adopt, are_strays
from mmc_gpu._themes.moves import move_nodes
from tests.atlas.test_scales import worst_overlap
from tests.spectral.graphs import chain, graph_of


def blobs(sizes, d=32, apart=30, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(len(sizes), d)) * apart / (2 * d) ** 0.5
    truth = np.repeat(np.arange(len(sizes)), sizes)
    return centres[truth] + rng.normal(size=(len(truth), d)), truth


@pytest.mark.parametrize(("apart", "is_solved"), [(30, False), (5, True)])
def test_eigenvectors_are_found_only_where_there_are_borders(apart, is_solved):
    model = MultiManifoldClustering(4, device="cpu").fit(blobs([200] * 4, apart=apart)[0])
    assert ("eigenvectors" in model.libraries_) == is_solved


def test_a_node_is_adopted_along_its_weight_unless_it_is_sealed_off(backend):
    graph = graph_of(backend, 6, chain(0, 6), np.array([1, 2, 1, 0.001, 1]))
    labels = backend.xp.asarray(np.array([0, -1, 1, -1, -1, -1], np.int32))
    assert backend.to_host(adopt(backend, graph, labels)).tolist() == [0, 1, 1, 1, -1, -1]


def test_a_stray_is_both_weak_and_torn(backend):
    """Node 4 is weak and torn, 5 is only weak, and 1 is only torn."""
    edges = np.array([[0, 1], [2, 3], [1, 2], [1, 3], [4, 0], [4, 2], [4, 3], [5, 0]])
    graph = graph_of(backend, 6, edges, np.array([1, 1, 0.1, 0.1, 0.01, 0.01, 0.01, 0.01]))
    labels = backend.xp.asarray(np.array([0, 0, 1, 1, 0, 0], np.int32))
    assert np.flatnonzero(backend.to_host(are_strays(backend, graph, labels))).tolist() == [4]


@pytest.mark.parametrize("told", [False, True])
@pytest.mark.parametrize(
    "sizes", [[600, 600], [25] * 80, [3000, 300, 20], [1500] + [20] * 30, [10] * 400], ids=len
)
def test_groups_that_anyone_can_see(sizes, told):
    X, truth = blobs(sizes)
    assert worst_overlap(truth, mmc_gpu.cluster(X, len(sizes) if told else None, device="cpu")) > 0.99


def test_a_rare_class_keeps_its_label_while_others_must_be_parted(device):
    X, truth = blobs([500, 500, 12], d=20)
    X[truth == 1] += X[truth == 0].mean(axis=0) - X[truth == 1].mean(axis=0) + 5 * np.eye(20)[0]
    assert worst_overlap(truth, mmc_gpu.cluster(X, 3, device=device)) > 0.95


def test_the_finer_of_two_clear_levels_is_chosen():
    X, truth = blobs([60] * 12, apart=20)
    assert worst_overlap(truth, mmc_gpu.cluster(X + 200 * np.eye(32)[truth // 4], device="cpu")) == 1


@pytest.mark.parametrize("each", [200, 2000])
def test_touching_blobs_stay_apart_though_others_are_remote(each):
    truth = np.arange(4 * each) % 4
    X = (
        np.random.default_rng(0).normal(size=(4 * each, 10))
        + np.eye(10)[0] * np.array([0, 6.5, 100, 106.5])[truth, None]
    )
    assert worst_overlap(truth, mmc_gpu.cluster(X, device="cpu")) > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_a_thick_ring_is_one_cluster(seed):
    X, truth = make_circles(1500, noise=0.05, factor=0.5, random_state=seed)
    assert worst_overlap(truth, mmc_gpu.cluster(X, device="cpu")) > 0.99


@pytest.mark.parametrize(("n", "d"), [(300, 2), (3000, 2), (2000, 5), (1500, 50)])
def test_a_shapeless_cloud_is_one_cluster(n, d):
    assert np.mean(mmc_gpu.cluster(np.random.default_rng(n).normal(size=(n, d)), device="cpu") == 0) > 0.99


@pytest.mark.parametrize("seed", range(4))
def test_faint_topics_among_diffuse_points_are_not_one_cluster(seed):
    """As in free text, where many documents belong to no topic."""
    X, truth = blobs([25] * 24 + [1] * 900, d=60, apart=30, seed=seed)
    labels = mmc_gpu.cluster(X + np.random.default_rng(seed + 1).normal(0, 3.2, X.shape), device="cpu")
    assert mmc_gpu.datasets.accuracy(truth[:600], labels[:600]) > 0.6


def test_copies_carry_their_weight(device):
    X, truth = blobs([150, 150, 1])
    X, truth = (np.r_[each, np.repeat(each[-1:], 200, axis=0)] for each in (X, truth))
    assert worst_overlap(truth, mmc_gpu.cluster(X, device=device)) == 1


def test_a_few_rows_with_many_copies_are_a_cluster_each():
    truth = np.arange(900) % 3
    assert worst_overlap(truth, mmc_gpu.cluster(np.eye(3, 20)[truth], device="cpu")) == 1


def test_min_cluster_size_lowers_and_raises_the_floor():
    X, truth = blobs([3] * 100)
    assert worst_overlap(truth, mmc_gpu.cluster(X, min_cluster_size=3, device="cpu")) == 1
    X, truth = blobs([300, 300, 20])
    labels = mmc_gpu.cluster(X, min_cluster_size=50, device="cpu")
    assert [set(labels[truth == part]) for part in range(3)] in ([{0}, {1}, {-1}], [{1}, {0}, {-1}])


def test_strays_are_clutter_and_belong_nowhere(device):
    X, _ = blobs([100] * 4)
    strays = np.random.default_rng(1).normal(0, 6, (8, 32))
    model = MultiManifoldClustering(device=device).fit(np.r_[X, strays])
    assert model.n_clusters_ == 4
    assert np.array_equal(model.labels_ < 0, np.arange(408) >= 400)
    assert np.array_equal(model.probabilities_ > 0, model.labels_ >= 0)
    assert model.predict(np.r_[X[:1] + 0.1, 3 * strays[:1]]).tolist() == [model.labels_[0], -1]


@pytest.mark.parametrize("count", [15, 20, 30])
def test_many_clusters_come_from_the_tree_alone(device, monkeypatch, count):
    monkeypatch.setattr("mmc_gpu._themes.model.MOST_CLUSTERS", 10)
    X, truth = blobs([10] * 20)
    model = MultiManifoldClustering(count, affinity="neighbors", device=device).fit(X)
    assert "eigenvectors" not in model.libraries_
    assert model.n_clusters_ == count
    assert len(set(zip(truth, model.labels_, strict=True))) == max(count, 20)


def test_a_point_that_is_near_to_all_keeps_only_some_of_its_links():
    X = np.r_[np.zeros((1, 200)), np.random.default_rng(0).normal(size=(3000, 200))]
    graph = MultiManifoldClustering(affinity="neighbors", device="cpu").fit(X).affinity_matrix_
    assert 900 < np.diff(graph.indptr).max() < 1150
    assert (graph != graph.T).nnz == 0 and graph.has_canonical_format


def fuzzy_topics(n, count, seed):
    """Directions that mix two topics in any proportion, so that no valley of density parts those."""
    rng = np.random.default_rng(seed)
    centres, (truth, others) = rng.normal(size=(count, 64)), rng.integers(count, size=(2, n))
    shares = rng.uniform(0, 0.5, (n, 1))
    X = (1 - shares) * centres[truth] + shares * centres[others] + 0.8 * rng.normal(size=(n, 64))
    return X / np.linalg.norm(X, axis=1, keepdims=True), truth


@pytest.mark.parametrize("n", [600, 2500, 10_000])
def test_topics_that_touch_are_found_at_every_size(n):
    X, truth = fuzzy_topics(n, 12, n)
    assert mmc_gpu.datasets.accuracy(truth, mmc_gpu.cluster(X, device="cpu")) > 0.8


def test_both_back_ends_give_the_same_themes(cupy):
    X = fuzzy_topics(400, 6, 0)[0]
    np.testing.assert_array_equal(*(mmc_gpu.cluster(X, device=each) for each in ("cpu", "cuda")))


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_themes_survive_a_shuffle_a_turn_and_a_sample(seed):
    rng, X = np.random.default_rng(seed), fuzzy_topics(1500, 10, seed)[0]
    labels, order = mmc_gpu.cluster(X, device="cpu"), rng.permutation(1500)
    turned = X[order] @ np.linalg.qr(rng.normal(size=(64, 64)))[0]
    assert adjusted_rand_score(labels[order], mmc_gpu.cluster(turned, device="cpu")) > 0.99
    assert adjusted_rand_score(labels[order[:1275]], mmc_gpu.cluster(X[order[:1275]], device="cpu")) > 0.85


@pytest.mark.parametrize("d", [2, 4])
def test_a_large_smooth_cloud_is_not_cut_into_even_bits(d):
    X = np.random.default_rng(d).random((30_000, d))
    assert not mmc_gpu.cluster(X, affinity="neighbors", device="cpu").any()


def flat_topics(sizes, rank, apart, noise, seed):
    """Gaussians in 64 dimensions, each along `rank` axes of its own."""
    rng, truth = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    own = [rng.normal(size=(size, rank)) @ np.linalg.qr(rng.normal(size=(64, rank)))[0].T for size in sizes]
    centres = apart * rng.normal(size=(len(sizes), 64))
    return centres[truth] + np.concatenate(own) + rng.normal(0, noise, (len(truth), 64)), truth


@pytest.mark.parametrize("seed", range(3))
def test_small_topics_beside_a_large_one(seed):
    X, truth = flat_topics([1500] + [12] * 30, 10, 1.8, 0.1, seed)
    assert worst_overlap(truth, mmc_gpu.cluster(X, device="cpu")) == 1


def test_a_node_moves_to_its_links_and_two_do_not_swap(backend):
    graph = graph_of(backend, 6, chain(0, 6), [1, 1, 0.1, 1, 1])
    network = Network(backend, graph, backend.xp.ones(6), 0)
    start = backend.xp.asarray(np.array([0, 0, 1, 1, 1, 1], np.int32))
    assert backend.to_host(move_nodes(network, Price(0.0, 0.0), start)).tolist() == [0, 0, 0, 1, 1, 1]
    pair = Network(backend, graph_of(backend, 2, chain(0, 2)), backend.xp.ones(2), 0)
    assert backend.to_host(move_nodes(pair, Price(0.1, 0.0))).tolist() == [1, 1]
    assert backend.to_host(move_nodes(pair, Price(1.0, 0.0))).tolist() == [0, 1]  # it costs 2 ln 2


def test_random_directions_get_no_topic_and_unseen_rows_do(device):
    X, truth = blobs([100] * 4, d=128, apart=14)
    X, is_seen = X / np.linalg.norm(X, axis=1, keepdims=True), np.arange(400) % 5 > 0
    model = MultiManifoldClustering(metric="cosine", device=device).fit(X[is_seen])
    assert mmc_gpu.datasets.accuracy(truth[~is_seen], model.predict(X[~is_seen])) > 0.95
    assert (model.predict(np.random.default_rng(1).normal(size=(100, 128))) == -1).all()


def lit_faces(n, light):
    """Six faces, each a few faint axes of its own, under a light that adds the same three axes to all."""
    rng, truth = np.random.default_rng(0), np.arange(n) % 6
    own = np.einsum("na,nad->nd", 1 + 0.3 * rng.normal(size=(n, 8)), rng.normal(size=(6, 8, 100))[truth])
    return own + light * rng.normal(size=(n, 3)) @ rng.normal(size=(3, 100)) + rng.normal(
        size=(n, 100)
    ), truth


def test_axes_that_drown_the_clusters_are_whitened(device):
    X, truth = lit_faces(480, 4)
    model = MultiManifoldClustering(6, device=device).fit(X[:420])
    assert model.settings_["whitened"]
    assert mmc_gpu.datasets.accuracy(truth, np.r_[model.labels_, model.predict(X[420:])]) > 0.95


def test_large_axes_that_hold_the_clusters_are_left_alone():
    X, truth = blobs([150] * 4, d=100, apart=30)
    model = MultiManifoldClustering(device="cpu").fit(X)
    assert "whitened" not in model.settings_
    assert worst_overlap(truth, model.labels_) == 1


def test_a_low_floor_does_not_shatter_broad_themes():
    X = fuzzy_topics(1000, 8, 0)[0]
    usual, low = (mmc_gpu.cluster(X, min_cluster_size=size, device="cpu") for size in (None, 2))
    assert adjusted_rand_score(usual, low) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_clear_groups_beyond_the_count_join_their_like(device, seed):
    X, truth = blobs([40] * 12, apart=16, seed=seed)
    assert worst_overlap(truth // 4, mmc_gpu.cluster(X + 25 * np.eye(32)[truth // 4], 3, device=device)) == 1
