"""FAISS on a back end's own arrays, passed by pointer.

FAISS checks neither the dtype nor the strides behind a pointer, and its GPU code aborts the process when
an assertion fails. So everything is checked here first.
"""

from __future__ import annotations

import functools
import re
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from mmc_gpu._backends.base import Array, Backend
from mmc_gpu.kernels._threads import thread_count

MAX_K = 2048  # of FAISS's selection kernels on the GPU
_SCRATCH_BYTES = 2**29  # on the GPU, outside CuPy's pool; its exhaustive search tiles its work to fit
_TRIAL = """
import sys, faiss, numpy
points = numpy.eye(64, dtype="float32")
faiss.knn_gpu(faiss.StandardGpuResources(), points, points, 2, device=int(sys.argv[1]))
"""


class FaissUnavailableError(RuntimeError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"FAISS cannot run: {cause}. neighbors='exact' needs no FAISS.")


def load_faiss(backend: Backend) -> CpuFaiss:
    """FAISS for this back end's processor, or `FaissUnavailableError`."""
    try:
        import faiss
    except (ImportError, RuntimeError) as error:  # faiss-gpu raises the second without its CUDA libraries
        package = "faiss-cpu" if backend.name == "cpu" else "faiss-gpu"
        raise FaissUnavailableError(f"it fails to import ({error}); install {package}") from None
    return (CpuFaiss if backend.name == "cpu" else GpuFaiss)(faiss, backend.xp)


class InvertedFile(NamedTuple):
    library: CpuFaiss
    handle: Any
    name: str = "faiss ivf"

    def search(self, queries: Array, k: int, probes: int) -> Array:
        return self.library.search(self.handle, queries, k, probes)


class CpuFaiss:
    """The calls that we make. All rows are C-contiguous float32, and ids of -1 mark unfilled places."""

    def __init__(self, faiss: Any, xp: Any) -> None:
        self._faiss, self._xp = faiss, xp

    def nearest(self, points: Array, queries: Array, k: int) -> Array:
        """The ids of each query's `k` nearest points, by exhaustive search."""
        return self._call(lambda: self._faiss.knn(queries, points, k)[1])

    def inverted_file(self, points: Array, sample: Array, cells: int) -> InvertedFile:
        """An index of the points, filed under `cells` k-means centres of the sample."""
        index = self._empty_inverted_file(points.shape[1], cells)
        self._call(lambda: index.train_c(len(sample), self._floats(sample)))
        self._call(lambda: index.add_c(len(points), self._floats(points)))
        return InvertedFile(self, index)

    def search(self, index: Any, queries: Array, k: int, probes: int) -> Array:
        """The ids of each query's `k` nearest points in its `probes` nearest cells."""
        squared, ids = self._outputs(len(queries), k)
        index.nprobe = int(probes)

        # On a GPU it does not tile this search, and takes so much for each query and probe.
        step = max(1, _SCRATCH_BYTES // (probes * (4 * queries.shape[1] + 12 * k)))

        def fill() -> None:
            for rows in (slice(start, start + step) for start in range(0, len(queries), step)):
                labels = self._faiss.cast_integer_to_idx_t_ptr(self._address(ids[rows]))
                some = queries[rows]
                index.search_c(len(some), self._floats(some), int(k), self._floats(squared[rows]), labels)

        self._call(fill)
        return ids

    def _call(self, work: Callable[[], Any]) -> Any:
        """Run `work` on a new thread. It must hold its arrays, since an interrupted caller drops them.

        GNU OpenMP keeps a team for each thread that has used it. A forked child inherits the record of the
        team but not its members, and would wait for them for ever. A new thread starts a new team.
        """
        threads = min(thread_count(), self._faiss.omp_get_max_threads())
        outcome: Future[Any] = Future()

        def run() -> None:
            try:
                self._faiss.omp_set_num_threads(threads)
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run).start()
        return outcome.result()

    def _empty_inverted_file(self, dim: int, cells: int) -> Any:
        return self._faiss.index_factory(dim, f"IVF{cells},Flat")

    def _outputs(self, count: int, k: int) -> tuple[Array, Array]:
        return self._xp.empty((count, k), dtype="float32"), self._xp.empty((count, k), dtype="int64")

    def _address(self, array: Array) -> int:
        return array.ctypes.data

    def _floats(self, array: Array) -> Any:
        if array.dtype != "float32" or not array.flags.c_contiguous or not array.size:
            raise ValueError("FAISS needs a C-contiguous float32 array that is not empty.")
        return self._faiss.cast_integer_to_float_ptr(self._address(array))


class GpuFaiss(CpuFaiss):
    """The same on the current device. FAISS joins CuPy's stream, which orders its work with ours."""

    def __init__(self, faiss: Any, cupy: Any) -> None:
        super().__init__(faiss, cupy)
        self._device = cupy.cuda.runtime.getDevice()
        if faiss.get_num_gpus() <= self._device:
            raise FaissUnavailableError("this build sees no GPU; replace faiss-cpu with faiss-gpu")
        if failure := trial_failure(self._device):
            raise FaissUnavailableError(f"a trial search on this GPU failed ({failure}); update faiss-gpu")
        cupy.get_default_memory_pool().free_all_blocks()  # FAISS cannot use what the pool keeps
        self._resources = faiss.StandardGpuResources()
        self._resources.setTempMemory(_SCRATCH_BYTES)
        stream = faiss.cast_integer_to_cudastream_t(cupy.cuda.get_current_stream().ptr)
        self._resources.setDefaultStream(self._device, stream)

    def nearest(self, points: Array, queries: Array, k: int) -> Array:
        faiss = self._faiss
        squared, ids = self._outputs(len(queries), k)
        job = faiss.GpuDistanceParams()
        job.metric, job.k, job.dims = faiss.METRIC_L2, int(k), points.shape[1]
        job.device, job.use_cuvs = self._device, False
        job.vectors, job.numVectors = self._floats(points), len(points)
        job.queries, job.numQueries = self._floats(queries), len(queries)
        job.outDistances = self._floats(squared)
        job.outIndices = faiss.cast_integer_to_void_ptr(self._address(ids))
        self._call(lambda: faiss.bfKnn(self._resources, job))
        return ids

    def _call(self, work: Callable[[], Any]) -> Any:
        try:
            return work()  # the current device belongs to this thread
        except RuntimeError as error:
            if not re.search("alloc fail|out of memory", str(error)):
                raise
            raise MemoryError(
                f"FAISS is out of GPU memory: free some, or use device='cpu'. {error}"
            ) from None

    def _empty_inverted_file(self, dim: int, cells: int) -> Any:
        config = self._faiss.GpuIndexIVFFlatConfig()
        config.device, config.use_cuvs = self._device, False
        return self._faiss.GpuIndexIVFFlat(self._resources, dim, cells, self._faiss.METRIC_L2, config)

    def _outputs(self, count: int, k: int) -> tuple[Array, Array]:
        if k > MAX_K:
            raise FaissUnavailableError(f"it finds at most {MAX_K} neighbours on a GPU, and {k} are needed")
        return super()._outputs(count, k)

    def _address(self, array: Array) -> int:
        return array.data.ptr


@functools.cache
def trial_failure(device: int) -> str | None:
    """Search once in a child process, since a build that does not suit the GPU aborts on first use."""
    trial = subprocess.run([sys.executable, "-P", "-c", _TRIAL, str(device)], capture_output=True, text=True)
    if trial.returncode == 0:
        return None
    return trial.stderr.strip().rpartition("\n")[2] or f"exit status {trial.returncode}"
