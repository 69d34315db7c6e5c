"""The doubles of CuPy's functions: NumPy's, behind real CuPy's names and signatures.

The differences in behaviour were read in the source of CuPy 14.2. Where CuPy quietly does something harmful,
such as wrapping an index that is out of range, the double raises.
"""

import functools
import inspect
from types import SimpleNamespace

import cupy as real
import numpy as np

from tests.emulator.device_array import SCALARS, call, ndarray, on_host, operand, unwrap, wrap
from tests.emulator.gpu import current


def _names(text):
    return frozenset(text.split())


CREATORS = _names("arange empty eye full identity indices linspace ones tri tril_indices triu_indices zeros")
JOINERS = _names("column_stack concatenate dstack hstack stack vstack")
HOST_RESULTS = _names("can_cast iscomplexobj isscalar may_share_memory ndim result_type shape shares_memory")
SYNCHRONISING = _names(
    "argwhere bincount compress delete extract flatnonzero histogram nonzero "
    "intersect1d setdiff1d union1d unique "
    "cholesky eigh eigvalsh inv lstsq pinv qr solve svd"  # cuSOLVER may wait for the device
)
ARRAY_PARAMETERS = _names("a1 a2 b bins condition element sorter test_elements weights")
SCATTER_TYPES = {  # ufunc.at exists for these only, as there must be an atomic instruction
    "add": "i4 i8 u4 u8 f2 f4 f8",
    "subtract": "i4 u4",
    **dict.fromkeys(("maximum", "minimum"), "i4 i8 u4 u8 f4 f8"),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), "i4 i8 u4 u8"),
}
GARBAGE = 0xCB  # as an index it is far out of range, and as a float far from zero


def double_of(name, real_module, numpy_module):
    """What the double offers as `real_module.name`. AttributeError where real CuPy has nothing."""
    original = getattr(real_module, name)
    if name in TRANSFERS:
        return _with_signature(original, TRANSFERS[name])
    counterpart = getattr(numpy_module, name)
    if original is counterpart:
        return original
    if isinstance(counterpart, np.ufunc):
        return Ufunc(counterpart)
    if not inspect.isfunction(inspect.unwrap(original)):
        raise AttributeError(f"the double does not offer {real_module.__name__}.{name} yet")
    return _routine(name, inspect.signature(original), BEHAVIOURS.get(name, counterpart))


def _with_signature(original, function):
    signature = inspect.signature(original)
    return lambda *arguments, **keywords: (
        signature.bind(*arguments, **keywords) and function(*arguments, **keywords)
    )


def _routine(name, signature, function):
    def routine(*arguments, **keywords):
        given = signature.bind(*arguments, **keywords).arguments
        if name in HOST_RESULTS:
            return function(*unwrap(arguments), **keywords)
        _check_placement(name, given)
        current.gpu.synchronisations += name in SYNCHRONISING or (name == "where" and len(given) == 1)
        return call(function, arguments, keywords, name)

    return routine


def _check_placement(name, given):
    (first_name, first), *_ = given.items()
    if name in CREATORS:
        arrays = []
        for parameter in given.keys() - {"fill_value"}:
            on_host(given[parameter], f"{name}'s {parameter}")
    elif name == "einsum":
        arrays = first[1:]
    elif name in JOINERS or isinstance(first, tuple) and first_name in ("args", "arys", "xi"):  # noqa: RUF021
        arrays = first
    else:
        arrays = [first, *(given[parameter] for parameter in given.keys() & ARRAY_PARAMETERS)]
        if name == "searchsorted" and not isinstance(given["v"], ndarray | int | float):
            raise NotImplementedError("Only python scalars or ndarrays are supported for v")
        if name == "where":
            for parameter in given.keys() & {"x", "y"}:
                operand(given[parameter])
    for array in arrays:
        if not isinstance(array, ndarray) and (
            array is first or not isinstance(array, (*SCALARS, type(None)))
        ):
            raise TypeError(f"cupy.{name} needs a device array, not {type(array).__name__}")
        if name in JOINERS and not isinstance(array, ndarray):
            raise TypeError(f"cupy.{name} joins only device arrays")


