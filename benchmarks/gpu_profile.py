"""Where a fit's time goes on a GPU: by kernel, and by phase within our programs."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple
from unittest import mock

from mmc_gpu._backends.cuda import CudaBackend
from mmc_gpu.kernels.programs import on_cuda

MOST_PHASES = 2048  # of one launch


class Profile(NamedTuple):
    """In milliseconds. A span includes the wait for its launch if the device was idle."""

    wall: float
    kernels: Counter[str]
    phases: Counter[tuple[str, int, int]]  # by program, place in it, and items


def profile(fit: Callable[[], object]) -> Profile:
    """Programs are compiled once more for this, so `fit` runs twice."""
    import cupy

    spans, counters = [], []

    def fresh_counters(_: Any) -> Iterator[Any]:
        for _ in itertools.count():
            counters.append(cupy.zeros(on_cuda.COUNTERS + 2 * MOST_PHASES, cupy.int64))
            yield counters[-1]

    def timed(launch: Any, has_phases: bool) -> Any:
        def run(backend: CudaBackend, kernel: Any, *arguments: Any) -> None:
            start, stop = cupy.cuda.Event(), cupy.cuda.Event()
            start.record()
            launch(backend, kernel, *arguments)
            stop.record()
            name = f"{kernel.__module__.rpartition('.')[2]}.{kernel.__name__}"
            spans.append((name, start, stop, counters.pop() if has_phases else None))

        return run

    options = *on_cuda.OPTIONS, f"-DTIMED={on_cuda.COUNTERS}", f"-DTIMED_PHASES={MOST_PHASES}"
    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(on_cuda, "OPTIONS", options))
        patches.enter_context(
            mock.patch.object(on_cuda.Launcher, "_fresh_counters", staticmethod(fresh_counters))
        )
        for name in ("launch", "run"):
            patches.enter_context(
                mock.patch.object(CudaBackend, name, timed(getattr(CudaBackend, name), name == "run"))
            )
        fit()
        spans.clear()
        began = time.perf_counter()
        fit()
        found = Profile(1000 * (time.perf_counter() - began), Counter(), Counter())
    for name, start, stop, notes in spans:
        found.kernels[name] += (spent := cupy.cuda.get_elapsed_time(start, stop))
        if notes is not None:
            items, cycles = notes.get()[on_cuda.COUNTERS :].reshape(-1, 2).T
            for place in items.nonzero()[0]:
                found.phases[name, int(place), int(items[place])] += (
                    spent * cycles[place] / max(cycles.sum(), 1)
                )
    return found
