"""The GPU branch of the FAISS search."""

import sys
from contextlib import nullcontext

import numpy as np
import pytest
from scipy.spatial import KDTree

from mmc_gpu._backends import faiss_search
from mmc_gpu._backends.select import select_backend
from mmc_gpu._search import neighbors

K = 10


@pytest.fixture
def faiss(request, cupy, monkeypatch):
    if request.node.get_closest_marker("gpu"):
        faiss = pytest.importorskip("faiss")
        if not faiss.get_num_gpus():
            pytest.skip("needs faiss-gpu")
        return faiss
    from tests.emulator import faiss_gpu

    monkeypatch.setitem(sys.modules, "faiss", faiss_gpu.module())
    monkeypatch.setattr(faiss_search, "trial_failure", lambda device: None)
    return sys.modules["faiss"]


def recall(X, points):
    with select_backend("cuda", X) as backend:
        ids, _ = neighbors.build_index(backend, X, "faiss").query(X, K)
        assert backend.libraries["neighbors"].startswith("faiss")
        found = backend.to_host(ids)
    return (found[:, :, None] == KDTree(points).query(points, K)[1][:, None]).any(axis=2).mean()


@pytest.mark.parametrize("dimension", [3, 40])
def test_search_runs_on_the_arrays_device_and_the_callers_stream(faiss, cupy, dimension):
    points = np.random.default_rng(0).normal(size=(500, dimension)).astype(np.float32)
    with cupy.cuda.Device(cupy.cuda.runtime.getDeviceCount() - 1), cupy.cuda.Stream(non_blocking=True):
        assert recall(cupy.asarray(points), points) == 1


def test_neighbours_survive_far_from_the_origin(faiss, cupy):
    patch = np.random.default_rng(0).uniform(0, 1, (400, 3)) * [1, 1, 0.01]
    points = np.vstack([patch - 500, patch + 500])
    assert recall(cupy.asarray(points), points) == 1


def test_the_inverted_file(faiss, cupy, monkeypatch):
    monkeypatch.setattr(neighbors, "_MOST_EXACT_POINTS", 100)
    generator = np.random.default_rng(0)
    points = (generator.normal(size=(1000, 4)) @ generator.normal(size=(4, 32))).astype(np.float32)
    with cupy.cuda.Stream(non_blocking=True):
        assert recall(cupy.asarray(points), points) >= 0.95


def test_too_many_neighbours_raise_instead_of_aborting(faiss, cupy):
    points = cupy.asarray(np.random.default_rng(0).normal(size=(2100, 3)))
    with select_backend("cuda", points) as backend, pytest.raises(RuntimeError, match="at most 2048"):
        neighbors.build_index(backend, points, "faiss").query(points[:2], 2049)


def test_a_build_that_sees_no_gpu_is_named(faiss, cupy, monkeypatch):
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 0)
    with pytest.raises(RuntimeError, match="sees no GPU"):
        recall(cupy.ones((20, 3)), None)


@pytest.mark.parametrize(("scratch", "fits"), [(2**18, True), (2**29, False)])
def test_queries_are_batched_to_the_scratch_and_a_lack_of_it_is_named(
    request, faiss, cupy, monkeypatch, scratch, fits
):
    if request.node.get_closest_marker("gpu"):
        pytest.skip("only the stand-in has so little memory")
    monkeypatch.setattr(neighbors, "_MOST_EXACT_POINTS", 100)
    monkeypatch.setattr(faiss_search, "_SCRATCH_BYTES", scratch)
    monkeypatch.setattr(faiss.GpuIndexIVFFlat, "free_bytes", 2**18)
    points = np.random.default_rng(0).normal(size=(1000, 32)).astype(np.float32)
    with nullcontext() if fits else pytest.raises(MemoryError, match="FAISS is out of GPU memory"):
        assert recall(cupy.asarray(points), points) > 0.8
