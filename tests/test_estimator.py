"""The estimator's contract: attributes, prediction, and scikit-learn's rules."""

import pickle

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mmc_gpu import MultiManifoldClustering, cluster, datasets, reference
from mmc_gpu.datasets import accuracy


@parametrize_with_checks([MultiManifoldClustering(device="cpu"), MultiManifoldClustering(3, device="cpu")])
def test_scikit_learn_rules(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline():
    X, truth = datasets.make("three_planes", 3000)
    pipeline = make_pipeline(StandardScaler(), MultiManifoldClustering(3, device="cpu"))
    assert accuracy(truth, pipeline.fit(X).predict(X)) > 0.99


@pytest.mark.parametrize("count", [2, None])
def test_half_a_scene_predicts_the_other_half(device, count):
    X, truth = datasets.make("sphere_plane", 8000)
    model = MultiManifoldClustering(count, device=device).fit(X[::2])
    assert accuracy(truth[1::2], model.predict(X[1::2])) > 0.99
    np.testing.assert_array_equal(model.predict(X[::2]), model.labels_)
    assert (model.predict([[0, 0, 50.0]])[0] == -1) == (count is None)


@pytest.mark.parametrize("dimensions", [3, 12])
def test_showing_a_model_works_nothing_out(dimensions):
    model = MultiManifoldClustering(2, device="cpu").fit(np.random.default_rng(0).random((200, dimensions)))
    assert {"labels_", "outlines_", "predict"} <= set(dir(model))
    assert "n_clusters" in model._repr_mimebundle_()["text/html"]
    assert not model._derived
    assert hasattr(model, "outlines_") == (dimensions == 3)


def test_a_pickled_model_predicts_the_same():
    X, _ = datasets.make("sphere_line", 4000)
    model = MultiManifoldClustering(device="cpu").fit(X[::2])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_segments_are_in_the_users_coordinates(device):
    rng = np.random.default_rng(0)
    origin, normal, direction = np.array([5e5, 7e6, 100]), np.array([0.6, 0, 0.8]), np.array([0, 0.6, 0.8])
    roof = (
        rng.uniform(-10, 10, (1500, 2)) @ [[0.8, 0, -0.6], [0, 1, 0]]
        + rng.normal(0, 0.02, (1500, 1)) * normal
    )
    wire = rng.uniform(-10, 10, (300, 1)) * direction + [30, 0, 0]
    face, line = MultiManifoldClustering(2, device=device).fit(np.r_[roof, wire, wire] + origin).segments_
    assert (face["size"], face["dimension"], line["size"], line["dimension"]) == (1500, 2, 600, 1)
    np.testing.assert_allclose(face["centroid"] - origin, roof.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(face["normal"], normal, atol=1e-3)
    np.testing.assert_allclose(line["direction"], direction, atol=1e-6)
    assert face["residual"] == pytest.approx(0.02, rel=0.15)
    assert np.isnan(face["direction"]).all()
    assert np.isnan(line["normal"]).all()


def test_small_clusters_become_clutter():
    X, truth = datasets.make("sphere_line", 5000)
    model = MultiManifoldClustering(min_cluster_size=2000, device="cpu").fit(X)
    assert model.n_clusters_ == 1
    assert np.mean((model.labels_ == -1) == (truth == 1)) > 0.99


def test_the_spectrum_has_one_zero_per_manifold(device):
    X, _ = datasets.make("three_planes", 2400)
    model = MultiManifoldClustering(device=device).fit(X)
    values, embedding = model.spectrum(5)
    assert (values > 1e-9).tolist() == [False, False, False, True, True]
    assert accuracy(model.labels_, embedding[:, :3].argmax(axis=1)) > 0.999
    assert model.affinity_matrix_.shape[0] == model.nodes_.max() + 1


def test_the_published_method_matches_the_reference(device):
    X, truth = datasets.crossing_planes(1200, 90)
    rule = {"k_plus": 120, "k_minus": 80, "kappa": 20, "alpha": 10}
    model = MultiManifoldClustering(2, affinity="path", device=device, **rule).fit(X)
    graph = model.affinity_matrix_[model.nodes_][:, model.nodes_]
    assert (graph != reference.annular_graph(X, **rule)).nnz == 0
    assert accuracy(reference.cluster(X, 2, **rule), model.labels_) > 0.97
    assert accuracy(truth, model.labels_) > 0.9


def test_missing_parameters_keep_the_papers_proportions():
    model = MultiManifoldClustering(2, affinity="path", k_plus=60, device="cpu")
    model.fit(datasets.make("two_spheres", 6000)[0])
    assert (model.k_plus_, model.k_minus_, model.kappa_, model.alpha_, model.r_) == (60, 40, 10, 10, None)


@pytest.mark.parametrize("d", [3, 40])
def test_the_four_published_stages_record_their_libraries(d):
    X = datasets.crossing_planes(1500, 60)[0] @ np.eye(3, d)
    model = MultiManifoldClustering(2, affinity="path", neighbors="faiss", device="cpu").fit(X)
    assert model.libraries_ == {
        "neighbors": "faiss",
        "paths": "numba",
        "eigenvectors": "scipy",
        "kmeans": "mmc_gpu",
    }


def test_it_is_silent_unless_asked(capsys):
    X, _ = datasets.make("three_planes", 1500)
    MultiManifoldClustering(device="cpu").fit(X)  # may say that it is compiling
    capsys.readouterr()
    MultiManifoldClustering(device="cpu").fit(X)
    assert capsys.readouterr() == ("", "")
    model = MultiManifoldClustering(device="cpu", verbose=True).fit(X)
    assert capsys.readouterr().err.split()[::2] == list(model.timings_)


@pytest.mark.parametrize("affinity", ["tangent", "path", "neighbors"])
@pytest.mark.parametrize("count", [None, 2])
def test_probabilities_are_low_off_the_manifolds(affinity, count):
    X = datasets.make("two_spheres", 3000, noise=0.003)[0]
    X[0] = 9
    model = MultiManifoldClustering(count, affinity=affinity, device="cpu").fit(X)
    firmness = model.probabilities_
    assert firmness[0] < 0.3 < 0.6 < firmness.mean() < firmness.max() == 1
    assert not firmness[model.labels_ < 0].any()


@pytest.mark.parametrize("d", [3, 30])
def test_predict_sees_the_axes_that_were_projected_away(device, d):
    rng = np.random.default_rng(0)
    X = np.c_[datasets.make("three_lines", 900)[0][:, :2], rng.normal(0, 1e-4 * (d > 3), (900, d - 2))]
    model = MultiManifoldClustering(device=device).fit(X)
    assert model.settings_["model"] == "patches"
    assert np.mean(model.predict(X[:50] + 1e-5) == model.labels_[:50]) > 0.95
    assert (model.predict(X[:50] + 0.05 * np.eye(d)[-1]) == -1).all()


def test_a_count_may_be_a_narrow_integer():
    X = datasets.make("two_spheres", 1500)[0]
    np.testing.assert_array_equal(*(cluster(X, count, device="cpu") for count in (np.int8(9), 9)))


@pytest.mark.parametrize("affinity", ["tangent", "path"])
def test_a_remote_point_belongs_nowhere_on_any_back_end(device, affinity):
    X = datasets.make("three_lines", 600, noise=0.001)[0]
    model = MultiManifoldClustering(affinity=affinity, device=device).fit(np.r_[X, X[:1] + 9])
    assert model.probabilities_[-1] == 0 < model.probabilities_.mean()
    assert model.predict(X[:1] - 500).tolist() == [-1]
