import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._cloud.prepare import prepare
from mmc_gpu._search.neighbors import spatial_order


def cloud_of(n, dim):
    return np.random.default_rng(dim).random((n, dim))


def rows_of(backend, X, metric="euclidean"):
    """The prepared coordinates of each input row."""
    cloud = prepare(backend, backend.xp.asarray(X), metric)
    return backend.to_host(cloud.points[cloud.inverse])


@pytest.mark.parametrize("dim", [1, 3, 16, 17])
def test_duplicates_merge_and_the_input_can_be_restored(backend, dim):
    X = cloud_of(60, dim)[np.r_[:60, :30, :10]] + 5e6
    cloud = prepare(backend, backend.xp.asarray(X))
    points, inverse, centre = map(backend.to_host, (cloud.points, cloud.inverse, cloud.centre))
    assert points.shape == (60, dim)
    assert (points.dtype, inverse.dtype) == (np.float64 if dim <= 16 else np.float32, np.int32)
    np.testing.assert_allclose(points[inverse].astype(float) * cloud.scale + centre, X, rtol=0, atol=1e-7)
    np.testing.assert_array_equal(backend.to_host(cloud.transform(backend, X)), points[inverse])


@pytest.mark.parametrize("dim", [3, 40])
@pytest.mark.parametrize(("unit", "offset"), [(1e-25, 0), (1e25, 0), (1e-300, 0), (1e300, 0), (1, 6.4e6)])
def test_units_and_offsets_give_the_same_points(backend, dim, unit, offset):
    X = cloud_of(50, dim)
    np.testing.assert_allclose(rows_of(backend, X * unit + offset), rows_of(backend, X), atol=1e-6)


@pytest.mark.parametrize("dim", [3, 40])
@pytest.mark.parametrize("far", [1e20, -3.4e38, 1.7e308])
def test_a_far_outlier_costs_the_rest_nothing(backend, dim, far):
    X = cloud_of(80, dim)
    X[7] = far
    rows = rows_of(backend, X)
    assert np.isfinite((rows.astype(np.float32) ** 2).sum())
    rest, original = np.delete(rows, 7, axis=0), np.delete(X, 7, axis=0)
    np.testing.assert_allclose(
        (rest - rest[0]) / rest.std(axis=0), (original - X[0]) / original.std(axis=0), atol=1e-5
    )


def test_the_whole_range_of_floats(backend):
    assert rows_of(backend, np.array([[-1.7e308], [1.7e308]])).tolist() == [[0], [1e15]]


def test_the_order_stays_local_beside_an_outlier_and_a_dense_spot(backend):
    X = cloud_of(3000, 2)
    X[0], X[1500:] = 1e20, X[1500:] * 1e-12
    order = backend.to_host(spatial_order(backend, backend.xp.asarray(X)))
    assert sorted(order) == list(range(3000))
    for part, size in (order[(order > 0) & (order < 1500)], 1), (order[order >= 1500], 1e-12):
        assert np.linalg.norm(np.diff(X[part], axis=0), axis=1).mean() < 0.05 * size  # at random: 0.52


def test_a_grid_keeps_its_order_in_any_unit(backend):
    grid = np.indices((9, 17)).reshape(2, -1).T
    first, second = (backend.to_host(prepare(backend, X).inverse) for X in (grid, grid * 0.1 + 5e5))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float32", "bool", ">f8", "object"])
@pytest.mark.parametrize("dim", [2, 20])
def test_any_dtype_and_strides(backend, dtype, dim):
    X = np.asfortranarray((200 * cloud_of(60, 2 * dim)).astype(int).astype(dtype))[::-2, ::2]
    cloud, plain = prepare(backend, X), prepare(backend, np.ascontiguousarray(X, dtype=float))
    np.testing.assert_array_equal(backend.to_host(cloud.points), backend.to_host(plain.points))


@pytest.mark.parametrize("dim", [3, 40])
def test_cosine_sees_only_directions(backend, dim):
    X = cloud_of(40, dim) - 0.5
    lengths = np.logspace(-200, 200, 40)[:, None]
    np.testing.assert_allclose(
        rows_of(backend, X * lengths, "cosine"), rows_of(backend, X, "cosine"), atol=1e-6
    )
    assert len(prepare(backend, np.r_[X, 4 * X], "cosine").points) == 40


@pytest.mark.parametrize(
    ("X", "metric", "message"),
    [
        ([[0, 1], [np.nan, 2]], "euclidean", "NaN or infinity in 1 row.*row 1"),
        ([[-np.inf, 1], [0, 2]], "euclidean", "NaN or infinity in 1 row.*row 0"),
        (np.empty((0, 3)), "euclidean", r"0 sample\(s\)"),
        (np.empty((12, 0)), "euclidean", r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1"),
        ([1.0, 2.0], "euclidean", "Reshape your data"),
        (np.ones((2, 2, 2)), "euclidean", "2D array"),
        ([[1j, 2]], "euclidean", "Complex data not supported"),
        ([["a", "b"]], "euclidean", "numbers"),
        ([[1, 2], [0, 0]], "cosine", "zero vector.*row 1"),
        ([[1, 2]], "manhattan", "metric must be"),
    ],
)
def test_bad_input_is_named(backend, X, metric, message):
    with pytest.raises(ValueError, match=message):
        prepare(backend, X, metric)


def test_new_points_need_the_same_columns(backend):
    with pytest.raises(ValueError, match=r"X has 2 features, but \w+ is expecting 3 features"):
        prepare(backend, cloud_of(5, 3)).transform(backend, cloud_of(5, 2))


def test_more_rows_than_ids_are_refused():
    with pytest.raises(ValueError, match="tiles"):
        prepare(CpuBackend(), np.broadcast_to(0.0, (2**31, 3)))


finite = st.floats(allow_nan=False, allow_infinity=False, allow_subnormal=False)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(arrays(float, st.tuples(st.integers(1, 40), st.integers(1, 16)), elements=finite), st.randoms())
def test_any_finite_rows_give_one_cloud_in_any_order(X, random):
    shuffle = random.sample(range(len(X)), len(X))
    cloud, shuffled = prepare(CpuBackend(), X), prepare(CpuBackend(), X[shuffle])
    assert np.isfinite(cloud.points).all()
    assert len(cloud.points) == len({tuple(row) for row in X.tolist()})
    np.testing.assert_array_equal(shuffled.points, cloud.points)
    np.testing.assert_array_equal(shuffled.inverse, cloud.inverse[shuffle])
