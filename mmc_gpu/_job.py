"""What every route through the pipeline is given, and what it gives back."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from mmc_gpu._atlas.patches import Patches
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
        if self.verbose and name not in self.timings:
            print(f"{name} ...", file=sys.stderr, flush=True)
        start = time.perf_counter()
        yield
        self.backend.synchronize()
        self.timings[name] = self.timings.get(name, 0.0) + time.perf_counter() - start


@dataclass
class Result:
    labels: Array  # one per distinct point, in any numbering; -1 is clutter
    graph: Sparse
    nodes: Array  # the graph's node for each distinct point
    settings: dict[str, Any]
    # The rest is set only where the nodes are patches.
    patches: Patches | None = None
    patch_labels: Array = None
    basis: Array = None  # of the coordinates that the patches live in
    strain: float = 0.0
