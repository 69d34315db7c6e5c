"""The double of cupyx.scipy.sparse: SciPy's matrices, behind real cupyx's names and signatures."""

import inspect
import operator

import cupyx.scipy.sparse as real
import numpy as np
import scipy.sparse

from tests.emulator.device_array import unwrap, wrap
from tests.emulator.gpu import current

DTYPES = "?fdFD"  # cuSPARSE has no integer matrices
HOST_ATTRIBUTES = (
    "shape",
    "ndim",
    "dtype",
    "nnz",
    "size",
    "format",
    "has_canonical_format",
    "has_sorted_indices",
)


class SparseMatrix:
    __array_priority__ = 101
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, arg1, shape=None, dtype=None, copy=False):
        content = arg1.copy() if scipy.sparse.issparse(arg1) else _unwrap(arg1)
        current.gpu.operate("sparse", content, content)
        self._adopt(getattr(scipy.sparse, type(self).__name__)(content, shape=shape, dtype=dtype, copy=copy))

    def _adopt(self, matrix):
        if matrix.dtype.char not in DTYPES:
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
        vars(self)["_matrix"] = matrix
        return self

    def __getattr__(self, name):
        if name.startswith("_") or (
            name not in ARRAYS and not hasattr(getattr(real, type(self).__name__), name)
        ):
            raise AttributeError(f"cupyx's {type(self).__name__} has no attribute {name!r}")
        value = getattr(self._matrix, name)
        if callable(value):
            signature = inspect.signature(getattr(getattr(real, type(self).__name__), name))
            return lambda *arguments, **keywords: (
                signature.bind(self, *arguments, **keywords) and _call(value, *arguments, **keywords)
            )
        return value if name in HOST_ATTRIBUTES else _wrap(value)

    def __setattr__(self, name, value):
        getattr(self, name)
        setattr(self._matrix, name, unwrap(value))

    def __getitem__(self, key):
        return _call(operator.getitem, self, key)

    def __neg__(self):
        return _call(operator.neg, self)

    def get(self, stream=None):
        current.gpu.download(sum(getattr(self._matrix, name, np.empty(0)).nbytes for name in ARRAYS))
        return self._matrix.copy()


ARRAYS = ("data", "indices", "indptr", "row", "col")
CLASSES = {
    name: type(name, (SparseMatrix,), {})
    for name in (
        f"{layout}_{kind}" for layout in ("coo", "csc", "csr", "dia") for kind in ("array", "matrix")
    )
}


def double_of(name):
    original = getattr(real, name)
    if name in CLASSES:
        return CLASSES[name]
    if name == "issparse":
        return lambda x: isinstance(x, SparseMatrix)
    if not inspect.isfunction(original):
        raise AttributeError(f"the double does not offer cupyx.scipy.sparse.{name} yet")
    signature, function = inspect.signature(original), getattr(scipy.sparse, name)
    if name.startswith("is"):
        return lambda x: isinstance(x, SparseMatrix) and function(x._matrix)
    return lambda *arguments, **keywords: (
        signature.bind(*arguments, **keywords) and _call(function, *arguments, **keywords)
    )


def _call(function, *arguments, **keywords):
    given = _unwrap(arguments)
    result = function(*given, **{key: _unwrap(value) for key, value in keywords.items()})
    operands = [_arrays(each) for each in (getattr(function, "__self__", ()), *given)]
    current.gpu.operate(function.__name__, operands, _arrays(result))
    current.gpu.synchronisations += scipy.sparse.issparse(result)  # its number of entries is read back
    return _wrap(result)


def _arrays(value):
    return [getattr(value, name, ()) for name in ARRAYS] if scipy.sparse.issparse(value) else value


def _wrap(result):
    if scipy.sparse.issparse(result):
        return object.__new__(CLASSES[type(result).__name__])._adopt(result)
    return wrap(result)


def _unwrap(value):
    if scipy.sparse.issparse(value):
        raise TypeError("a SciPy matrix was mixed into device code")
    if isinstance(value, tuple | list):
        return type(value)(map(_unwrap, value))
    return value._matrix if isinstance(value, SparseMatrix) else unwrap(value)


def _matmul(left, right):
    """cuSPARSE returns a dense product in Fortran order, which a kernel must not be given."""
    product = left @ right
    return np.asfortranarray(product) if isinstance(product, np.ndarray) else product


for _name in ("add", "sub", "mul", "truediv", "matmul", "ne", "lt", "gt"):
    _function = _matmul if _name == "matmul" else getattr(operator, _name)
    setattr(SparseMatrix, f"__{_name}__", lambda self, other, f=_function: _call(f, self, other))
    setattr(SparseMatrix, f"__r{_name}__", lambda self, other, f=_function: _call(f, other, self))
