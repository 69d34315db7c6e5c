import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from mmc_gpu._arrays.draws import uniform
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._backends.lloyd import Pace, lloyd
from mmc_gpu._spectral import seeding
from mmc_gpu._spectral.kmeans import kmeans
from mmc_gpu.datasets import accuracy


def test_draws_are_uniform_and_the_same_on_every_back_end(backend):
    draws = backend.to_host(uniform(backend, 4000, 7, 1))
    assert np.array_equal(draws, uniform(CpuBackend(), 4000, 7, 1))
    assert np.abs(np.sort(draws) - np.linspace(0, 1, 4000)).max() < 0.03
    assert abs(np.corrcoef(draws, uniform(CpuBackend(), 4000, 7, 2))[0, 1]) < 0.05


def test_separate_blobs_are_found_from_a_sample(backend):
    rows, truth = make_blobs([1500, 200, 40], centers=[[0, 0], [20, 0], [0, 40]], random_state=0)
    assert accuracy(truth, backend.to_host(kmeans(backend, backend.xp.asarray(rows), 3, 0))) == 1


def test_no_cluster_is_empty_when_rows_repeat(backend):
    rows = backend.xp.asarray(np.repeat([[0.0, 1.0], [1.0, 0.0]], 4, axis=0))
    assert np.unique(backend.to_host(kmeans(backend, rows, 5, 0, restarts=1))).tolist() == [0, 1, 2, 3, 4]


def test_one_seed_gives_one_result_on_rows_with_no_clusters(backend):
    rows = backend.xp.asarray(np.random.default_rng(0).random((300, 8)))
    first, again, other = (backend.to_host(kmeans(backend, rows, 12, seed, restarts=1)) for seed in (3, 3, 4))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def blobs(offset=0.0):
    generator = np.random.default_rng(0)
    return generator.normal(size=(400, 3)) + 3 * generator.integers(2, size=(400, 3)) + offset


@pytest.mark.parametrize(("offset", "pace"), [(0, Pace(1, 3000)), (1e8, Pace(12, 10**6))])
def test_lloyd_finds_the_best_of_scikit_learns_runs_at_any_pace(backend, offset, pace):
    rows = blobs(offset)
    starts = rows[:36].reshape(3, 12, 3)
    fits = [KMeans(12, init=each, n_init=1).fit(rows) for each in starts]
    labels = lloyd(backend, backend.xp.asarray(rows), backend.xp.asarray(starts), pace)
    assert labels.dtype == np.int32
    assert len({fit.inertia_ for fit in fits}) == 3
    assert labels.tolist() == min(fits, key=lambda fit: fit.inertia_).labels_.tolist()


def test_lloyd_survives_a_centre_that_wins_nothing(backend):
    rows, centres = backend.xp.asarray([[0.0], [1.0], [9.0]]), backend.xp.asarray([[0.0], [100.0], [8.0]])
    assert lloyd(backend, rows, centres[None], Pace(1, 100)).tolist() == [0, 0, 2]


def test_every_start_has_a_centre_in_each_blob(backend):
    places = np.linspace(-0.9, 0.9, 6)
    rows, _ = make_blobs(
        [150, 40, 5, 5, 2, 1], centers=np.c_[places, places**2], cluster_std=1e-3, random_state=0
    )
    starts = backend.to_host(seeding.spread_centres(backend, backend.xp.asarray(rows), 6, 0, 5))
    np.testing.assert_allclose(np.sort(starts[:, :, 0]), [places] * 5, atol=0.01)
    assert len(np.unique(starts, axis=0)) == 5


@pytest.mark.parametrize("seed", range(4))
def test_small_clusters_are_found_among_many_large_ones(seed):
    rng, sizes = np.random.default_rng(seed), np.r_[[1000] * 32, [30] * 8]
    truth = rng.permutation(np.repeat(np.arange(40), sizes))
    rows = (np.eye(40) / np.sqrt(sizes))[truth] + rng.normal(0, 1e-4, (len(truth), 40))
    assert accuracy(truth, kmeans(CpuBackend(), rows, 40, seed, restarts=2)) == 1
