"""Manifolds that cross in many dimensions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmc_gpu
from mmc_gpu import MultiManifoldClustering
from mmc_gpu._tangents.flats import fit_flats
from mmc_gpu._tangents.mixture import COUNTED_AXES, claim, grow_mixture
from mmc_gpu.datasets import accuracy, crossing_flats
from mmc_gpu.kernels.tangents import TAILS
from tests.themes.test_themes import flat_topics


@pytest.mark.parametrize("d", [6, 70])
def test_a_flat_has_the_axes_and_the_noise_of_its_points(backend, d):
    X = crossing_flats(40, 1, 4, 0, d, noise=0.01)[0]
    members = np.r_[np.arange(40), -1, -1].astype(np.int32)[None]
    flat = fit_flats(backend, backend.xp.asarray(X, np.float32), backend.xp.asarray(members))
    _, spreads, axes = np.linalg.svd(X - X.mean(axis=0))
    assert int(flat.ranks[0]) == 4
    np.testing.assert_allclose(backend.to_host(flat.variances)[0, :4], spreads[:4] ** 2 / 40, rtol=1e-3)
    np.testing.assert_allclose(abs(backend.to_host(flat.bases)[0, :4] @ axes[:4].T), np.eye(4), atol=1e-4)
    assert float(flat.noises[0]) == pytest.approx(1e-4, rel=0.3)


@pytest.mark.parametrize("d", [5, 45])
def test_each_point_takes_the_likeliest_flat_on_offer(backend, d):
    xp, rng = backend.xp, np.random.default_rng(0)
    X, truth = crossing_flats(120, 4, 3, 2, d, noise=0.05)
    X, ids, homes = (
        X.astype(np.float32),
        rng.integers(120, size=(120, 5), dtype=np.int32),
        truth.astype(np.int32),
    )
    flats = fit_flats(backend, xp.asarray(X), xp.asarray(np.argsort(truth).reshape(4, 30).astype(np.int32)))
    nowhere = xp.full(120, -1, xp.int32)
    found = claim(backend, xp.asarray(X), xp.asarray(ids), xp.asarray(homes), nowhere, flats, xp.ones(4))

    costs, counted = np.empty((120, 4)), min(d, COUNTED_AXES)
    for at in range(4):
        rank, noise = int(flats.ranks[at]), float(flats.noises[at])
        basis, variances = (backend.to_host(each)[at, :rank] for each in (flats.bases, flats.variances))
        offsets = X.astype(float) - backend.to_host(flats.centres)[at]
        across = np.square(offsets - offsets @ basis.T @ basis).sum(axis=1) / (d - rank) / noise
        distances = np.square(offsets @ basis.T) @ (1 / variances) + (counted - rank) * across
        volume = np.log(variances).sum() + (counted - rank) * np.log(noise)
        costs[:, at] = np.where(
            (homes[ids] == at).any(axis=1), volume + (counted + TAILS) * np.log1p(distances / TAILS), 1e300
        )
    assert np.array_equal(backend.to_host(found.homes), costs.argmin(axis=1))
    np.testing.assert_allclose(backend.to_host(found.margins), np.diff(np.sort(costs))[:, 0], atol=0.01)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(4, 10), st.integers(1, 2), st.sampled_from([20, 150]), st.integers(0, 1000))
def test_flats_of_any_dimension_come_apart(dimension, own, d, seed):
    X, truth = crossing_flats(2400, 3, dimension, dimension - own, d, random_state=seed)
    model = MultiManifoldClustering(3, device="cpu").fit(X)
    assert accuracy(truth, model.labels_) > 0.95
    assert model.segments_["dimension"].tolist() == [dimension] * 3


@pytest.mark.parametrize("count", [None, 3])
def test_crossings_come_apart_on_every_back_end(device, count):
    X, truth = crossing_flats(500, 3, 4, 2, 12)
    model = MultiManifoldClustering(count, device=device).fit(X[:450])
    assert model.settings_["model"] == "tangents"
    assert accuracy(truth, np.r_[model.labels_, model.predict(X[450:])]) > 0.97
    assert 0.5 < model.probabilities_.mean() < 1
    assert (model.predict(X[:1] + 0.3) < 0) == (count is None)


@pytest.mark.parametrize(
    ("count", "dimension", "shared", "options"),
    [(20, 2, 0, {}), (8, 3, 2, {}), (4, 5, 3, {"bend": 0.3}), (4, 8, 6, {"noise": 0.02})],
)
def test_many_bent_and_noisy_manifolds_need_no_count(count, dimension, shared, options):
    X, truth = crossing_flats(3200, count, dimension, shared, 80, **options)
    assert accuracy(truth, mmc_gpu.cluster(X, device="cpu")) > 0.95


def test_points_off_every_flat_are_clutter():
    X = crossing_flats(1500, 3, 5, 3, 40)[0]
    X[:10] += np.random.default_rng(0).normal(0, 0.1, (10, 40))
    labels = mmc_gpu.cluster(X, device="cpu")
    assert (labels[:10] == -1).all()
    assert np.mean(labels[10:] == -1) < 0.01


@pytest.mark.parametrize("count", [1, 2, 9, 200])
def test_any_count_is_delivered(count):
    assert len(set(mmc_gpu.cluster(crossing_flats(900, 3, 4, 2, 30)[0], count, device="cpu"))) == count


def test_blobs_in_a_flat_of_their_own_are_no_manifolds():
    rng = np.random.default_rng(0)
    blobs = rng.normal(size=(1200, 9)) + 6 * np.eye(9)[np.arange(1200) % 4]
    model = MultiManifoldClustering(device="cpu").fit(blobs @ rng.normal(size=(9, 60)))
    assert model.settings_["model"] == "neighbors"


def test_lumps_that_are_thin_in_different_dimensions_are_no_manifolds():
    """As UMAP's output is."""
    rng = np.random.default_rng(0)
    spreads = [np.where(np.arange(5) <= lump % 4, 1, 0.25) for lump in range(24)]
    X = np.vstack([rng.normal(rng.normal(0, 30, 5), spread, (80, 5)) for spread in spreads])
    model = MultiManifoldClustering(device="cpu").fit(X)
    assert model.settings_["model"] == "neighbors"
    assert accuracy(np.arange(len(X)) // 80, model.labels_) > 0.9


def test_points_whose_flats_all_starved_still_get_a_label():
    X, truth = crossing_flats(20_000, 3, 4, 2, 30)
    specks = np.random.default_rng(0).normal(0, 20, (40, 1, 30)) + X[:33] / 100
    model = MultiManifoldClustering(device="cpu").fit(np.vstack([X, *specks]))
    assert model.settings_["model"] == "tangents"
    assert accuracy(truth, model.labels_[:20_000]) > 0.98
    assert model.cut(3).min() == 0


def test_points_left_with_no_flat_take_the_nearest(device, monkeypatch):
    def starving(*arguments):
        flats, claims = grow_mixture(*arguments)
        claims.homes[::20] = -1
        return flats, claims

    monkeypatch.setattr("mmc_gpu._tangents.route.grow_mixture", starving)
    X, truth = crossing_flats(450, 3, 4, 2, 12)
    model = MultiManifoldClustering(3, device=device).fit(X)
    assert model.settings_["model"] == "tangents"
    assert accuracy(truth, model.labels_) > 0.95
    assert set(model.cut(1)) == {0}


@pytest.mark.parametrize("seed", range(3))
def test_one_flat_does_not_join_two_small_groups_across_a_gap(seed):
    X, truth = flat_topics([1500] + [25] * 12, 6, 2, 0.005, seed)
    model = MultiManifoldClustering(device="cpu").fit(X)
    assert model.settings_["model"] == "tangents"
    assert len(set(zip(truth[model.labels_ >= 0], model.labels_[model.labels_ >= 0], strict=True))) == 13
    assert model.n_clusters_ == 13
    assert accuracy(truth, model.predict(X + 1e-4)) > 0.98


def test_noisy_flats_are_parted_though_their_links_pass_a_tenth():
    X, truth = crossing_flats(3000, 5, 10, 8, 100, noise=0.02, random_state=7)
    assert accuracy(truth, mmc_gpu.cluster(X, device="cpu")) > 0.96
