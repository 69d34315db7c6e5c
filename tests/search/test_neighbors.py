import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._backends.select import select_backend
from mmc_gpu._search import cells, neighbors, sweep
from mmc_gpu._search.exhaustive import ExhaustiveIndex
from mmc_gpu._search.neighbors import build_index, nearest_others, self_first
from mmc_gpu._search.screen import ScreenedIndex

UTM = np.array([5e5, 5e6, 100.0])
ECEF = np.array([4.2e6, 0.8e6, 4.7e6])


def search(backend, points, queries, k):
    index = build_index(backend, backend.xp.asarray(points), "exact")
    ids, squared = index.query(backend.xp.asarray(queries), k)
    assert (ids.dtype, squared.dtype) == (np.int32, np.float32)
    return backend.to_host(ids), backend.to_host(squared)


def assert_exact(backend, points, queries, k):
    ids, squared = search(backend, points, queries, k)
    truth = cdist(queries, points, "sqeuclidean")
    np.testing.assert_allclose(squared, np.sort(truth, axis=1)[:, :k], rtol=1e-6)
    np.testing.assert_allclose(squared, np.take_along_axis(truth, ids, axis=1), rtol=1e-6)
    assert (np.diff(np.sort(ids, axis=1), axis=1) > 0).all()


@pytest.mark.parametrize(
    ("n", "dim", "k"),
    [
        (1, 3, 1),
        (5, 1, 5),
        (17, 2, 3),
        (700, 3, 32),
        (300, 3, 33),
        (100, 3, 100),
        (300, 16, 9),
        (500, 17, 7),
        (9, 60, 9),
    ],
)
def test_search_is_exact(backend, n, dim, k):
    rng = np.random.default_rng(n)
    points, queries = (rng.random((count, dim), dtype=np.float32) for count in (n, 19))
    assert_exact(backend, points, 1.2 * queries, k)


@pytest.mark.parametrize("offset", [UTM, ECEF])
def test_a_geographic_offset_changes_no_neighbour(backend, offset):
    points = np.random.default_rng(0).integers(2**20, size=(400, 3)) / 2**20  # the shift is exact
    plain, shifted = (search(backend, X, X[:20], 10) for X in (points, points + offset))
    np.testing.assert_array_equal(plain, shifted)


@pytest.mark.parametrize("dim", [3, 24])
def test_dense_spots_far_apart_and_an_outlier(backend, dim):
    rng = np.random.default_rng(0)
    spots = [rng.random(dim) * 1000 + size * rng.random((100, dim)) for size in (0.01, 1.3, 170)]
    points = np.concatenate([np.full((1, dim), 1e15), *spots]).astype(np.float32)
    assert_exact(backend, points, points[::12], 6)


def test_ties_are_settled_as_on_the_cpu(backend):
    grid = np.indices((7, 7, 7)).reshape(3, -1).T.astype(float)
    np.testing.assert_array_equal(
        search(backend, grid, grid[::20], 40), search(CpuBackend(), grid, grid[::20], 40)
    )


@pytest.mark.parametrize("dim", [2, 20])
def test_self_is_removed_by_id_among_duplicates(backend, dim):
    points = np.random.default_rng(0).random((6, dim))[np.r_[:6, [0] * 7, 1]]
    ids, squared = map(backend.to_host, nearest_others(backend, backend.xp.asarray(points), 4))
    assert (ids != np.arange(14)[:, None]).all()
    np.testing.assert_allclose(squared, np.sort(cdist(points, points, "sqeuclidean"))[:, 1:5], rtol=1e-6)


def test_self_moves_to_the_front_or_pushes_out_the_last(backend):
    xp = backend.xp
    ids = xp.asarray([[0, 5, 6], [5, 1, 6], [5, 6, 7]], dtype=xp.int32)
    squared = xp.asarray([[0, 1, 2], [0, 0, 2], [1, 2, 3]], dtype=xp.float32)
    ids, squared = map(backend.to_host, self_first(backend, xp.arange(3, dtype=xp.int32), ids, squared))
    assert ids.tolist() == [[0, 5, 6], [1, 5, 6], [2, 5, 6]]
    assert squared.tolist() == [[0, 1, 2], [0, 0, 2], [0, 1, 2]]


