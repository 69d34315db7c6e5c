"""Users' arrays: where they live, and how they become NumPy or CuPy arrays."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse

from mmc_gpu._backends.base import Array, Sparse

DLPACK_CUDA = (2, 13)  # kDLCUDA and kDLCUDAManaged; pinned memory counts as the host's


def on_device(X: Any) -> bool:
    if hasattr(X, "__dlpack_device__"):
        return X.__dlpack_device__()[0] in DLPACK_CUDA
    return hasattr(X, "__cuda_array_interface__")


def device_id(X: Any) -> int:
    """The GPU that holds X, or the current one for host data."""
    from cupy.cuda import runtime

    if not on_device(X):
        return runtime.getDevice()
    if hasattr(X, "__dlpack_device__"):
        return int(X.__dlpack_device__()[1])
    pointer, _ = X.__cuda_array_interface__["data"]  # null for an empty array
    return runtime.pointerGetAttributes(pointer).device if pointer else runtime.getDevice()


def callers_stream(X: Any) -> AbstractContextManager[Any]:
    """Make PyTorch's current stream CuPy's if X is a CUDA tensor. For any other X, CuPy's is the caller's."""
    if not (_is_tensor(X) and on_device(X)):
        return nullcontext()
    from cupy.cuda import Stream

    pointer = sys.modules["torch"].cuda.current_stream(X.device).cuda_stream
    # Older PyTorch streams do not speak the CUDA stream protocol themselves.
    return Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, pointer)))


def as_numbers(X: Any) -> Array:
    """X as a real NumPy or CuPy array, where it already is, and without a copy where possible."""
    if is_sparse(X):
        raise TypeError(
            "X is sparse, but dense coordinates are needed here: pass X.toarray() or X.to_dense()."
        )
    if _is_tensor(X):
        X = X.detach()
        if X.is_floating_point() and X.element_size() < 4:
            X = X.float()  # NumPy has no bfloat16
    array = _device_array(X) if on_device(X) else _host_array(X)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: pass the real and imaginary parts as columns.")
    return array


def to_host(result: Array | Sparse) -> Array | Sparse:
    """An array or sparse matrix as NumPy's or SciPy's."""
    return result.get() if hasattr(result, "get") and not scipy.sparse.issparse(result) else result


def deliver(result: Array | Sparse, like: Any) -> Array | Sparse:
    """Move an array or a CSR matrix to where `like` lives."""
    if not on_device(like):
        return to_host(result)
    import cupy
    import cupyx.scipy.sparse

    with cupy.cuda.Device(device_id(like)):
        return cupyx.scipy.sparse.csr_matrix(result) if is_sparse(result) else cupy.asarray(result)


def _is_tensor(X: Any) -> bool:
    return "torch" in sys.modules and isinstance(X, sys.modules["torch"].Tensor)


def is_sparse(X: Any) -> bool:
    if _is_tensor(X):
        return X.layout != sys.modules["torch"].strided
    return is_sparse_matrix(X)


def is_sparse_matrix(X: Any) -> bool:
    libraries = (sys.modules.get(name) for name in ("scipy.sparse", "cupyx.scipy.sparse"))
    return any(library.issparse(X) for library in libraries if library)


def _device_array(X: Any) -> Array:
    import cupy

    # Both protocols make our stream wait for the work that the producer has queued.
    with cupy.cuda.Device(device_id(X)):
        if isinstance(X, cupy.ndarray) or not hasattr(X, "__dlpack__"):
            return cupy.asarray(X)
        return cupy.from_dlpack(X)


def _host_array(X: Any) -> np.ndarray:
    if np.ma.isMaskedArray(X) and np.ma.is_masked(X):
        raise ValueError("X has masked entries: drop those rows, for example with numpy.ma.compress_rows(X).")
    only_dlpack = hasattr(X, "__dlpack__") and not hasattr(X, "__array__")
    array = np.from_dlpack(X) if only_dlpack else np.asarray(X)
    if array.dtype.kind in "biufc" and array.dtype.isnative and array.dtype != np.longdouble:
        return array
    if array.dtype.kind not in "biufO":
        raise ValueError(f"X must hold real numbers, not {array.dtype}: select the columns with coordinates.")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"X must hold only numbers: drop text and missing values ({error}).") from None
