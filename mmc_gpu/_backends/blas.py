"""Keep BLAS to one thread during a job. Its helpers spin, and wait for each other, so on cores that other
jobs share a small product takes twenty times as long. Our own threads do the heavy work.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import scipy.linalg  # noqa: F401 (it has a BLAS of its own, which must be loaded to be found)
from threadpoolctl import ThreadpoolController

from mmc_gpu.kernels._threads import renew_after_fork


@dataclass
class _Hold:
    """The count belongs to the process, so the first job to start lowers it and the last restores it."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    jobs: int = 0
    limit: Any = None


_hold = functools.cache(_Hold)
renew_after_fork(_hold)
_hold()  # before two threads could each make one


@functools.cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    with (hold := _hold()).lock:
        hold.limit, hold.jobs = hold.limit if hold.jobs else _libraries().limit(limits=1), hold.jobs + 1
    try:
        yield
    finally:
        with hold.lock:
            hold.jobs -= 1
            if not hold.jobs:
                hold.limit.restore_original_limits()
