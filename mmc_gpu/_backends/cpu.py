"""The CPU back end: NumPy, SciPy and the Numba kernels."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from mmc_gpu._backends import arrays
from mmc_gpu._backends.base import Array, Operator, Sparse
from mmc_gpu._backends.lloyd import Pace, lloyd
from mmc_gpu._backends.memory import host_memory
from mmc_gpu.kernels._kernel import share_out
from mmc_gpu.kernels._threads import thread_limit
from mmc_gpu.kernels.programs import on_cpu

PACE = Pace(stint=1, entries=2**17)  # a product stays in the cache


class CpuBackend:
    name = "cpu"
    is_gpu = False
    xp: Any = np
    no_floats: Array = np.empty((0, 0), np.float32)
    sparse: Any = scipy.sparse

    def __init__(self) -> None:
        self.libraries: dict[str, str] = {}

    def launch(self, kernel: Callable[..., None], count: int, *arguments: Any) -> None:
        kernel(count, *arguments)

    def run(self, program: Callable[..., None], *arguments: Any) -> None:
        on_cpu.run(program, *arguments)

    def share_rows(self, work: Callable[[slice], None], count: int, stretch: int) -> None:
        """Each thread runs its kernels alone."""
        if count <= stretch:
            return work(slice(0, count))
        parts = -(-count // stretch)

        def run(first: int, last: int) -> None:
            with thread_limit(1):
                for part in range(first, last):
                    work(slice(count * part // parts, count * (part + 1) // parts))

        share_out(run, 0, parts, seconds_per_item=1.0)

    def ingest(self, X: Any) -> Array:
        return arrays.to_host(arrays.as_numbers(X))

    def deliver(self, result: Array | Sparse, like: Any) -> Array | Sparse:
        return arrays.deliver(result, like)

    def to_host(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def free_bytes(self) -> int:
        return host_memory().free

    def synchronize(self) -> None:
        """Nothing to wait for: CPU kernels return when they are done."""

    def lobpcg(
        self, operator: Operator, start: Array, preconditioner: Operator, tolerance: float, iterations: int
    ) -> tuple[Array, Array]:
        from scipy.sparse.linalg import lobpcg

        self.libraries["eigenvectors"] = "scipy"
        _ignore_own_warnings()  # the caller checks convergence
        return lobpcg(operator, start, M=preconditioner, tol=tolerance, maxiter=iterations, largest=False)

    def kmeans(self, rows: Array, starts: Array) -> Array:
        self.libraries["kmeans"] = "mmc_gpu"
        return lloyd(self, rows, starts, PACE)


def _ignore_own_warnings() -> None:
    """A lasting filter for this module alone: `catch_warnings` would leave a wide one if threads overlap."""
    warnings.filterwarnings("ignore", category=UserWarning, module=__name__)
