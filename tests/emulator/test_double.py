"""The double of CuPy refuses what a GPU would refuse or get wrong, and counts what a GPU would wait for."""

import numpy as np
import pytest
import scipy.sparse

pytestmark = pytest.mark.emulated

# Each is fine in NumPy. `a` is [3, 1, 2, 1] on the device and `host` the same on the host.
REFUSED = {
    "a + host": TypeError,
    "host + a": TypeError,
    "a * [1, 2, 3, 4]": TypeError,
    "a[host]": TypeError,
    "host[a]": (TypeError, IndexError),
    "np.asarray(a)": TypeError,
    "xp.sum(host)": TypeError,
    "xp.sum([1, 2])": TypeError,
    "xp.concatenate([[0], a])": TypeError,
    "xp.lexsort((a, a))": TypeError,
    "xp.zeros(a.max())": TypeError,
    "range(a.max())": TypeError,
    "a[: a.max()]": TypeError,
    "a.max(initial=0)": TypeError,
    "xp.max(a, initial=0)": TypeError,
    "xp.take(a, a, mode='clip')": TypeError,
    "xp.add(a, a, out=a, where=a > 1)": TypeError,
    "xp.subtract.at(a, a, 1)": TypeError,
    "xp.add.at(a.astype('i2'), a, 1)": TypeError,
    "xp.minimum.at(a / 3, a, 0.1)": TypeError,
    "xp.maximum.at(a / 3, a, 0.1)": TypeError,
    "xp.maximum.accumulate(a)": NotImplementedError,
    "xp.minimum.reduceat(a, a)": NotImplementedError,
    "xp.multiply.at(a, a, 2)": NotImplementedError,
    "xp.unique(a.reshape(2, 2), axis=0)": NotImplementedError,
    "a[::2].sort()": NotImplementedError,
    "a.argsort(kind='mergesort')": ValueError,
    "a.__setitem__(a, xp.arange(4))": ValueError,
    "a.__setitem__(slice(1, 4), a[:3])": ValueError,
    "a.argpartition(np.int64(1))": TypeError,
    "xp.asarray(['text'])": ValueError,
    "xp.insert(a, 0, 1)": AttributeError,
    "xp.errstate(all='ignore')": AttributeError,
    "a.resize(4)": AttributeError,
    "sparse.csr_matrix(a.reshape(2, 2))": ValueError,
    "sparse.eye(4, format='csr') @ host": TypeError,
    "sparse.lil_matrix((2, 2))": AttributeError,
}


@pytest.mark.parametrize("expression", REFUSED)
def test_refuses(emulator, expression):
    import cupy
    import cupyx.scipy.sparse

    host = np.array([3, 1, 2, 1])
    eval(expression, {"np": np, "xp": np, "sparse": scipy.sparse, "a": host.copy(), "host": host})
    names = {"np": np, "xp": cupy, "sparse": cupyx.scipy.sparse, "a": cupy.asarray(host), "host": host}
    with pytest.raises(REFUSED[expression]):
        eval(expression, names)


def test_counts_transfers_and_waits(emulator):
    import cupy

    values = cupy.arange(10, dtype=np.int32)
    total = (values * 2).sum()
    assert (emulator.synchronisations, emulator.downloads) == (0, [])
    assert (int(total), len(values[values > 4]), values.tolist()) == (90, 5, list(range(10)))
    assert (emulator.synchronisations, emulator.downloads) == (3, [8, 40])


def test_float_atomics_do_not_repeat(emulator):
    import cupy

    weights = cupy.asarray(np.random.default_rng(0).lognormal(0, 5, 1000))
    assert len({cupy.bincount(cupy.zeros(1000, int), weights).item() for _ in range(9)}) > 1


def test_arrays_of_another_device_are_refused(emulator):
    import cupy

    with cupy.cuda.Device(1):
        elsewhere = cupy.ones(3)
    with pytest.raises(ValueError, match="device 1"):
        elsewhere + 1
