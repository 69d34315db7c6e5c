"""The doubles of cupy.cuda and cupy.RawKernel."""

import itertools
from types import SimpleNamespace

import cupy as real
import numpy as np

from tests.emulator.device_array import ndarray, unwrap
from tests.emulator.execute import Launch
from tests.emulator.gpu import current

MAX_GRID, MAX_BLOCK = 2**31 - 1, 1024
_stream_pointers = itertools.count(0x1000, 0x10)


class RawKernel:
    def __init__(self, code, name, options=()):
        self._kernel = (code, name, options)

    def compile(self):
        """Each build is made when it is first launched."""

    def __call__(self, grid, block, args):
        if not (0 < grid[0] <= MAX_GRID and 0 < block[0] <= MAX_BLOCK):
            raise ValueError(f"CUDA_ERROR_INVALID_VALUE: grid {grid}, block {block}")
        if not all(isinstance(each, ndarray | np.generic) for each in args):
            raise TypeError("a kernel takes device arrays and scalars of a stated width")
        current.gpu.launch(Launch(*self._kernel, *grid, *block, unwrap(args)))


class Device:
    def __init__(self, device=None):
        self.id = current.gpu.device if device is None else int(device)

    def __enter__(self):
        if not 0 <= self.id < current.gpu.devices:
            raise ValueError("cudaErrorInvalidDevice")
        self._previous, current.gpu.device = current.gpu.device, self.id
        return self

    def __exit__(self, *_):
        current.gpu.device = self._previous

    def __eq__(self, other):
        return self.id == other.id

    def synchronize(self):
        current.gpu.synchronisations += 1


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else next(_stream_pointers)

    @classmethod
    def from_external(cls, obj):
        stream = cls()
        _, stream.ptr = obj.__cuda_stream__()
        return stream

    def __enter__(self):
        self._previous = dict(current.gpu.streams)
        current.gpu.streams[current.gpu.device] = self
        return self

    def __exit__(self, *_):
        current.gpu.streams = self._previous

    def synchronize(self):
        current.gpu.synchronisations += 1


class Event:
    """Its clock counts launches, as if each took a millisecond."""

    def record(self):
        self.time = current.gpu.launches.total()


def _properties(device):
    sizes = {"totalGlobalMem": current.gpu.memory, "multiProcessorCount": current.gpu.multiprocessors}
    return {"name": b"emulated GPU", "major": 9, "minor": 0, **sizes}


def _attribute(attribute, device):
    return {real.cuda.runtime.cudaDevAttrKernelExecTimeout: int(current.gpu.has_watchdog)}[attribute]


def _from_dlpack(array):
    return array.__dlpack__(stream=current.gpu.stream_pointer or 1)


_pool = SimpleNamespace(
    free_bytes=lambda: 0,
    used_bytes=lambda: 0,
    total_bytes=lambda: 0,
    get_limit=lambda: 0,
    free_all_blocks=lambda: None,
)
TOP_LEVEL = {
    "RawKernel": RawKernel,
    "ndarray": ndarray,
    "from_dlpack": _from_dlpack,
    "get_default_memory_pool": lambda: _pool,
}
CUDA = {
    "Device": Device,
    "Event": Event,
    "Stream": Stream,
    "get_elapsed_time": lambda start, stop: float(stop.time - start.time),
    "get_current_stream": lambda: current.gpu.streams.get(current.gpu.device) or Stream(null=True),
    "get_allocator": lambda: current.gpu.allocator,
    "set_allocator": lambda allocator=None: setattr(current.gpu, "allocator", allocator),
}
RUNTIME = {
    "CUDARuntimeError": real.cuda.runtime.CUDARuntimeError,
    "cudaDevAttrKernelExecTimeout": real.cuda.runtime.cudaDevAttrKernelExecTimeout,
    "deviceGetAttribute": _attribute,
    "getDevice": lambda: current.gpu.device,
    "getDeviceCount": lambda: current.gpu.devices,
    "getDeviceProperties": _properties,
    "pointerGetAttributes": lambda pointer: SimpleNamespace(device=current.gpu.exported[pointer]),
    "memGetInfo": lambda: (current.gpu.memory, current.gpu.memory),
}
MEMORY = {"OutOfMemoryError": real.cuda.memory.OutOfMemoryError}
