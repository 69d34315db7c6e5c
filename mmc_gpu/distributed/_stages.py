"""Map a task over the cluster and wait for it, without waiting for ever on paused workers."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from dask import delayed
from distributed import Client, KilledWorker

from mmc_gpu.distributed._pauses import PauseWatch

PROGRESS_SECONDS = 10
POLL_SECONDS = 1


class Stages:
    """Calling it maps `task(*arguments, **shared)`. Tasks must bear repeating, as after a worker's death."""

    def __init__(self, client: Client, verbose: bool) -> None:
        self.client, self.verbose = client, verbose
        self.timings: dict[str, float] = {}

    def __call__(
        self, name: str, task: Callable[..., Any], *arguments: Sequence[Any], **shared: Any
    ) -> list[Any]:
        start = reported = time.perf_counter()
        calls = dict(enumerate(zip(*arguments, strict=True)))
        results: dict[int, Any] = {}
        try:
            for finished in self._results(partial(task, **shared), calls):
                results |= finished
                now = time.perf_counter()
                if self.verbose and (len(results) == len(calls) or now > reported + PROGRESS_SECONDS):
                    print(f"{name}: {len(results):,} of {len(calls):,}, {now - start:.1f} s", file=sys.stderr)
                    reported = now
        except KilledWorker as error:
            raise RuntimeError(
                f"Workers kept dying in the {name} stage, most often for lack of memory. "
                "Give them more, or use a smaller piece size."
            ) from error
        self.timings[name] = time.perf_counter() - start
        return [results[index] for index in calls]

    def _results(self, task: Callable[..., Any], calls: dict[int, Any]) -> Iterator[dict[int, Any]]:
        """Batches of results by index, as they come."""

        def submit(indices: list[int]) -> dict[int, Any]:
            call = delayed(task)
            futures = self.client.compute([call(*calls[index]) for index in indices])
            return dict(zip(indices, futures, strict=True))

        watch, pending = PauseWatch(self.client), submit(list(calls))
        try:
            while pending:
                with suppress(TimeoutError):
                    next(reversed(pending.values())).exception(timeout=POLL_SECONDS)
                if done := [index for index, future in pending.items() if future.done()]:
                    watch.note_progress()
                    yield self.client.gather({index: pending.pop(index) for index in done})
                elif watch.finds_stranded({future.key for future in pending.values()}):
                    self.client.cancel(list(pending.values()))
                    pending = submit(list(pending))  # the scheduler gives paused workers nothing new
        finally:
            self.client.cancel(list(pending.values()))
