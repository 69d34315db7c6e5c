"""Whole objects, and their table."""

import pickle

import numpy as np
import pytest

from mmc_gpu import MultiManifoldClustering, datasets
from tests.objects.scenes import NOISE, UTM, box, flown, gable, level, rolling, street


def fitted(X, **options):
    return MultiManifoldClustering(**{"device": "cpu"} | options).fit(X)


@pytest.mark.parametrize("seed", range(4))
def test_a_house_two_cars_and_two_trees_are_five_objects(seed):
    X, heights = flown(seed, rolling, street, side=50, density=10)
    model = fitted(X)
    table = model.object_table_
    assert len(table) == 5 and np.mean((model.objects_ >= 0) == (heights > 0)) > 0.998
    house, cars, trees = table[0], table[table["height"] < 2], table[1:][table["height"][1:] > 2]
    assert (house["length"], house["width"], house["height"]) == pytest.approx((15, 12, 8), abs=0.5)
    assert cars["length"] == pytest.approx([4.4] * 2, abs=0.4) and cars["width"] == pytest.approx(
        [1.8] * 2, abs=0.3
    )
    assert trees["height"] == pytest.approx([13, 9], abs=0.5)
    assert house["solid"] > 0.95 and (trees["solid"] < 0.5).all()


@pytest.mark.parametrize("heading", [0, 31, 90, 140])
def test_a_box_has_its_place_and_heading(heading):
    rng, turn = np.random.default_rng(0), np.exp(1j * np.radians(90 - heading))
    x, y = rng.uniform(-20, 20, (2, 20_000))
    local = (x - 3 + 1j * (y + 2)) / turn
    X = UTM + np.c_[x, y, gable(local.real, local.imag, 0, 0)] + rng.normal(0, NOISE, (len(x), 3))
    (house,) = fitted(X).object_table_
    assert house["centre"] - UTM == pytest.approx([3, -2, 0], abs=0.1)
    assert (house["length"], house["width"]) == pytest.approx((12, 9), abs=0.3)
    assert abs((house["heading"] - heading + 90) % 180 - 90) <= 1
    assert house["centroid"] == pytest.approx(X[X[:, 2] > UTM[2] + 1].mean(axis=0), abs=1e-6)


def test_a_chimney_is_part_of_its_house():
    def cover(x, y, rng):
        return gable(x, y, 0, 0) + box(x, y, 2, 1, 1.2, 1.2) * rng.uniform(0.5, 2.5, len(x))

    X, heights = flown(0, level, cover, side=30, density=25)
    assert np.mean(fitted(X).objects_[heights > 0] == 0) > 0.998


@pytest.mark.parametrize("seed", range(3))
def test_conifers_whose_skirts_touch_stay_apart(seed):
    def cover(x, y, rng):
        from_stem = np.hypot(x % 6 - 3, y % 6 - 3)
        is_hit = box(x, y, 0, 0, 24, 24) & (rng.random(len(x)) < 0.8)
        return is_hit * (20 - 4 * from_stem - rng.exponential(1, len(x))).clip(0)

    assert (
        14
        <= (fitted(flown(seed, level, cover, side=36, density=10)[0]).object_table_["height"] > 17).sum()
        <= 16
    )


def test_every_house_and_tree_of_a_town_is_one_object():
    X, y = datasets.town(80_000)
    objects = fitted(X).objects_
    assert (
        objects.max() + 1 == 2 * 16 and datasets.accuracy(np.where(y > 0, (y - 1) // 6, -1), objects) > 0.98
    )


def test_small_objects_are_noise_and_rows_count_by_their_weight():
    X = flown(0, rolling, street, side=50, density=10)[0]
    assert len(fitted(X, min_cluster_size=120).object_table_) == 3
    plain, doubled = fitted(X), MultiManifoldClustering(device="cpu").fit(X, sample_weight=np.full(len(X), 2))
    assert (doubled.object_table_["size"][:5] == 2 * plain.object_table_["size"]).all()


def test_both_processors_agree(device):
    X = flown(0, rolling, street, side=44, density=3)[0]
    model, expected = fitted(X, device=device), fitted(X)
    assert (model.ground_ == expected.ground_).all() and (model.objects_ == expected.objects_).all()
    np.testing.assert_allclose(model.heights_, expected.heights_, atol=1e-6)
    assert len(model.object_table_) >= 3
    for name in model.object_table_.dtype.names:
        np.testing.assert_allclose(model.object_table_[name], expected.object_table_[name], atol=1e-6)


def test_they_are_worked_out_on_demand_and_pickled_and_refitted():
    model = fitted(X := flown(0, rolling, street, side=50)[0])
    assert not model._derived
    objects = model.objects_
    assert (pickle.loads(pickle.dumps(model)).objects_ == objects).all()
    assert len(model.fit(X[:5000]).objects_) == 5000
