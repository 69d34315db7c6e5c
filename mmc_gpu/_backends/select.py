"""Choose the processor for a job."""

from __future__ import annotations

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from typing import Any

from mmc_gpu._backends import cuda
from mmc_gpu._backends.base import Backend
from mmc_gpu._backends.blas import serial_blas
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._backends.memory import host_memory
from mmc_gpu._backends.notice import announce_compiling
from mmc_gpu.kernels._threads import thread_count

DEVICES = ("auto", "cpu", "cuda")
LIBRARIES = ("mmc-gpu", "numpy", "scipy", "numba", "scikit-learn", "laspy", "dask")
GPU_LIBRARIES = ("cupy", "faiss", "cuml")  # each is published under several names, such as cupy-cuda13x


@contextmanager
def select_backend(device: str, X: Any = None) -> Iterator[Backend]:
    """The back end for one job on X. Under CUDA, X's own GPU is current inside the block."""
    if device not in DEVICES:
        raise ValueError(f"device must be 'auto', 'cpu' or 'cuda', not {device!r}.")
    if device != "cpu":
        obstacle = cuda.obstacle()
        if obstacle is None:
            with serial_blas(), cuda.session(X) as backend:
                yield backend
            return
        if device == "cuda":
            raise RuntimeError(
                f"device='cuda' cannot run: {obstacle}. Use device='cpu' to run without a GPU."
            )
    with announce_compiling(), serial_blas():
        yield CpuBackend()


def describe() -> dict[str, str]:
    """The hardware and libraries at hand, and the device that "auto" picks."""
    obstacle = cuda.obstacle()
    versions = {each.name.lower(): each.version for each in metadata.distributions() if each.name}
    memory = host_memory().total / cuda.GIB
    facts = {
        "device": "cpu" if obstacle else "cuda",
        "gpu": f"none: {obstacle}" if obstacle else cuda.describe_gpus(),
        "cpu": f"{platform.machine()}, {thread_count()} cores, {memory:.1f} GiB",
        "python": platform.python_version(),
    }
    for library in LIBRARIES:
        facts[library] = versions.get(library, "not installed")
    for library in GPU_LIBRARIES:
        builds = [
            f"{version} ({name})" for name, version in versions.items() if name.split("-")[0] == library
        ]
        facts[library] = ", ".join(builds) or "not installed"
    return facts
