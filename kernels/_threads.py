"""The threads that CPU kernels run on.

Numba's own are of no use to a library: its OpenMP layer hangs after a fork, its workqueue layer aborts when
two threads call it, and the choice between them belongs to the whole process.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from queue import SimpleQueue

import joblib
import numba

_LIMIT: ContextVar[int] = ContextVar("thread_limit")


def thread_count() -> int:
    """How many threads the caller's job may keep busy."""
    count = min(_cores(), _LIMIT.get(_cores()))
    try:
        numba.threading_layer()
    except ValueError:  # nobody has called numba.set_num_threads, and to ask would start Numba's threads
        return count
    return min(count, numba.get_num_threads())


@contextmanager
def thread_limit(most: int) -> Iterator[None]:
    """Hold the jobs that this thread runs to `most` threads."""
    token = _LIMIT.set(most)
    try:
        yield
    finally:
        _LIMIT.reset(token)


def work_together(work: Callable[[], None], helpers: int) -> None:
    """Call `work` here and on `helpers` other threads. It must take its tasks from one shared supply.

    A helper that has not begun when the supply runs out is not waited for, so jobs never hold each other up.
    """
    errors: list[BaseException] = []

    def assist(busy: threading.Lock) -> None:
        with busy:
            try:
                work()
            except BaseException as error:
                errors.append(error)

    locks = [threading.Lock() for _ in range(helpers)]
    _crew().ask([functools.partial(assist, busy) for busy in locks])
    work()
    for busy in locks:
        with busy:
            pass
    if errors:
        raise errors[0]


def call_helpers(work: Callable[[], None], helpers: int) -> None:
    """The same for work that knows itself when it is done, and cannot fail. Nothing is waited for."""
    _crew().ask([work] * helpers)


@functools.cache
def _cores() -> int:
    """joblib heeds the affinity mask and a container's quota."""
    return min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


class _Crew:
    """Threads that wait for calls. An executor's futures would cost a small launch more than it gains."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._size = 0

    def ask(self, calls: list[Callable[[], None]]) -> None:
        with suppress(RuntimeError):  # at a container's limit on threads, or as Python exits
            while self._size < len(calls):
                threading.Thread(target=self._serve, name="mmc_gpu", daemon=True).start()
                self._size += 1
        for call in calls[: self._size]:
            self._calls.put(call)

    def _serve(self) -> None:
        while True:
            self._calls.get()()


_crew = functools.cache(_Crew)


def renew_after_fork(cached: functools._lru_cache_wrapper[object]) -> None:
    """Have a forked child call a cached function anew: it inherits no threads, and locks as they were."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=cached.cache_clear)


renew_after_fork(_cores)
renew_after_fork(_crew)
