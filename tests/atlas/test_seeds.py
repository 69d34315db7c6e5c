"""Which neighbourhoods become seeds."""

import numpy as np
import pytest

from benchmarks.scans import grid
from mmc_gpu._atlas.seeds import SIZE, find_seeds
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._search.ordering import spatial_order
from tests.atlas.test_cluster import flat, scene


def dimensions(backend, X):
    points = backend.xp.asarray(X)
    seeds = find_seeds(backend, points[spatial_order(backend, points)], 2, "exact")[0]
    return backend.to_host(seeds.dimensions)


def lines(count, apart, length=200):
    points = grid(np.arange(length, dtype=float), apart * np.arange(count), np.zeros(1))
    return scene(points, noise=0.02)[0]


def test_a_line_and_a_plane_get_seeds_of_their_own_dimension(backend):
    assert set(dimensions(backend, lines(1, 0))) == {1}
    assert set(dimensions(backend, lines(20, 1.0, 20))) == {2}


def test_a_blob_gets_no_seed_by_luck():
    assert not len(dimensions(CpuBackend(), np.random.default_rng(0).normal(size=(3000, 3))))


def test_a_ribbon_is_no_surface():
    ribbon = scene(flat(1000, [0, 0, 0], [500, 0, 0], [0, 2.5, 0]), noise=0.02)[0]
    assert np.mean(dimensions(CpuBackend(), ribbon) == 2) < 0.4


def test_two_lines_make_no_plane():
    assert 2 not in dimensions(CpuBackend(), lines(2, 3.0))


@pytest.mark.parametrize("count", [3, 5])
def test_curves_side_by_side_come_before_their_sheet(count):
    assert set(dimensions(CpuBackend(), lines(count, 4.6))) == {1}


def test_a_large_smooth_surface_takes_few_seeds():
    plane = scene(flat(40_000, [0, 0, 0], [1, 0, 0], [0, 1, 0]), noise=1e-4)[0]
    assert 0 < len(dimensions(CpuBackend(), plane)) < len(plane) / (1.5 * SIZE)
