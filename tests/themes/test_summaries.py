"""Levels, exemplars, copies, weights and sparse rows."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import mmc_gpu
from mmc_gpu import MultiManifoldClustering, datasets
from mmc_gpu.datasets import accuracy
from tests.themes.test_themes import blobs, fuzzy_topics


def fit(X, count=None, sample_weight=None, device="cpu", **options):
    return MultiManifoldClustering(count, device=device, **options).fit(X, sample_weight=sample_weight)


def themes_of_topics(each=40):
    X, truth = blobs([each] * 12, apart=16)
    return X + 25 * np.eye(32)[truth // 4], truth


def assert_nested(model):
    assert sum(np.array_equal(level, model.labels_) for level in model.levels_) == 1
    for coarse, fine in pairwise(model.levels_):
        assert np.array_equal(coarse < 0, fine < 0)
        assert len(set(zip(coarse, fine, strict=True))) == len(set(fine)) > len(set(coarse))
        assert (np.diff(np.bincount(fine[fine >= 0])) <= 0).all()


@pytest.mark.parametrize("count", [None, 3])
def test_levels_hold_both_the_themes_and_their_topics(device, count):
    X, truth = themes_of_topics(14 if count else 40)
    model = fit(X, count, device=device)
    assert_nested(model)
    for level in (truth // 4, truth):
        assert max(accuracy(level, each) for each in model.levels_) == 1


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([1, 2, 7, 40, 700]), st.sampled_from([None, 1, 5]), st.booleans())
def test_any_fit_has_nested_levels_and_exemplars_in_their_clusters(seed, n, count, is_graph):
    X = fuzzy_topics(n, 20, seed)[0]
    options = {"affinity": "precomputed"} if is_graph else {}
    if is_graph:
        X = kneighbors_graph(X, min(n, 10), include_self=True)
    model = fit(X + X.T if is_graph else X, count and min(count, n), **options)
    assert_nested(model)
    assert model.exemplars_.shape == (model.n_clusters_, 5)
    for label, rows in enumerate(model.exemplars_):
        assert rows[0] >= 0 and set(model.labels_[rows[rows >= 0]]) == {label}
        assert len(set(rows[rows >= 0])) == (rows >= 0).sum()


def test_a_fit_with_no_cluster_has_one_level_and_no_exemplar(device):
    model = fit(blobs([40])[0], min_cluster_size=50, device=device)
    assert model.levels_.tolist() == [[-1] * 40]
    assert model.exemplars_.shape == (0, 5)


def test_exemplars_are_the_rows_nearest_the_mean(device):
    X, _ = blobs([60, 40, 6])
    model = fit(X, device=device)
    for label, most in enumerate([5, 5, 3]):
        rows = np.flatnonzero(model.labels_ == label)
        nearest = rows[np.linalg.norm(X[rows] - X[rows].mean(axis=0), axis=1).argsort()]
        assert model.exemplars_[label].tolist() == [*nearest[:most], *[-1] * (5 - most)]


@pytest.mark.parametrize("copies", [1, 20, 100], ids=["one", "twenty", "more than a list"])
def test_near_copies_are_named_and_change_nothing(device, copies):
    rng, X = np.random.default_rng(0), fuzzy_topics(500, 6, 0)[0]
    sources = np.r_[np.arange(500), np.repeat([3, 200, 400], copies), 7]
    padded = X[sources]
    padded[500:-1] += rng.normal(0, 0.006, (3 * copies, 64))
    model, clean = fit(padded, device=device), fit(X, device=device)
    assert adjusted_rand_score(clean.labels_[sources], model.labels_) > 0.99
    assert np.array_equal(model.duplicates_ >= 0, np.isin(sources, [3, 200, 400, 7]))
    assert len(set(zip(model.duplicates_, np.where(model.duplicates_ < 0, -1, sources), strict=True))) == 5
    assert model.duplicates_.max() == 3
    assert (clean.duplicates_ == -1).all()


def test_tight_groups_that_are_the_rule_are_clusters_and_not_copies():
    X, truth = blobs([8] * 50, apart=1000)
    model = fit(X)
    assert accuracy(truth, model.labels_) == 1
    assert (model.duplicates_ == -1).all()


def test_a_count_may_exceed_the_places_that_near_copies_leave():
    X = np.repeat(blobs([60])[0], 2, axis=0) + np.random.default_rng(0).normal(0, 1e-3, (120, 32))
    assert fit(X, 100).n_clusters_ == 100


def test_a_scan_has_one_level_and_few_chance_duplicates():
    X = datasets.make("two_spheres", 3000)[0]
    model = fit(np.r_[X, X[:10] + 1e-6])
    assert model.levels_.shape == (1, 3010)
    assert np.array_equal(model.duplicates_[:10], model.duplicates_[3000:])
    assert 20 <= (model.duplicates_ >= 0).sum() < 30


def test_a_graph_has_no_duplicates():
    assert not hasattr(fit(np.ones((6, 6)), affinity="precomputed"), "duplicates_")


@pytest.mark.parametrize(
    "scene", [fuzzy_topics(400, 6, 0), datasets.make("sphere_line", 1500)], ids=["text", "scan"]
)
def test_whole_weights_act_as_repeated_rows(device, scene):
    X, weights = scene[0], np.random.default_rng(0).integers(4, size=len(scene[0]))
    weighted, repeated = fit(X, None, weights, device), fit(X.repeat(weights, axis=0), device=device)
    np.testing.assert_array_equal(weighted.labels_.repeat(weights), repeated.labels_)
    np.testing.assert_array_equal(weighted.segments_["size"], repeated.segments_["size"])
    assert accuracy(scene[1][weights == 0], weighted.labels_[weights == 0]) > 0.7
    assert (weights[weighted.exemplars_[:, 0]] > 0).all()
    assert (weighted.duplicates_[weights == 0] == -1).all()


@pytest.mark.parametrize("weight", [1e-3, 1000])
def test_shares_and_populations_find_the_same_clusters(weight):
    X, truth = blobs([100] * 3)
    weights = weight * np.random.default_rng(0).uniform(0.5, 1.5, 300)
    assert accuracy(truth, mmc_gpu.cluster(X, sample_weight=weights, device="cpu")) == 1


def test_a_heavy_row_is_a_cluster_only_if_it_stands_apart():
    X, _ = blobs([100, 100, 1])
    weights = np.where(np.isin(np.arange(201), [0, 200]), 50, 1)
    assert fit(X).labels_[-1] == -1
    assert fit(X, None, weights).labels_.tolist() == [0] * 100 + [1] * 100 + [2]


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 2], "each of the 3 rows"), ([1, -1, 1], "negative"), ([1, np.nan, 1], "NaN"), ([0] * 3, "zero")],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        fit(np.eye(3), None, weights)


def documents(n):
    """Word counts: each of five topics has 40 words of its own, and all share 2,000 rare ones."""
    rng, truth = np.random.default_rng(0), np.arange(n) % 5
    words = np.c_[40 * truth[:, None] + rng.integers(40, size=(n, 12)), rng.integers(200, 2200, (n, 4))]
    return sparse.csr_matrix((np.ones(16 * n), (np.arange(n).repeat(16), words.ravel())), (n, 2201)), truth


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_tf_idf_is_clustered_and_predicted(device, metric):
    counts, truth = documents(500)
    X = TfidfTransformer().fit_transform(counts)
    model = fit(X[:400], metric=metric, device=device)
    assert model.n_features_in_ == 2201
    assert accuracy(truth, np.r_[model.labels_, model.predict(X[400:])]) > 0.97
    np.testing.assert_array_equal(model.predict(X[400:].toarray()), model.predict(X[400:].tocoo()))
    assert model.predict(sparse.eye(1, 2201, 2200)).tolist() == [-1]  # a word that it has never seen
    with pytest.raises(ValueError, match="expecting 2201 features"):
        model.predict(X[:, :100])


def test_sparse_rows_on_the_device_give_labels_there(cupy):
    from cupyx.scipy.sparse import csr_matrix

    counts, truth = documents(300)
    assert accuracy(truth, cupy.asnumpy(labels := mmc_gpu.cluster(csr_matrix(counts), device="cuda"))) > 0.97
    assert isinstance(labels, cupy.ndarray)


def test_a_narrow_sparse_matrix_is_taken_as_it_is():
    X = blobs([50] * 3)[0]
    np.testing.assert_array_equal(fit(sparse.csc_array(X)).labels_, fit(X).labels_)


def test_hashed_words_keep_only_the_columns_in_use():
    counts, truth = documents(300)
    hashed = sparse.csr_matrix((counts.data, counts.indices * 7000, counts.indptr), (300, 2**24))
    model = fit(hashed)
    assert accuracy(truth, model.labels_) > 0.97
    assert len(pickle.dumps(model)) < 5e6


@pytest.mark.parametrize("weight", [100, 1e9, 1 / 1500])
def test_equal_weights_change_no_crossing(weight):
    X = datasets.crossing_flats(1500, 3, 4, 2, 20)[0]
    assert accuracy(fit(X).labels_, fit(X, None, weight).labels_) > 0.99


def test_shares_and_zeros_count_exactly():
    X, truth = blobs([5] * 7)
    assert accuracy(truth, fit(X, None, np.full(35, 0.1), min_cluster_size=5).labels_) == 1
    assert not fit(X[:6], None, [1, 1, 1, 0, 0, 0]).labels_.any()
