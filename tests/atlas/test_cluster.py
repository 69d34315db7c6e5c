"""The default method on scenes whose answer is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import SpectralClustering
from sklearn.datasets import make_blobs, make_circles, make_moons

import mmc_gpu
from mmc_gpu import MultiManifoldClustering, datasets
from mmc_gpu.datasets import accuracy


def flat(n, centre, *half_axes, seed=0):
    spread = np.random.default_rng(seed).uniform(-1, 1, (n, len(half_axes)))
    return np.array(centre) + spread @ np.array(half_axes, float)


def scene(*parts, noise=0.0):
    X = np.vstack(parts)
    X = X + np.random.default_rng(1).normal(0, noise, X.shape)
    return X, np.repeat(np.arange(len(parts)), [len(part) for part in parts])


def circle(n, centre, seed):
    turn = np.random.default_rng(seed).uniform(0, 2 * np.pi, n)
    return np.c_[np.cos(turn), np.sin(turn)] + centre


def test_crossing_spheres_come_apart(device):
    X, truth = datasets.make("two_spheres", 5000)
    assert accuracy(truth, mmc_gpu.cluster(X, 2, device=device)) > 0.99


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize(
    "name",
    [
        "three_planes",
        "sphere_plane",
        "sphere_line",
        "planes_lines",
        "cone_plane",
        "dollar_sign",
        "uneven_lines",
    ],
)
def test_clean_crossings(name, told):
    X, truth = datasets.make(name, 12_000)
    assert accuracy(truth, mmc_gpu.cluster(X, truth.max() + 1 if told else None, device="cpu")) > 0.99


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(10, 90), st.integers(0, 1000))
def test_planes_part_at_any_angle(degrees, seed):
    X, truth = datasets.crossing_planes(10_000, degrees, random_state=seed)
    assert accuracy(truth, mmc_gpu.cluster(X, device="cpu")) > 0.98


@pytest.mark.parametrize(
    ("name", "n"), [("two_spheres", 16_000), ("three_planes", 150_000), ("three_lines", 12_000)]
)
def test_noise_is_measured_and_survived(name, n):
    X, truth = datasets.make(name, n, noise=0.01)
    model = MultiManifoldClustering(truth.max() + 1, device="cpu").fit(X)
    assert accuracy(truth, model.labels_) > 0.97
    assert model.settings_["noise"] == pytest.approx(0.01, rel=0.25)


def test_crossing_circles_are_followed_all_the_way_round(device):
    X, truth = scene(circle(600, [0, 0], 0), circle(600, [1.1, 0], 1), noise=0.005)
    assert accuracy(truth, mmc_gpu.cluster(X, device=device)) > 0.98


def test_close_wires_are_no_ribbon(device):
    along = np.random.default_rng(0).uniform(-25, 25, (3, 400))
    wires = [np.c_[x, np.full(400, 0.9 * side), x**2 / 400] for side, x in enumerate(along)]
    X, truth = scene(*wires, noise=0.03)
    assert accuracy(truth, mmc_gpu.cluster(X, 3, device=device)) > 0.98


def test_scan_rings_are_one_ground():
    radius, turn = np.meshgrid(np.geomspace(4, 30, 30), np.linspace(0, 2 * np.pi, 1500, endpoint=False))
    rings = np.stack([radius * np.cos(turn), radius * np.sin(turn), 0 * turn], axis=-1).reshape(-1, 3)
    model = MultiManifoldClustering(device="cpu").fit(scene(rings, noise=0.003)[0])
    assert np.mean(model.labels_ == 0) > 0.98
    assert model.segments_["dimension"][0] == 2


def test_a_town_has_whole_faces_and_its_trees_are_clutter():
    X, truth = datasets.town(100_000)
    labels = mmc_gpu.cluster(X, device="cpu")
    assert accuracy(truth, labels) > 0.97
    assert np.mean(labels[truth < 0] == -1) > 0.9


def test_thousands_of_clusters_are_delivered():
    rng = np.random.default_rng(0)
    corners = 6.0 * np.stack(np.unravel_index(np.arange(2000), (20, 10, 10)), axis=1)
    frames = np.linalg.qr(rng.normal(size=(2000, 3, 3)))[0][:, :2]
    X, truth = scene(*(corners[:, None] + rng.uniform(-1, 1, (2000, 60, 2)) @ frames), noise=0.01)
    labels = mmc_gpu.cluster(X, 2000, device="cpu")
    assert len(np.unique(labels)) == 2000
    assert accuracy(truth, labels) > 0.97


def test_coplanar_patches_merge_before_near_ones(device):
    left, right = (flat(700, [x, 0, 0], [1, 0, 0], [0, 1, 0], seed=x) for x in (0, 6))
    wall = flat(700, [0, 1, 1], [1, 0, 0], [0, 0, 1], seed=1)
    X, truth = scene(np.vstack([left, right]), wall, noise=0.003)
    assert accuracy(truth, mmc_gpu.cluster(X, 2, device=device)) > 0.98


def test_a_blob_can_be_one_of_the_clusters(device):
    blob = np.random.default_rng(2).normal([0, 3, 0], 0.2, (400, 3))
    X, truth = scene(
        flat(900, [0, 0, 0], [1, 0, 0], [0, 1, 0]), flat(900, [0, 0, 0], [0, 0, 1], [0, 1, 0], seed=1), blob
    )
    assert accuracy(truth, mmc_gpu.cluster(X, 3, device=device)) > 0.97


def test_a_spare_label_splits_the_dumbbell_at_its_neck():
    X, truth = datasets.make("dumbbell_plane", 16_000)
    labels = mmc_gpu.cluster(X, 3, device="cpu")
    shares = np.array(
        [np.bincount(labels[truth == part], minlength=3) / np.sum(truth == part) for part in (0, 1)]
    )
    np.testing.assert_allclose(np.sort(shares.max(axis=0)), [0.5, 0.5, 1], atol=0.05)


@pytest.mark.parametrize("count", [1, 2, 3, 7, 15, 40, 400])
def test_any_count_is_delivered_in_falling_size(count):
    labels = mmc_gpu.cluster(datasets.make("three_planes", 1500)[0], count, device="cpu")
    sizes = np.bincount(labels)
    assert labels.dtype == np.int32
    assert len(sizes) == count
    assert sizes[-1] > 0
    assert (np.diff(sizes) <= 0).all()


@pytest.mark.parametrize(
    "axes", [[[1, 2]], [[1, 2, 3]], [[1, 0, 0], [0, 1, 0]], [[1, 0, 2, 0, 1], [0, 1, 0, 1, 0]]]
)
def test_one_exact_flat_is_one_cluster(device, axes):
    model = MultiManifoldClustering(device=device).fit(flat(3000, [5] * len(axes[0]), *axes))
    assert model.segments_[["size", "dimension"]].tolist() == [(3000, len(axes))]


def test_surfaces_are_found_in_a_hundred_noisy_dimensions():
    X, truth = datasets.make("two_spheres", 12_000)
    rng = np.random.default_rng(0)
    X = X @ np.linalg.qr(rng.normal(size=(100, 3)))[0].T + rng.normal(0, 0.005, (len(X), 100))
    assert accuracy(truth, mmc_gpu.cluster(X, 2, device="cpu")) > 0.97


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "make",
    [
        lambda seed: make_moons(1500, noise=0.05, random_state=seed),
        lambda seed: make_circles(1500, noise=0.05, factor=0.5, random_state=seed),
        lambda seed: make_blobs(900, 20, centers=5, random_state=seed),
    ],
)
def test_ordinary_data_does_as_well_as_spectral_clustering(make, seed):
    X, truth = make(seed)
    peer = SpectralClustering(truth.max() + 1, affinity="nearest_neighbors", random_state=0).fit_predict(X)
    ours = mmc_gpu.cluster(X, truth.max() + 1, device="cpu")
    assert accuracy(truth, ours) >= accuracy(truth, peer) - 0.002  # points midway can go to either side


def test_a_tight_spiral_keeps_its_arms(device):
    turn = np.linspace(1.5, 9, 100)
    arms = [turn[:, None] * np.c_[np.cos(turn + phase), np.sin(turn + phase)] for phase in (0, 2.1, 4.2)]
    X, truth = scene(*arms, noise=0.02)
    assert accuracy(truth, mmc_gpu.cluster(X, 3, device=device)) == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_rounded_ridge_still_parts_two_faces(seed):
    x, y = np.random.default_rng(seed).uniform(-1, 1, (2, 20_000))
    X = scene(np.c_[x, y, np.tan(np.radians(12)) * np.hypot(x, 0.02)], noise=0.003)[0]
    assert accuracy((x > 0).astype(int), mmc_gpu.cluster(X, device="cpu")) > 0.95


def test_a_slight_kink_parts_two_large_faces():
    x, y = np.random.default_rng(0).uniform(-8, 8, (2, 8000))
    X = scene(np.c_[x, y, np.tan(np.radians(8)) * np.maximum(x, 0)], noise=0.04)[0]
    assert accuracy((x > 0).astype(int), mmc_gpu.cluster(X, device="cpu")) > 0.95


@pytest.mark.parametrize("seed", [5, 7, 11])
def test_thick_moons_are_not_read_from_a_handful_of_patches(seed):
    X, truth = make_moons(2000, noise=0.1, random_state=seed)
    assert accuracy(truth, mmc_gpu.cluster(X, 2, device="cpu")) > 0.99


def test_one_thin_class_does_not_make_clutter_of_an_embedding():
    X, truth = make_blobs(3000, 30, centers=4, center_box=(-20, 20), random_state=0)
    thin = truth == 0
    X[thin] = X[thin].mean(axis=0) + flat(
        thin.sum(), [0] * 30, *np.random.default_rng(0).normal(size=(2, 30))
    )
    assert accuracy(truth, mmc_gpu.cluster(X, device="cpu")) > 0.99


@pytest.mark.parametrize("seed", range(2))
def test_a_spare_label_follows_a_crease_too_faint_to_part_two_pieces(seed):
    x, y = np.random.default_rng(seed).uniform(-1, 1, (2, 6000))
    X = scene(np.c_[x, y, 0.037 * np.maximum(x + y - 0.5, 0) + 0.03 * (x - y) ** 2], noise=0.0005)[0]
    model = MultiManifoldClustering(device="cpu").fit(X)
    assert model.n_clusters_ == 1
    assert accuracy((x + y > 0.5) * 1, model.cut(2)) > 0.9


def test_a_scrap_merges_before_two_floors_of_one_flat():
    floors = [flat(3000, [x, 0, 0], [1, 0, 0], [0, 1, 0]) for x in (0, 6)]
    X = scene(*floors, flat(60, [0, 0, 0.3], [0.1, 0, 0], [0, 0, 0.1]))[0]
    assert accuracy((X[:, 0] > 3) * 1, mmc_gpu.cluster(X, 2, device="cpu")) == 1


def test_segments_that_touch_merge_before_a_smaller_one_that_lies_apart():
    legs = [flat(300, [x, 0], [1, slope], seed=x) for x, slope in ((0, 2), (2, -2))]
    X, truth = scene(np.vstack(legs), flat(200, [1, -3], [0.6, 0]), noise=0.005)
    assert accuracy(truth, mmc_gpu.cluster(X, 2, device="cpu")) > 0.99


def test_a_point_far_out_along_an_axis_that_was_left_out_is_clutter(device):
    X = datasets.make("two_spheres", 3000)[0]
    X = np.c_[X, np.random.default_rng(0).normal(0, 1e-4, (3000, 9))]
    X[7, -1] = 3
    model = MultiManifoldClustering(device=device).fit(X)
    assert model.settings_["model"] == "patches"
    assert model.labels_[7] == -1
    assert np.mean(model.labels_ < 0) < 0.01
