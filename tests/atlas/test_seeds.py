"""Which neighbourhoods become seeds."""

import numpy as np
import pytest

from benchmarks.scans import grid
from mmc_gpu._atlas.patches import Patch
from mmc_gpu._atlas.seeds import SIZE, find_seeds
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._search.boxes import APART
from mmc_gpu._search.ordering import spatial_order
from mmc_gpu._search.tree import tree_over
from tests.atlas.tables import cells_of, records
from tests.atlas.test_cluster import flat, scene


def dimensions(backend, X):
    cells = cells_of(backend, X[spatial_order(CpuBackend(), X)])
    seeds = find_seeds(backend, tree_over(backend, cells), [len(X)], 2, 0.0, records(backend, Patch, 0, 3))
    return backend.to_host(seeds.patches.column("dimension"))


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


def test_octaves_in_one_tree_do_not_see_each_other(backend):
    """Taken together, these lines would be a plane."""
    cells = np.concatenate(
        [np.c_[lines(1, 0) + np.array([0, at, 0]), np.full(200, at * APART)] for at in range(9)]
    )
    tree = tree_over(backend, backend.xp.asarray(cells))
    seeds = find_seeds(backend, tree, [200] * 9, 2, 0.0, records(backend, Patch, 0, 3))
    assert (seeds.counts[:, 1] > 0).all() and not seeds.counts[:, 2].any()
    assert seeds.thin_cells.tolist() == [200] * 9
