"""Dask pauses a worker at 80% of its memory limit and restarts it at 95%. In between it may sit for ever."""

from __future__ import annotations

import time
from collections.abc import Hashable
from typing import Any, NamedTuple

from dask.utils import format_bytes
from distributed import Client, Status

PATIENCE_SECONDS = 30  # for a paused worker to spill or collect its way back


class _Report(NamedTuple):
    is_paused: bool
    executing: set[Hashable]
    waiting: set[Hashable]
    memory: int
    limit: int


class PauseWatch:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._seen: set[tuple[str, Hashable]] = set()
        self.note_progress()

    def note_progress(self) -> None:
        self._last_progress = time.monotonic()

    def finds_stranded(self, keys: set[Hashable]) -> bool:
        """Whether none of `keys` is running and paused workers hold new tasks. Raises if all stands still."""
        reports: dict[str, _Report] = self._client.run(_report, on_error="ignore")
        paused = {worker: report for worker, report in reports.items() if report.is_paused}
        executing = {key for report in reports.values() for key in report.executing}
        if executing or not paused:
            self.note_progress()
        elif time.monotonic() > self._last_progress + PATIENCE_SECONDS:
            raise _standstill(*next(iter(paused.items())))
        held = {(worker, key) for worker, report in paused.items() for key in report.waiting}
        if keys & executing or held <= self._seen:
            return False
        self._seen |= held
        return True


def _report(dask_worker: Any) -> _Report:
    tasks = dask_worker.state.tasks.values()
    return _Report(
        dask_worker.status == Status.paused,
        {task.key for task in dask_worker.state.all_running_tasks},
        {task.key for task in tasks if task.state in ("waiting", "ready", "constrained")},
        dask_worker.monitor.get_process_memory(),
        dask_worker.memory_manager.memory_limit or 0,
    )


def _standstill(worker: str, report: _Report) -> RuntimeError:
    return RuntimeError(
        f"Dask has paused worker {worker}, which holds {format_bytes(report.memory)} of its memory limit of "
        f"{format_bytes(report.limit)}, and no other can go on. Restart the workers or give them more "
        "memory, and repeat the command to resume; or use a smaller piece size."
    )
