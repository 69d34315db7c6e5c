"""What every route through the pipeline is given, and what it gives back."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._options import Options


@dataclass
class Job:
    backend: Backend
    options: Options
    verbose: bool = False
    timings: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """A GPU is not waited for, so what is still queued there counts towards the next stage."""
        if name not in self.timings:
            logging.getLogger("mmc_gpu").info("%s ...", name)
            if self.verbose:
                print(f"{name} ...", file=sys.stderr, flush=True)
        start = time.perf_counter()
        yield
        self.timings[name] = self.timings.get(name, 0.0) + time.perf_counter() - start


class Model(Protocol):
    """Labels are one to a distinct point, in any numbering, with -1 for clutter."""

    settings: dict[str, Any]
    cut_stage: str  # the name under which `cut` is timed
    smallest: int  # the default of `min_cluster_size`

    @property
    def consulted(self) -> int:
        """How many fitted points `predict` needs `near` each new one."""

    def nodes(self, backend: Backend) -> Array:
        """The graph's node for each distinct point."""

    def graph(self, backend: Backend) -> Sparse: ...

    def cut(self, backend: Backend, count: int | None) -> Array:
        """Labels for `count` clusters, or for as many as there are."""

    def dimensions(self, backend: Backend, labels: Array, count: int) -> Array:
        """The dimension of each cluster, or 0 where it is not thin."""

    def firmness(self, backend: Backend, labels: Array) -> Array:
        """How firmly each point belongs to its cluster, in (0, 1]."""

    def predict(
        self, backend: Backend, labels: Array, points: Array, near: Array, steps: Array, has_clutter: bool
    ) -> Array:
        """Extend `labels` to new points, given the nearest fitted points and the step from the first."""
