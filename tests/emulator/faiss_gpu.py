"""FAISS's GPU calls on the double. The searches run on the CPU, through the pointers that they are given.

With faiss-gpu installed the parameter classes are the real binding's, which need no GPU. With faiss-cpu
they are stand-ins with the fields and types of faiss-gpu 1.15.1.
"""

import ctypes
from types import ModuleType

import faiss as real
import numpy as np

from tests.emulator.gpu import current

MAX_K = 2048
_POINTER = type(real.cast_integer_to_float_ptr(8))


class _Fields:
    """Like a SWIG class, it refuses NumPy scalars. Unlike one, it also refuses a misspelt name."""

    def __setattr__(self, name, value):
        default = getattr(type(self), name)
        if type(value) is not (_POINTER if default is None else type(default)):
            raise TypeError(f"{name} cannot be a {type(value).__name__}")
        if name == "outDistances" and "'float *'" not in repr(value):
            raise TypeError("outDistances must be a float pointer")
        vars(self)[name] = value


class _DistanceParams(_Fields):
    k = dims = numVectors = numQueries = 0
    device, metric, metricArg = -1, real.METRIC_L2, 0.0
    vectorType = queryType = outIndicesType = 1  # float32, float32, int64
    vectorsRowMajor = queriesRowMajor = True
    use_cuvs = ignoreOutDistances = False
    vectors = vectorNorms = queries = outDistances = outIndices = None


class _IvfConfig(_Fields):
    device, use_cuvs = 0, False


class _BareResources:
    def setTempMemory(self, size):
        assert type(size) is int

    def setDefaultStream(self, device, stream):
        assert type(device) is int
        assert stream is None or isinstance(stream, _POINTER)


class _Resources(getattr(real, "StandardGpuResources", _BareResources)):
    place = None

    def setDefaultStream(self, device, stream):
        super().setDefaultStream(device, stream)
        self.place = (device, int(stream or 0))

    def check(self, device):
        here = (current.gpu.device, current.gpu.stream_pointer)
        assert device == current.gpu.device, "FAISS was sent to another device than the arrays'"
        assert self.place == here, "FAISS is not on CuPy's stream, so its output would be read too early"
        current.gpu.operate("faiss", (), ())


def _array(pointer, dtype, *shape):
    """What FAISS sees: dense memory, with the dtype and shape that it assumes."""
    assert current.gpu.exported.get(int(pointer)) == current.gpu.device, "not a pointer to this device"
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(int(pointer)), dtype).reshape(shape)


def _brute_force(resources, job):
    resources.check(job.device)
    assert 0 < job.k <= MAX_K, "FAISS would abort the process"
    assert all(hasattr(type(job), name) for name in vars(job).keys() - {"this"}), "a field is misspelt"
    assert (job.metric, job.vectorType, job.queryType, job.outIndicesType) == (real.METRIC_L2, 1, 1, 1)
    points = _array(job.vectors, np.float32, job.numVectors, job.dims)
    queries = _array(job.queries, np.float32, job.numQueries, job.dims)
    # The GPU always expands the square, and so loses precision far from the origin.
    squared = (queries**2).sum(axis=1)[:, None] - 2 * queries @ points.T + (points**2).sum(axis=1)
    ids = np.argsort(squared, axis=1)[:, : job.k]
    _array(job.outIndices, np.int64, job.numQueries, job.k)[:] = ids
    _array(job.outDistances, np.float32, job.numQueries, job.k)[:] = np.take_along_axis(squared, ids, axis=1)


class _InvertedFile:
    free_bytes = 2**40

    def __init__(self, resources, dims, cells, metric, config):
        self._index = real.IndexIVFFlat(real.IndexFlatL2(dims), dims, cells, metric)
        self._resources, self._device, self.nprobe = resources, config.device, 1

    def _rows(self, count, pointer):
        self._resources.check(self._device)
        return _array(pointer, np.float32, count, self._index.d)

    def train_c(self, count, rows):
        current.gpu.download(self._rows(count, rows).nbytes)  # FAISS trains from a copy on the host
        self._index.train_c(count, rows)

    def add_c(self, count, rows):
        self._index.add(self._rows(count, rows))

    def search_c(self, count, queries, k, squared, ids):
        assert max(k, self.nprobe) <= MAX_K
        if count * self.nprobe * (4 * self._index.d + 12 * k) > self.free_bytes:  # it does not tile
            raise RuntimeError("StandardGpuResources: alloc fail type TemporaryMemoryOverflow")
        self._rows(count, queries)
        self._index.nprobe = self.nprobe
        self._index.search_c(count, queries, k, squared, ids)


def module():
    """What `import faiss` should give."""
    faiss = ModuleType("faiss")
    vars(faiss).update(
        GpuDistanceParams=_DistanceParams,
        GpuIndexIVFFlatConfig=_IvfConfig,
        cast_integer_to_cudastream_t=real.cast_integer_to_void_ptr,
    )
    vars(faiss).update(vars(real))
    vars(faiss).update(
        StandardGpuResources=_Resources,
        GpuIndexIVFFlat=_InvertedFile,
        bfKnn=_brute_force,
        get_num_gpus=lambda: current.gpu.devices,
    )
    return faiss