class Ufunc:
    def __init__(self, ufunc):
        self._ufunc, self._name = ufunc, ufunc.__name__

    def __call__(self, *arguments, **keywords):
        if unknown := keywords.keys() - {"out", "dtype", "casting"}:
            raise TypeError(f"Wrong arguments {unknown}")
        for argument in arguments:
            operand(argument)
        return call(self._ufunc, arguments, keywords)

    def outer(self, first, second):
        return call(self._ufunc.outer, (first, second), {})

    def reduce(self, array, axis=0, dtype=None, out=None, keepdims=False):
        self._only("reduce", ("add", "multiply"))
        return call(self._ufunc.reduce, (array, axis, dtype, out, keepdims), {})

    def accumulate(self, array, axis=0, dtype=None, out=None):
        self._only("accumulate", ("add", "multiply"))
        return call(self._ufunc.accumulate, (array, axis, dtype, out), {})

    def reduceat(self, array, indices, axis=0, dtype=None):
        self._only("reduceat", ("add",))
        return call(_add_reduceat, (array, indices, axis, dtype), {})

    def at(self, a, indices, b=None):
        self._only("at", SCATTER_TYPES)
        if a.dtype.str[1:] not in SCATTER_TYPES[self._name]:
            raise TypeError(f"cupy.{self._name}.at does not support {a.dtype}")
        if self._name in ("minimum", "maximum") and a.dtype == np.float64:
            raise TypeError(f"cupy.{self._name}.at rounds float64 to float32: scatter integer keys")
        target = unwrap(a)
        places = np.arange(a.size).reshape(a.shape)[unwrap(indices)]
        values = np.broadcast_to(np.asarray(operand(b)).astype(a.dtype), places.shape)
        order = current.gpu.arrival_order(places.size)
        current.gpu.operate(f"{self._name}.at", (places, values), values)
        self._ufunc.at(target, np.unravel_index(places.ravel()[order], a.shape), values.ravel()[order])

    def _only(self, method, names):
        if self._name not in names:
            raise NotImplementedError(f"`cupy_{self._name}.{method}` is not supported yet")


def _add_reduceat(array, indices, axis, dtype):
    """CuPy subtracts running totals, so a large value early on costs every later sum its precision."""
    totals = np.insert(array.cumsum(axis, dtype), 0, 0, axis)
    ends = np.append(indices, array.shape[axis])[1:]
    single = (indices >= ends).reshape(-1, *[1] * (array.ndim - axis % array.ndim - 1))
    return np.where(single, array.take(indices, axis), totals.take(ends, axis) - totals.take(indices, axis))


def _garbage(allocate):
    def empty(*arguments, **keywords):
        array = allocate(*arguments, **keywords)
        if array.nbytes <= current.gpu.memory:
            array[...] = np.full(array.itemsize, GARBAGE, np.uint8).view(array.dtype)[0]
        return array

    return empty


def _stable(sort):
    def stable_sort(a, axis=-1, kind=None):
        if kind not in (None, "stable"):
            raise ValueError("kind can only be None or 'stable'")
        return sort(a, axis, kind="stable")

    return stable_sort


def _argpartition(a, kth, axis=-1):
    """A full sort, as CuPy does for short rows. So ties fall differently than in NumPy."""
    np.argpartition(a, kth if isinstance(kth, int) else list(kth), axis)  # CuPy refuses a NumPy integer
    return np.argsort(a, axis, kind="stable")


def _bincount(x, weights=None, minlength=None):
    if x.size == 0:
        return np.zeros(minlength or 0, np.intp)  # integers, even with weights
    order = current.gpu.arrival_order(len(x))
    current.gpu.synchronisations += 1  # it reads back both the smallest and the largest value
    return np.bincount(x[order], None if weights is None else weights[order], int(minlength or 0))


def _median(a, axis=None, **keywords):
    if not (a.size if axis is None else a.shape[axis]):
        raise ValueError("kth(=-1) out of bounds 0")  # NumPy gives NaN
    return np.median(a, axis, **keywords)


