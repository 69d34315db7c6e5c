"""The seam between the pipeline and a processor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy or a CuPy array, whichever the back end holds
Sparse: TypeAlias = Any  # a SciPy or a cupyx CSR matrix, likewise
Operator: TypeAlias = Callable[[Array], Array]  # (n, b) block in, (n, b) block out


class Backend(Protocol):
    """What a stage may ask of a processor. One instance serves one job."""

    name: str
    xp: Any  # numpy or cupy
    sparse: Any  # scipy.sparse or cupyx.scipy.sparse
    is_gpu: bool  # only the choice of a search may ask
    no_floats: Array  # float32 (0, 0), for a result that is not wanted
    libraries: dict[str, str]  # stage name -> the library that ran it

    def launch(self, kernel: Callable[..., None], count: int, *arguments: Any) -> None:
        """Run a function of `mmc_gpu.kernels`, or its CUDA twin, on `count` items."""

    def run(self, program: Callable[..., None], *arguments: Any) -> None:
        """Run a program of `mmc_gpu.kernels.programs`' language."""

    def share_rows(self, work: Callable[[slice], None], count: int, stretch: int) -> None:
        """Call array code on all `count` rows: at once, or by stretches if those can run side by side."""

    def ingest(self, X: Any) -> Array:
        """A user's array as one of ours, with its own shape and a real dtype. It may share X's memory."""

    def deliver(self, result: Array | Sparse, like: Any) -> Array | Sparse:
        """An array or CSR matrix as NumPy's or SciPy's if `like` is on the host, else CuPy's or cupyx's."""

    def to_host(self, array: Array) -> np.ndarray:
        """Copy an array to NumPy."""

    def free_bytes(self) -> int:
        """The memory that new arrays can take."""

    def synchronize(self) -> None:
        """Wait until all work launched so far has finished."""

    def lobpcg(
        self, operator: Operator, start: Array, preconditioner: Operator, tolerance: float, iterations: int
    ) -> tuple[Array, Array]:
        """Iterate towards the lowest eigenvalues and vectors. The caller checks the residuals."""

    def kmeans(self, rows: Array, starts: Array) -> Array:
        """Run k-means from each set of centres in `starts` (r, k, d), and return the best int32 labels."""