@pytest.mark.parametrize("dim", [3, 20])
def test_no_queries_and_bad_requests(backend, dim):
    points = np.eye(3, dim)
    assert search(backend, points, points[:0], 2)[0].shape == (0, 2)
    with pytest.raises(ValueError, match="4 neighbours among 3"):
        search(backend, points, points, 4)
    with pytest.raises(ValueError, match="neighbors must be one of"):
        build_index(backend, backend.xp.asarray(points), "annoy")


def test_scattered_queries_are_answered_in_their_own_order(backend):
    points, queries = np.random.default_rng(0).random((2, 260, 2))
    assert_exact(backend, points[:20], queries, 2)


def test_a_deep_tree_matches_scipy():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((80_000, 3)) ** 3  # the spacing varies a thousandfold
    queries = points[::16]
    squared = search(CpuBackend(), points, queries, 12)[1]
    np.testing.assert_allclose(squared, cKDTree(points).query(queries, 12)[0] ** 2, rtol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(1, 400), st.sampled_from([2, 3, 17]), st.sampled_from([1, 3, 1000]), st.data())
def test_search_is_exact_on_quantised_clouds(n, dim, levels, data):
    rng = np.random.default_rng(n)
    points, queries = (rng.integers(levels, size=(count, dim)).astype(float) for count in (n, 70))
    assert_exact(CpuBackend(), points, queries, data.draw(st.integers(1, n)))


def test_looking_up_known_points_takes_one_pass():
    backend, passes = CpuBackend(), []
    points = np.random.default_rng(0).standard_normal((300, 20), dtype=np.float32)

    def nominate(points, queries, k):
        passes.append(queries)
        return np.argsort(cdist(queries, points))[:, :k]

    ids, _ = ExhaustiveIndex(backend, points, nominate, "numpy").query(points, 1)
    assert (ids.ravel().tolist(), len(passes)) == (list(range(300)), 1)


@pytest.mark.gpu
def test_neighbour_tables_past_two_billion_entries():
    import cupy

    with select_backend("cuda") as backend:
        if backend.free_bytes() < 24 * 2**30:
            pytest.skip("needs 24 GiB of device memory")
        line = cupy.arange(2**26 + 64.0)[:, None]
        ids, _ = build_index(backend, line).query(line, 32)
        for row in (2**26 - 1, 2**26, 2**26 + 40):  # their entries lie on both sides of 2**31
            assert sorted(backend.to_host(ids[row])) == list(range(row - 16, row + 16))


def test_an_inverted_file_is_exact_in_the_cells_that_it_probes(backend):
    xp, X = backend.xp, np.random.default_rng(0).normal(size=(700, 20)).astype(np.float32)
    file = cells.CellFile(backend, xp.asarray(X), xp.asarray(X), 6)
    assert (backend.to_host(file.search(xp.asarray(X), 5, 6)[0]) == np.argsort(cdist(X, X))[:, :5]).all()
    whole_cell = backend.to_host(file.search(xp.asarray(X[:1]), 700, 1)[0])[0]
    assert whole_cell[0] == 0 and 30 < (whole_cell >= 0).sum() == len(set(whole_cell)) - 1 < 400


@pytest.mark.parametrize("most_exact", [100, 1000], ids=["inverted file", "sweep"])
def test_a_narrowed_index_finds_only_the_points_that_are_left(backend, monkeypatch, most_exact):
    monkeypatch.setattr(neighbors, "_MOST_EXACT_POINTS", most_exact)
    monkeypatch.setitem(sys.modules, "faiss", None)
    xp, X = backend.xp, np.random.default_rng(0).normal(size=(200, 20)).astype(np.float32)
    whole, is_kept = build_index(backend, xp.asarray(X)), np.arange(200) % 3 > 0
    numbers = xp.asarray(np.where(is_kept, np.cumsum(is_kept) - 1, -1), np.int32)
    index = neighbors.narrow_index(backend, whole, xp.asarray(X[is_kept]), numbers, "auto")
    assert (index is whole) == (most_exact == 100)
    ids, squared = map(backend.to_host, index.query(xp.asarray(X[:10]), 120))
    truth = cdist(X[:10], X[is_kept], "sqeuclidean")
    np.testing.assert_allclose(squared, np.sort(truth)[:, :120], rtol=1e-5)
    np.testing.assert_allclose(squared, np.take_along_axis(truth, ids, axis=1), rtol=1e-5)