def _repeat(a, repeats, axis=None):
    current.gpu.synchronisations += isinstance(repeats, np.ndarray)
    return np.repeat(a, repeats, axis)


def _unique(ar, return_index=False, return_inverse=False, return_counts=False, axis=None, **keywords):
    if axis is not None:
        raise NotImplementedError("cupy.unique with an axis sorts in a Python loop, one comparison at a time")
    return np.unique(ar, return_index, return_inverse, return_counts, **keywords)


def _silent(solver, like=0):
    """cuSOLVER's failures raise nothing: they leave NaN."""

    def solve(*arguments, **keywords):
        try:
            return solver(*arguments, **keywords)
        except np.linalg.LinAlgError:
            if arguments[0].ndim < 2 or arguments[0].shape[-1] != arguments[0].shape[-2]:
                raise
            return np.full_like(arguments[like], np.nan)

    return solve


def _cholesky(a):
    """Nothing is raised. A pivot of 0 stays on the diagonal, so a failure need not even leave a NaN."""
    lower = np.tril(a).astype(np.result_type(a, np.float32))
    for at in range(len(a)):
        lower[at:, at] -= lower[at:, :at] @ lower[at, :at]
        lower[at, at] = np.sqrt(lower[at, at])
        lower[at + 1 :, at] /= lower[at, at]
    return lower


def _eigh(a, UPLO="L"):
    if np.isfinite(a).all():
        return np.linalg.eigh(a, UPLO)
    return np.full(a.shape[:-1], np.nan, a.dtype), np.full_like(a, np.nan)


BEHAVIOURS = {
    "argpartition": _argpartition,
    "argsort": _stable(np.argsort),
    "bincount": _bincount,
    "cholesky": _cholesky,
    "eigh": _eigh,
    "empty": _garbage(np.empty),
    "empty_like": _garbage(np.empty_like),
    "inv": _silent(np.linalg.inv),
    "median": _median,
    "repeat": _repeat,
    "solve": _silent(np.linalg.solve, like=1),
    "sort": _stable(np.sort),
    "unique": _unique,
}


def _array(a, dtype=None, copy=True, order="K", ndmin=0, blocking=False):
    if hasattr(a, "__cuda_array_interface__"):
        a = a if isinstance(a, ndarray) else _imported(a)
        memory = np.array(a._memory, dtype, copy=copy or None, order=order or "K", ndmin=ndmin)
        if a._device != current.gpu.device:
            return ndarray(memory.copy())
        return a if memory is a._memory else ndarray(memory)
    if isinstance(a, tuple | list) and a and all(isinstance(each, ndarray) for each in a):
        a = unwrap(a)
    memory = np.array(a, dtype, order=order or "K", ndmin=ndmin)
    current.gpu.operate("zeros", (), memory)  # an upload costs as much, and compiles nothing
    return ndarray(memory.astype(memory.dtype.newbyteorder("="), copy=False))


def _imported(foreign):
    interface = foreign.__cuda_array_interface__
    memory = np.asarray(SimpleNamespace(__array_interface__=interface, owner=foreign))
    return ndarray(memory, current.gpu.exported.get(interface["data"][0]))


def _asarray(a, dtype=None, order=None, copy=None, blocking=False):
    return _array(a, dtype, copy, order)


def _asnumpy(a, order="C"):
    return a.get(order) if isinstance(a, ndarray) else np.asarray(a, order=order)


TRANSFERS = {"array": _array, "asanyarray": _asarray, "asarray": _asarray, "asnumpy": _asnumpy}


class Generator:
    """CuPy's generator has fewer methods than NumPy's, and draws other numbers from the same seed."""

    def __init__(self, seed=None):
        self._generator = np.random.default_rng(np.random.default_rng(seed).integers(2**32))

    def __getattr__(self, name):
        getattr(real.random.Generator, name)
        method = getattr(self._generator, name)
        return functools.wraps(method)(
            lambda *arguments, **keywords: wrap(method(*unwrap(arguments), **keywords))
        )
