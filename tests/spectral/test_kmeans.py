import numpy as np
from sklearn.datasets import make_blobs

from mmc_gpu._arrays.draws import uniform
from mmc_gpu._backends.cpu import CpuBackend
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
