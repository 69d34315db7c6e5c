"""Assemble the double's modules and put them in the place of CuPy's."""

import functools
import sys
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import cupy as real
import cupyx.scipy.sparse as real_sparse
import numpy as np

from mmc_gpu.kernels.launch import has_watchdog
from mmc_gpu.kernels.programs.on_cuda import _most_blocks
from tests.emulator import routines, runtime, sparse
from tests.emulator.gpu import Gpu, current


@contextmanager
def emulated_gpu(**settings):
    """Inside this block `import cupy` gives the double. Yields the Gpu, with its counts."""
    previous, current.gpu = current.gpu, Gpu(**settings)
    has_watchdog.cache_clear()  # this is another machine
    _most_blocks.cache_clear()
    try:
        with _installed(_modules()):
            yield current.gpu
    finally:
        current.gpu = previous


@contextmanager
def _installed(modules):
    originals = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            sys.modules.pop(name, None)
        sys.modules.update(originals)


@functools.cache
def _modules():
    modules = {}

    def add(name, members=(), original=None, lookup=None):
        module = modules[name] = ModuleType(name)
        vars(module).update(members, __path__=[], __file__=__file__)
        if missing := [member for member in members if not hasattr(original, member)]:
            raise AttributeError(f"the double offers {missing}, which {name} lacks")
        if lookup:
            module.__getattr__ = functools.cache(lookup)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
        return module

    add("cupy", runtime.TOP_LEVEL, real, lambda name: routines.double_of(name, real, np))
    add("cupy.linalg", lookup=lambda name: routines.double_of(name, real.linalg, np.linalg))
    add("cupy.random", {"default_rng": routines.Generator}, real.random)
    add("cupy.cuda", runtime.CUDA, real.cuda)
    add("cupy.cuda.runtime", runtime.RUNTIME, real.cuda.runtime)
    add("cupy.cuda.driver", {"CUDADriverError": real.cuda.driver.CUDADriverError}, real.cuda.driver)
    add("cupy.cuda.memory", runtime.MEMORY, real.cuda.memory)
    add("cupy.cuda.nvrtc", {"getVersion": lambda: (13, 0)}, real.cuda.nvrtc)
    add("cupyx")
    add("cupyx.cusolver")
    add("cupyx.scipy")
    add("cupyx.scipy.sparse", lookup=sparse.double_of)._util = real_sparse._util
    linalg = add("cupyx.scipy.sparse.linalg")
    with _installed(modules):
        _run_real_source(linalg, "_interface.py", "LinearOperator", "aslinearoperator")
        _run_real_source(linalg, "_lobpcg.py", "lobpcg")
    return modules


def _run_real_source(module, file, *names):
    """CuPy's eigensolver is plain Python over arrays, so its own code runs on the double, faults included."""
    path = Path(real_sparse.__file__).parent / "linalg" / file
    namespace = {"__name__": f"{module.__name__}.{path.stem}"}
    exec(compile(path.read_text(encoding="utf-8"), path, "exec"), namespace)
    vars(module).update({name: namespace[name] for name in names})
