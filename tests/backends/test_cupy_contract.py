"""The ways in which the double departs from NumPy. On a GPU the same tests show that real CuPy does too."""

import numpy as np


def test_reductions_and_elements_stay_on_the_device(cupy):
    values = cupy.arange(4)
    first = values[0]
    values[0] = 7
    for result in (first, values.sum(), cupy.count_nonzero(values), cupy.array_equal(values, values)):
        assert isinstance(result, cupy.ndarray)
        assert result.ndim == 0
    assert int(first) == 7  # a view


def test_numpy_scalars_mix_with_device_arrays(cupy):
    values = cupy.arange(3, dtype=np.float32)
    assert (np.float64(1) < values).tolist() == [False, False, True]
    assert ((np.float64(2) * values).dtype, (2.0 * values).dtype) == (np.float64, np.float32)


def test_sorts_are_stable(cupy):
    keys = np.arange(200) % 3
    expected = np.argsort(keys, kind="stable").tolist()
    assert cupy.asarray(keys).argsort().tolist() == expected
    assert cupy.lexsort(cupy.asarray(keys[None])).tolist() == expected


def test_repeat_takes_counts_from_the_device(cupy):
    assert cupy.repeat(cupy.arange(3), cupy.asarray([2, 0, 1])).tolist() == [0, 0, 2]


def test_reduceat_subtracts_running_totals(cupy):
    assert cupy.add.reduceat(cupy.asarray([1e20, 1.0, 1.0]), cupy.asarray([0, 1])).tolist() == [1e20, 0]


def test_scatters_take_64_bit_integers(cupy):
    lowest = cupy.full(2, 2**40)
    cupy.minimum.at(lowest, cupy.asarray([0, 0]), cupy.asarray([2**35, 2**36]))
    assert lowest.tolist() == [2**35, 2**40]


def test_a_failed_factorisation_raises_nothing(cupy):
    assert not cupy.isfinite(cupy.linalg.inv(cupy.zeros((2, 2)))).all()


def test_a_sparse_product_comes_in_fortran_order(cupy):
    import cupyx.scipy.sparse

    assert not (cupyx.scipy.sparse.eye(3, format="csr") @ cupy.ones((3, 2))).flags.c_contiguous
