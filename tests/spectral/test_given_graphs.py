"""`affinity="precomputed"` and `affinity="neighbors"`."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.neighbors import kneighbors_graph

import mmc_gpu
from mmc_gpu import MultiManifoldClustering, datasets
from mmc_gpu._themes.given import as_neighbors
from mmc_gpu.cli import main
from mmc_gpu.datasets import accuracy
from tests.spectral.graphs import dense, graph_of
from tests.themes.test_themes import blobs

X, TRUTH = blobs([80] * 4, d=10, apart=12)
DIRECTED = kneighbors_graph(X, 10)
GRAPH = (DIRECTED + DIRECTED.T).tocsr()


@pytest.mark.parametrize("count", [None, 4])
def test_a_given_graph_is_clustered(device, count):
    model = MultiManifoldClustering(count, affinity="precomputed", device=device).fit(GRAPH)
    assert accuracy(TRUTH, model.labels_) > 0.97
    assert model.segments_["size"].sum() == (model.labels_ >= 0).sum() == (model.probabilities_ > 0).sum()
    assert set(model.cut(2)) == {0, 1}
    with pytest.raises(ValueError, match="fitted to a graph"):
        model.predict(X)


def test_a_graph_on_the_device_gives_labels_there(cupy):
    from cupyx.scipy.sparse import csr_matrix

    labels = mmc_gpu.cluster(csr_matrix(GRAPH), affinity="precomputed", device="cuda")
    assert accuracy(TRUTH, cupy.asnumpy(labels)) > 0.97
    assert isinstance(labels, cupy.ndarray)


@pytest.mark.parametrize(
    "change",
    [
        sparse.coo_array,
        sparse.dok_matrix,
        sparse.csr_matrix.toarray,
        lambda A: A.astype(np.int8),
        lambda A: A * 1e-200,
        lambda A: A + sparse.eye(320),
    ],
)
def test_format_unit_and_loops_do_not_matter(change):
    labels = [mmc_gpu.cluster(A, affinity="precomputed", device="cpu") for A in (GRAPH, change(GRAPH))]
    np.testing.assert_array_equal(*labels)


@pytest.mark.parametrize("count", [None, 1, 4, 7])
def test_nodes_without_links_are_clutter_or_get_a_label(device, count):
    labels = mmc_gpu.cluster(
        sparse.block_diag([GRAPH, sparse.csr_matrix((9, 9))]), count, affinity="precomputed", device=device
    )
    assert set(labels) == set(range(count) if count else range(-1, 4))
    assert count != 4 or accuracy(TRUTH, labels[:320]) > 0.97


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (X, {}, "square matrix"),
        (DIRECTED, {}, "not symmetric"),
        (-GRAPH, {}, "negative"),
        (GRAPH * np.nan, {}, "NaN"),
        (GRAPH, {"max_gap": 1}, "has none"),
        (GRAPH, {"n_clusters": 321}, "more than the 320"),
        (X, {"affinity": "tangent", "n_neighbors": 5}, "needs affinity='neighbors'"),
        (X, {"affinity": "neighbors", "n_neighbors": 0}, "positive integer"),
        (X, {"affinity": "neighbors", "n_neighbors": 5000}, "at most 200"),
    ],
)
def test_bad_input_is_named(given, options, message):
    with pytest.raises(ValueError, match=message):
        mmc_gpu.cluster(given, **{"affinity": "precomputed", "device": "cpu"} | options)


def test_neighbors_are_used_whatever_the_data(device):
    surfaces = datasets.make("two_spheres", 600)[0]
    model = MultiManifoldClustering(affinity="neighbors", n_neighbors=7, device=device).fit(surfaces)
    assert model.settings_ == {"model": "neighbors", "n_neighbors": 7}
    assert 7 * 600 <= model.affinity_matrix_.nnz <= 14 * 600


def test_the_command_takes_the_neighbours(tmp_path):
    np.save(tmp_path / "in.npy", X)
    options = "--affinity", "neighbors", "--n-neighbors", "15", "--device", "cpu", "--columns", "all"
    assert main(["cluster", str(tmp_path / "in.npy"), "-o", str(tmp_path / "out.npy"), *options]) == 0
    assert accuracy(TRUTH, np.load(tmp_path / "out.npy")) > 0.97


def test_overlaps_are_those_of_the_sets_of_neighbours(backend):
    rng = np.random.default_rng(0)
    graph = graph_of(backend, 30, rng.integers(30, size=(120, 2)), rng.random(120))
    linked, overlaps = as_neighbors(backend, graph)
    is_link = 1.0 * (dense(backend, graph) > 0)
    expected = is_link @ is_link / np.sqrt(np.outer(*[is_link.sum(axis=1)] * 2))
    assert np.array_equal(dense(backend, linked) > 0, is_link)
    assert backend.to_host(overlaps) == pytest.approx(expected[is_link > 0], abs=1e-6)


@pytest.mark.parametrize("inside", [0.06, 0.6], ids=["few triangles", "longer than a list"])
@pytest.mark.parametrize("many", [10**6, 0], ids=["whole", "sampled"])
def test_planted_blocks_are_found(monkeypatch, inside, many):
    monkeypatch.setattr("mmc_gpu._themes.atoms.MANY_ENTRIES", many)
    truth = np.arange(800) % 4
    chances = np.where(truth[:, None] == truth, inside, inside / 40)
    links = np.triu(np.random.default_rng(0).random((800, 800)) < chances, 1)
    assert accuracy(truth, mmc_gpu.cluster(links + links.T, affinity="precomputed", device="cpu")) > 0.98


def test_a_dense_kernel_is_clustered():
    kernel = np.exp(-((X[:, None] - X) ** 2).sum(axis=2) / 40)
    assert accuracy(TRUTH, mmc_gpu.cluster(kernel, affinity="precomputed", device="cpu")) > 0.97


def test_rings_stay_whole_on_a_graph_of_short_lists():
    points, truth = make_circles(1500, noise=0.05, factor=0.5, random_state=0)
    lists = kneighbors_graph(points, 10)
    assert accuracy(truth, mmc_gpu.cluster(lists + lists.T, affinity="precomputed", device="cpu")) > 0.99
