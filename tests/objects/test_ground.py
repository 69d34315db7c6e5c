"""The ground and the heights, on landforms whose ground is known."""

import numpy as np
import pytest

from mmc_gpu import MultiManifoldClustering, datasets
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._objects.ground import Scan, find_ground
from mmc_gpu._objects.plan import choose_cells
from tests.objects.scenes import LANDFORMS, NOISE, UTM, box, flown, level, rolling, village


def fitted(X, **options):
    return MultiManifoldClustering(**{"device": "cpu"} | options).fit(X)


@pytest.mark.parametrize("seed", range(1, 3))
@pytest.mark.parametrize("name", LANDFORMS)
def test_landforms_are_ground_and_what_stands_on_them_is_not(name, seed):
    X, heights = flown(seed, *LANDFORMS[name])
    model = fitted(X)
    assert model.ground_[heights == 0].mean() > 0.99
    # A bridge runs on into the ground, so the border lies some way in from each end.
    assert model.ground_[abs(heights) > (5 if name == "a bridge" else 0.8)].mean() < 0.01
    assert np.quantile(abs(model.heights_[heights == 0]), 0.98) < 0.25


@pytest.mark.parametrize(
    "name", ["a cutting", "a warehouse", "a courtyard", "a forest on a slope", "false echoes"]
)
def test_heights_are_above_the_ground_that_is_hidden(name):
    X, heights = flown(1, *LANDFORMS[name])
    errors = fitted(X).heights_ - heights
    assert np.quantile(abs(errors[heights != 0]), 0.9) < 0.3
    assert abs(np.median(errors[heights == 0])) < NOISE / 2


@pytest.mark.parametrize("density", [0.5, 60])
def test_no_density_is_assumed(density):
    X, heights = flown(0, rolling, village, side=70, density=density)
    assert np.mean(fitted(X).ground_ == (heights == 0)) > 0.995


@pytest.mark.parametrize("density", [130, 250, 1600, 10_000])
def test_noise_that_is_wider_than_the_spacing_is_not_taken_for_steps(density):
    side = (60_000 / density) ** 0.5
    X, heights = flown(0, rolling, lambda x, y, rng: 1.5 * box(x, y, 0, 0, side / 5, side / 4), side, density)
    assert np.mean(fitted(X).ground_ == (heights == 0)) > 0.995


def test_a_thinly_scanned_forest_is_no_noisy_ground():
    def canopy(x, y, rng):
        return (rng.random(len(x)) < 0.9) * abs(rng.normal(14, 5, len(x)))

    X, heights = flown(0, level, canopy, side=200, density=1)
    is_ground = fitted(X).ground_
    assert is_ground[heights == 0].mean() > 0.98 and is_ground[heights > 1].mean() < 0.002


@pytest.mark.parametrize("unit", [1e-3, 1 / 0.3048, 1000])
def test_no_unit_is_assumed(unit):
    X = flown(0, rolling, village, side=70)[0] - UTM
    metres, other = fitted(X), fitted(X * unit)
    assert np.mean(metres.ground_ == other.ground_) > 0.999
    assert np.quantile(abs(other.heights_ / unit - metres.heights_), 0.99) < NOISE


def test_the_order_of_the_rows_their_copies_and_a_count_change_nothing():
    X = flown(0, rolling, village, side=70)[0]
    rows = np.r_[np.random.default_rng(0).permutation(len(X)), :500]
    first, second = fitted(X), fitted(X[rows], n_clusters=2)
    assert (first.ground_[rows] == second.ground_).all() and (first.heights_[rows] == second.heights_).all()


@pytest.mark.parametrize("options", [{"dimensions": (1,)}, {"affinity": "neighbors"}])
def test_there_is_ground_without_faces_too(options):
    X, heights = flown(0, rolling, village, side=70, density=2)
    assert np.mean(fitted(X, **options).ground_ == (heights == 0)) > 0.99


def test_a_thin_diagonal_corridor_and_a_far_stray_need_no_raster():
    rng = np.random.default_rng(0)
    along, across = rng.uniform([0, -5], [5000, 5], (100_000, 2)).T
    heights = 5.0 * ((along % 100 < 8) & (abs(across) < 3))
    X = np.c_[along + across, along - across, np.sin(along / 60) + heights] + rng.normal(
        0, NOISE, (len(along), 3)
    )
    model = fitted(np.r_[X, [[1e12, -1e12, 1e9]]])
    assert np.mean(model.ground_[:-1] == (heights == 0)) > 0.995 and np.isfinite(model.heights_).all()


rng = np.random.default_rng(0)
ODD = {
    "one place": np.ones((30, 3)),
    "two points": np.eye(3)[:2],
    "an upright line": np.outer(rng.random(200), [0, 0, 1]),
    "a level line": np.outer(rng.random(200), [1, 1, 0]),
    "an exact floor": rng.random((2000, 3)) * [1, 1, 0],
    "a wall": rng.random((2000, 3)) * [1, 0, 1],
    "columns": np.mgrid[:12, :12, :8].reshape(3, -1).T.astype(float),
    "a blob": rng.normal(size=(1000, 3)),
    "spheres": datasets.make("two_spheres", 3000)[0],
}


@pytest.mark.parametrize("name", ODD)
def test_any_cloud_gives_results_that_agree(name):
    model = fitted(X := ODD[name])
    assert model.ground_.dtype == bool and model.ground_.shape == model.heights_.shape == X.shape[:1]
    assert np.isfinite(model.heights_).all() and (model.objects_[model.ground_] == -1).all()
    assert model.object_table_["size"].tolist() == np.bincount(model.objects_ + 1)[1:].tolist()
    assert name != "an exact floor" or model.ground_.all()


@pytest.mark.parametrize("name", ["ground_", "heights_", "objects_", "object_table_"])
@pytest.mark.parametrize(
    ("d", "metric", "cause"), [(2, "euclidean", "three dimensions"), (3, "cosine", "cosine")]
)
def test_where_there_is_no_up_the_attributes_say_why(name, d, metric, cause):
    model = fitted(rng.normal(size=(100, d)), metric=metric)
    assert not hasattr(model, name)
    with pytest.raises(AttributeError, match=cause):
        getattr(model, name)


def test_wider_cells_and_borrowed_points_give_the_cpus_ground(backend):
    X = flown(0, level, lambda x, y, rng: 0.6 * box(x, y, 0, 0, 0.4, 0.4), side=1.6, density=1000)[0] - UTM

    def ground_on(backend):
        xp = backend.xp
        scan = Scan(xp.asarray(X), xp.zeros(len(X), xp.int32), xp.full(1, NOISE), borrowed=200)
        side, cells = choose_cells(backend, scan.points)
        found = find_ground(backend, scan, side, cells)
        assert found.side > side
        return backend.to_host(found.is_ground), backend.to_host(found.heights)

    (is_ground, heights), expected = ground_on(backend), ground_on(CpuBackend())
    assert np.array_equal(is_ground, expected[0]) and heights == pytest.approx(expected[1], abs=1e-9)
    assert np.mean(is_ground == (X[:, 2] < 0.3)) > 0.99
