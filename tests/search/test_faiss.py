"""FAISS on the CPU, and what both processors share. The GPU calls are in test_faiss_gpu.py."""

import sys

import numpy as np
import pytest
from scipy.spatial import cKDTree

from mmc_gpu import annular_graph
from mmc_gpu._backends import faiss_search
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._cloud.prepare import prepare
from mmc_gpu._search import neighbors
from mmc_gpu._search.neighbors import build_index, nearest_others


@pytest.fixture
def faiss():
    return pytest.importorskip("faiss")


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr(neighbors, "_MOST_EXACT_POINTS", 100)


def embeddings(n):
    rng = np.random.default_rng(0)
    return (rng.normal(size=(n, 5)) @ rng.normal(size=(5, 32))).astype(np.float32)


def recall(ids, truth):
    return (ids[:, :, None] == truth[:, None]).any(axis=2).mean()


def test_recall_across_a_kilometre_of_utm(faiss):
    rng = np.random.default_rng(0)
    corners = np.outer([0, 300, 550, 998], [1, 1, 0]) + np.array([5e5, 5e6, 100])
    X = (corners[:, None] + rng.random((4, 1600, 3)) * [2, 2, 0.02]).reshape(-1, 3)  # 400 points per m2
    backend = CpuBackend()
    points = prepare(backend, X).points
    truth = cKDTree(points).query(points, 21)[1][:, 1:]
    assert recall(nearest_others(backend, points, 20, "faiss")[0], truth) > 0.999
    assert backend.libraries["neighbors"] == "faiss"


@pytest.mark.parametrize("dim", [3, 32])
def test_faiss_gives_the_same_graph(faiss, dim):
    X, options = embeddings(400)[:, :dim], {"k_plus": 30, "k_minus": 10, "kappa": 8, "alpha": 30}
    graph = annular_graph(X, neighbors="faiss", device="cpu", **options)
    assert graph.nnz > 400
    assert (graph != annular_graph(X, device="cpu", **options)).nnz == 0


@pytest.mark.parametrize(("method", "library"), [("faiss", "faiss ivf"), ("auto", "inverted file")])
def test_large_inputs_are_searched_approximately_and_recall_is_reported(
    faiss, small_is_large, method, library
):
    points = embeddings(6000)
    index = build_index(CpuBackend(), points, method)
    measured = recall(index.query(points, 32)[0][:, 1:], cKDTree(points).query(points, 32)[1])
    assert 0.94 < measured < 1
    assert index.recall == pytest.approx(measured, abs=0.02)
    assert index.library.startswith(library)


@pytest.mark.parametrize("method", ["faiss", "auto"])
def test_padded_ids_never_come_out(faiss, small_is_large, method):
    points = embeddings(2000)
    index = build_index(CpuBackend(), points, method)
    index.probes = 1  # then the probed cells hold far fewer than 1,000 points
    ids, squared = index.query(points[:5], 1000)
    assert ids.min() >= 0
    np.testing.assert_allclose(squared, cKDTree(points).query(points[:5], 1000)[0] ** 2, rtol=1e-5)


def test_without_faiss_auto_has_its_own_file_and_faiss_raises(backend, monkeypatch, small_is_large):
    monkeypatch.setitem(sys.modules, "faiss", None)
    points = embeddings(600) + np.float32(300) * (np.arange(600) % 2)[:, None].astype(np.float32)
    index = build_index(backend, backend.xp.asarray(points))
    ids = backend.to_host(index.query(backend.xp.asarray(points), 10)[0])
    assert index.library.startswith("inverted file")
    assert recall(ids, cKDTree(points).query(points, 10)[1]) > 0.95
    package = "faiss-cpu" if backend.name == "cpu" else "faiss-gpu"
    with pytest.raises(RuntimeError, match=rf"FAISS cannot run.*install {package}.*neighbors='exact'"):
        build_index(backend, backend.xp.asarray(points), "faiss")


@pytest.mark.parametrize(
    ("search", "failure"),
    [("None", None), ("sys.stderr.write('assertion failed\\n') and os._exit(134)", "assertion failed")],
)
def test_a_build_that_dies_takes_only_the_trial_process(monkeypatch, tmp_path, search, failure):
    build = f"import os, sys\nStandardGpuResources = object\nknn_gpu = lambda *arguments, device: {search}"
    (tmp_path / "faiss.py").write_text(build)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert faiss_search.trial_failure.__wrapped__(0) == failure
