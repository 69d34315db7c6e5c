"""The CUDA back end: CuPy, cupyx, cuML and the .cu kernels. Importing this module imports none of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mmc_gpu._backends import arrays
from mmc_gpu._backends.base import Array, Operator, Sparse
from mmc_gpu.kernels.launch import launch

GIB = 2**30


def obstacle() -> str | None:
    """What keeps CUDA from running here and how to mend it, or None."""
    try:
        import cupy
    except ImportError as error:
        cause = "is not installed" if error.name == "cupy" else "is installed but fails to import"
        return f"CuPy {cause} (install the 'cuda12' or 'cuda13' extra, to match the driver)"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return f"CuPy finds no NVIDIA GPU with a driver that it can use ({error})"
    return None if count else "CuPy finds no NVIDIA GPU (check CUDA_VISIBLE_DEVICES)"


def describe_gpus() -> str:
    import cupy

    runtime = cupy.cuda.runtime
    gpus = (runtime.getDeviceProperties(index) for index in range(runtime.getDeviceCount()))
    return "; ".join(
        f"{gpu['name'].decode()}, sm_{gpu['major']}{gpu['minor']}, {gpu['totalGlobalMem'] / GIB:.0f} GiB"
        for gpu in gpus
    )


@contextmanager
def session(X: Any) -> Iterator[CudaBackend]:
    """A back end on X's GPU and the stream that is current there."""
    import cupy

    with cupy.cuda.Device(arrays.device_id(X)):
        backend = CudaBackend()
        try:
            yield backend
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise MemoryError(
                f"The GPU ran out of memory ({error}). Free some, cluster the data in tiles, or use device='cpu'."
            ) from None
        backend.synchronize()  # results may be read on any stream, and a kernel's fault belongs to this call


class CudaBackend:
    name = "cuda"

    def __init__(self) -> None:
        import cupy
        import cupyx.scipy.sparse

        self.xp: Any = cupy
        self.sparse: Any = cupyx.scipy.sparse
        self.libraries: dict[str, str] = {}

    def launch(self, kernel: Callable[..., None], count: int, *arguments: Any) -> None:
        launch(self.xp, kernel, count, *arguments)

    def ingest(self, X: Any) -> Array:
        return self.xp.asarray(arrays.as_numbers(X))

    def deliver(self, result: Array | Sparse, like: Any) -> Array | Sparse:
        return arrays.deliver(result, like)

    def to_host(self, array: Array) -> np.ndarray:
        return self.xp.asnumpy(array)

    def free_bytes(self) -> int:
        free, _ = self.xp.cuda.runtime.memGetInfo()
        pool = self.xp.get_default_memory_pool()
        available = free + pool.free_bytes()
        return min(available, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else available

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def lobpcg(
        self, operator: Operator, start: Array, preconditioner: Operator, tolerance: float, iterations: int
    ) -> tuple[Array, Array]:
        raise NotImplementedError

    def kmeans(self, rows: Array, centres: Array) -> Array:
        raise NotImplementedError
