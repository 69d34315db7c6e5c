"""The merge tree of a graph, and the clusters chosen from it with no count."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import make_circles

import mmc_gpu
from mmc_gpu import MultiManifoldClustering
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._spectral.hierarchy import grow_hierarchy
from mmc_gpu._spectral.members import adopt, are_strays
from mmc_gpu._spectral.partition import Network
from tests.atlas.test_scales import worst_overlap
from tests.spectral.graphs import chain, graph_of


def blobs(sizes, d=32, apart=30, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(len(sizes), d)) * apart / (2 * d) ** 0.5
    truth = np.repeat(np.arange(len(sizes)), sizes)
    return centres[truth] + rng.normal(size=(len(truth), d)), truth


def hierarchy(backend, n, edges, weights):
    return grow_hierarchy(Network(backend, graph_of(backend, n, edges, weights), backend.xp.ones(n), 0))


def test_groups_merge_by_their_mean_link(backend):
    """The pair 0-1 has a link of 3 to node 2, but that is 1.5 to each of its nodes, so 2 goes to 3."""
    found = hierarchy(backend, 4, chain(0, 4), np.array([8.0, 3, 2]))
    cuts = [backend.to_host(found.tree.cut(backend, count)).tolist() for count in (3, 2, 1)]
    assert cuts == [[0, 0, 1, 2], [0, 0, 1, 1], [0] * 4]
    root = int(found.groups.column("round").argmax())
    figures = [float(found.groups.column(name)[root]) for name in ("joint", "sides", "height")]
    assert figures == pytest.approx([3, 1, 4 / 3], 1e-4)


def test_dropping_dead_links_changes_nothing(backend, monkeypatch):
    rng = np.random.default_rng(0)
    graph = rng.integers(300, size=(900, 2)), rng.random(900)
    whole = hierarchy(backend, 300, *graph)
    monkeypatch.setattr("mmc_gpu._spectral.hierarchy.MANY_LINKS", 10)
    assert hierarchy(backend, 300, *graph).tree.merges.tolist() == whole.tree.merges.tolist()


@pytest.mark.parametrize(("apart", "is_solved"), [(30, False), (5, True)])
def test_eigenvectors_are_found_only_where_there_are_borders(apart, is_solved):
    model = MultiManifoldClustering(4, device="cpu").fit(blobs([200] * 4, apart=apart)[0])
    assert ("eigenvectors" in model.libraries_) == is_solved


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 40))
def test_any_graph_gives_nested_cuts_of_any_count(seed, count):
    rng, backend = np.random.default_rng(seed), CpuBackend()
    edges, weights = rng.integers(40, size=(50, 2)), rng.choice([1, 1, 0.3, 1e-4], 50)
    pieces, _ = connected_components(graph_of(backend, 40, edges, weights))
    fine, coarse = (hierarchy(backend, 40, edges, weights).tree.cut(backend, k) for k in (count + 1, count))
    assert coarse.max() + 1 == max(count, pieces)
    assert len(set(zip(fine, coarse, strict=True))) == fine.max() + 1


@pytest.mark.parametrize("edges", [chain(0, 5000), np.c_[np.zeros(4999, int), np.arange(1, 5000)]])
def test_a_ramp_and_a_hub_take_few_rounds(edges):
    assert hierarchy(CpuBackend(), 5000, edges, np.linspace(1, 2, 4999)).rounds < 150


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
    monkeypatch.setattr("mmc_gpu._spectral.model.MOST_CLUSTERS", 10)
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