def test_a_narrowed_inverted_file_keeps_its_recall(monkeypatch):
    monkeypatch.setattr(neighbors, "_MOST_EXACT_POINTS", 1000)
    rng, backend = np.random.default_rng(0), CpuBackend()
    originals = (rng.normal(size=(6000, 8)) @ rng.normal(size=(8, 24))).astype(np.float32)
    whole = build_index(
        backend, originals.repeat(8, axis=0) + rng.normal(0, 1e-3, (48_000, 24)).astype(np.float32)
    )
    numbers = np.where(np.arange(48_000) % 8, -1, np.arange(48_000) // 8).astype(np.int32)
    ids, _ = neighbors.narrow_index(backend, whole, originals, numbers, "auto").query(originals, 32)
    truth = cKDTree(originals).query(originals, 32)[1]
    assert (ids[:, :, None] == truth[:, None]).any(axis=2).mean() > 0.95


def test_a_sweep_gives_the_cpus_own_bits(backend):
    X = np.random.default_rng(0).integers(3, size=(300, 40)).astype(np.float32) / 7  # with many ties
    np.testing.assert_array_equal(search(backend, X, X[:30], 70), search(CpuBackend(), X, X[:30], 70))


def spots(rng, dim):
    far = [rng.random(dim) * 1000 + size * rng.random((150, dim)) for size in (0.01, 1.3, 170)]
    return np.concatenate([np.full((1, dim), 1e15), *far])


SCREENED = {  # and the most that may be left in doubt
    "a blob": (lambda rng, dim: rng.normal(size=(451, dim)), 0),
    "far off, in a small unit": (lambda rng, dim: 1e-12 * (100 + rng.normal(size=(451, dim))), 0),
    "heavy tails": (lambda rng, dim: rng.normal(size=(451, dim)) * rng.lognormal(0, 2, (451, 1)), 0.5),
    "dense spots and an outlier": (spots, 1),
    "copies": (lambda rng, dim: rng.normal(size=(3, dim)).repeat(100, axis=0), 1),
}


@pytest.mark.parametrize("name", SCREENED)
def test_screening_in_half_precision_loses_no_neighbour(backend, name):
    make, most_left = SCREENED[name]
    X = make(np.random.default_rng(0), 21).astype(np.float32)
    index, queries = ScreenedIndex(backend, backend.xp.asarray(X)), backend.xp.asarray(X[::9])
    (ids, squared), left = map(backend.to_host, index.query(queries, 6)), index.screen(queries, 6)[2]
    truth = cdist(X[::9], X, "sqeuclidean")
    np.testing.assert_allclose(squared, np.sort(truth, axis=1)[:, :6], rtol=1e-6)
    np.testing.assert_allclose(squared, np.take_along_axis(truth, ids, axis=1), rtol=1e-6)
    assert len(left) <= most_left * len(ids)


@pytest.mark.parametrize(("name", "library"), [("a blob", "half-precision"), ("copies", "inverted file")])
def test_a_gpu_screens_unless_that_leaves_too_much_in_doubt(cupy, monkeypatch, name, library):
    for limit, value in ("_FEWEST_SCREENED", 100), ("_MOST_EXACT_POINTS", 100), ("_MOST_SWEPT", 1000):
        monkeypatch.setattr(neighbors, limit, value)
    monkeypatch.setitem(sys.modules, "faiss", None)
    X = SCREENED[name][0](np.random.default_rng(0), 24).astype(np.float32)
    with select_backend("cuda") as backend:
        assert build_index(backend, cupy.asarray(X)).library.startswith(library)


def test_warps_that_share_a_sweep_find_the_same(cupy, monkeypatch):
    monkeypatch.setattr(sweep, "WARPS_SHARE", 40)
    X = np.random.default_rng(0).random((210, 20), dtype=np.float32)
    with select_backend("cuda") as backend:
        assert_exact(backend, X, X[:5], 50)
