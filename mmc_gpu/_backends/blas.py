"""Keep BLAS to one thread during a job. Its helpers spin, and wait for each other, so on cores that other
jobs share a small product takes twenty times as long. Our own threads do the heavy work.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import scipy.linalg  # noqa: F401 (it has a BLAS of its own, which must be loaded to be found)
from threadpoolctl import ThreadpoolController


@dataclass
class _Hold:
    """The count belongs to the process, so the first job to start lowers it and the last restores it."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    jobs: int = 0
    limit: Any = None

    def after_fork(self) -> None:
        """The jobs stayed behind."""
        if self.jobs:
            self.limit.restore_original_limits()
        self.lock, self.jobs = threading.Lock(), 0


_HOLD = _Hold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_HOLD.after_fork)


@functools.cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    with (hold := _HOLD).lock:
        hold.limit, hold.jobs = hold.limit if hold.jobs else _libraries().limit(limits=1), hold.jobs + 1
    try:
        yield
    finally:
        with hold.lock:
            hold.jobs = max(hold.jobs - 1, 0)
            if not hold.jobs:
                hold.limit.restore_original_limits()
