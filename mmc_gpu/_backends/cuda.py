"""The CUDA back end: CuPy, cupyx, cuML and the .cu kernels. Importing this module imports none of them."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mmc_gpu._backends import arrays
from mmc_gpu._backends.base import Array, Operator, Sparse
from mmc_gpu._backends.lloyd import RELATIVE_SHIFT, Pace, lloyd
from mmc_gpu._backends.notice import announce_if_slow
from mmc_gpu.kernels._cache import can_write, spare_folder
from mmc_gpu.kernels.launch import FOLDER, launch
from mmc_gpu.kernels.programs.on_cuda import Launcher

GIB = 2**30
PACE = Pace(stint=12, entries=2**26)  # a look at the result costs a wait
# cupyx shows either as a missing block or as a result that is not finite.
_BREAKDOWN = "LOBPCG broke down: its vectors are linearly dependent, or not finite."


def obstacle() -> str | None:
    """What keeps CUDA from running here and how to mend it, or None."""
    _settle_cache()
    try:
        import cupy
    except ImportError as error:
        cause = "is not installed" if error.name == "cupy" else "is installed but fails to import"
        return f"CuPy {cause} (install the 'cuda12' or 'cuda13' extra, to match the driver)"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return f"CuPy finds no NVIDIA GPU with a driver that it can use ({error})"
    return _missing_library(cupy) if count else "CuPy finds no NVIDIA GPU (check CUDA_VISIBLE_DEVICES)"


@functools.cache
def _settle_cache() -> None:
    """CuPy fails to import if it cannot make its cache folder, and to compile if it cannot write there."""
    is_imported = "cupy" in sys.modules
    if not is_imported and importlib.util.find_spec("cupy") is None:
        return
    usual = os.path.expanduser("~/.cupy/kernel_cache")  # noqa: PTH111 (Path raises if there is no home)
    if can_write(Path(os.environ.get("CUPY_CACHE_DIR", usual))):
        return
    spare = None if is_imported else spare_folder()  # CuPy reads the folder's name once, on import
    os.environ["CUPY_CACHE_DIR"] = str(spare / "cupy" if spare else FOLDER)  # if unused, it need only exist
    if spare is None:
        os.environ["CUPY_CACHE_IN_MEMORY"] = "1"


def _missing_library(cupy: Any) -> str | None:
    """CuPy loads NVRTC, cuBLAS, cuSPARSE and cuSOLVER on first use, which would be in the middle of a job."""
    try:
        cupy.cuda.nvrtc.getVersion()
        importlib.import_module("cupyx.scipy.sparse.linalg")
        importlib.import_module("cupyx.cusolver")
    except (ImportError, RuntimeError) as error:
        return f"CuPy lacks a CUDA library (install CuPy with its 'ctk' extra; {error})"
    return None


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
    """A back end on X's GPU and the caller's stream."""
    import cupy

    with cupy.cuda.Device(arrays.device_id(X)), arrays.callers_stream(X):
        backend = CudaBackend()
        try:
            yield backend
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise MemoryError(
                f"The GPU is out of memory: free some, cluster in tiles, or use device='cpu'. {error}"
            ) from None
        backend.synchronize()  # results may be read on any stream, and a kernel's fault belongs to this call


class CudaBackend:
    name = "cuda"
    is_gpu = True

    def __init__(self) -> None:
        import cupy
        import cupyx.scipy.sparse

        self.xp: Any = cupy
        self.sparse: Any = cupyx.scipy.sparse
        self.no_floats: Array = cupy.empty((0, 0), cupy.float32)
        self.libraries: dict[str, str] = {}
        self._launcher = Launcher(cupy, announce_if_slow)

    def launch(self, kernel: Callable[..., None], count: int, *arguments: Any) -> None:
        launch(self.xp, kernel, count, *arguments)

    def run(self, program: Callable[..., None], *arguments: Any) -> None:
        self._launcher.run(program, *arguments)

    def share_rows(self, work: Callable[[slice], None], count: int, stretch: int) -> None:
        work(slice(0, count))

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
        from cupyx.scipy.sparse.linalg import lobpcg

        self.libraries["eigenvectors"] = "cupyx"
        values, vectors = lobpcg(
            _linear_operator(operator, start),
            start,
            M=_linear_operator(preconditioner, start),
            tol=max(tolerance, np.finfo(float).tiny),  # 0 would select the default, which grows with n
            maxiter=iterations,
            largest=False,
        )
        if not (self.xp.isfinite(values).all() & self.xp.isfinite(vectors).all()):
            raise np.linalg.LinAlgError(_BREAKDOWN)
        return values, vectors

    def kmeans(self, rows: Array, starts: Array) -> Array:
        KMeans = _cuml_kmeans(self.xp) if len(starts) == 1 else None  # it takes one start at a time
        self.libraries["kmeans"] = "cuml" if KMeans else "mmc_gpu"
        if KMeans is None:
            return lloyd(self, rows, starts, PACE)
        rows, centres = self.xp.ascontiguousarray(rows), starts[0]
        # Its tolerance is absolute, where scikit-learn's grows with the variance.
        tolerance = RELATIVE_SHIFT * float(rows.var(axis=0).mean())
        settings = {"n_init": 1, "tol": tolerance, "random_state": 0, "output_type": "cupy"}
        model = KMeans(n_clusters=len(centres), init=centres, **settings)
        self.synchronize()  # cuML works on a stream of its own, and waits for it before returning
        return _on_thread_of(self.xp, lambda: model.fit(rows).labels_).astype(np.int32)


def _on_thread_of(cupy: Any, work: Callable[[], Array]) -> Array:
    """Run on a new thread, with this device. cuML keeps one handle per thread, whatever device made it."""
    device = cupy.cuda.runtime.getDevice()

    def run() -> Array:
        with cupy.cuda.Device(device):
            result = work()
            cupy.cuda.get_current_stream().synchronize()
            return result

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()


def _linear_operator(operator: Operator, start: Array) -> Any:
    from cupyx.scipy.sparse.linalg import LinearOperator

    class BlockOperator(LinearOperator):
        def _matmat(self, block: Array) -> Array:
            return operator(block)

        def __call__(self, block: Array | None) -> Array:
            if block is None:  # how cupyx passes on a failed Cholesky factorisation
                raise np.linalg.LinAlgError(_BREAKDOWN)
            return operator(block)

    return BlockOperator(start.dtype, (len(start), len(start)))


def _cuml_kmeans(cupy: Any) -> Any:
    """cuML's KMeans, or None. Importing cuML replaces CuPy's allocator, so ours is put back."""
    if importlib.util.find_spec("cuml") is None:
        return None
    allocator = cupy.cuda.get_allocator()
    try:
        from cuml.cluster import KMeans
    except Exception as error:  # its compiled dependencies fail in many ways
        warnings.warn(f"cuML fails to import, so k-means runs on CuPy alone: {error}", stacklevel=2)
        return None
    finally:
        if cupy.cuda.get_allocator() != allocator:
            cupy.cuda.set_allocator(allocator)
    return KMeans
