"""Starting or reaching a Dask cluster, and asking what its workers have."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, get_worker
from distributed.system import MEMORY_LIMIT

from mmc_gpu._backends.select import select_backend
from mmc_gpu.kernels._threads import thread_limit

LOOPBACK = "127.0.0.1"
BYTES_PER_POINT = 1400  # the pipeline's peak on a piece and its halo, with room for Dask's own limits
PIECE_SIZES = (100_000, 250_000, 500_000, 1_000_000, 2_000_000, 4_000_000)  # larger ones are no faster
WORKER_BYTES = 2**31  # the least memory that is worth another local worker
WAIT_SECONDS = 60  # for the first worker of a cluster
# Dask has the allocator return every freed array to the system, and the next one pays for fresh pages.
KEEP_FREED_MEMORY = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
_FITTING = threading.Lock()
# A pause waits for Dask to spill its data, but ours is on disk already, and freed memory is soon reused.
NEVER_PAUSE = {"distributed.worker.memory.pause": False}


@dataclass(frozen=True)
class LocalWorkers:
    """A cluster on this machine that lasts for one run and listens on loopback only.

    `count` defaults to one per GPU, or else one per core as far as memory allows. `memory` is the limit of
    each, such as "8GiB", and defaults to an equal share.
    """

    count: int | None = None
    memory: str | int | None = None

    def start(self, device: str = "auto") -> LocalCluster:
        settings: dict[str, Any] = {
            "host": LOOPBACK,
            "dashboard_address": f"{LOOPBACK}:0",  # the scheduler serves HTTP even with no dashboard
            "scheduler_kwargs": {"dashboard": False},
            "silence_logs": logging.CRITICAL,  # a task's error is raised in the client
            **({"memory_limit": self.memory} if self.memory else {}),
        }
        on_gpu = _device_name(device) == "cuda"
        if on_gpu and find_spec("dask_cuda"):
            from dask_cuda import LocalCUDACluster

            return LocalCUDACluster(n_workers=self.count, **settings)
        count = self.count or (1 if on_gpu else max(1, min(CPU_COUNT, MEMORY_LIMIT // WORKER_BYTES)))
        threads = 1 if on_gpu else max(1, CPU_COUNT // count)
        settings["config"] = NEVER_PAUSE
        with dask.config.set(KEEP_FREED_MEMORY):
            return LocalCluster(n_workers=count, threads_per_worker=threads, processes=True, **settings)


@contextmanager
def connect(client: Client | LocalWorkers | str | None, device: str) -> Iterator[Client]:
    """A client with a worker. What is started here is stopped here."""
    target: Any = client or LocalWorkers()
    with ExitStack() as stack:
        if isinstance(target, LocalWorkers):
            target = stack.enter_context(target.start(device))
        if not isinstance(target, Client):
            target = stack.enter_context(Client(target, set_as_default=False))
        if not target.nthreads():  # unlike the wait, this counts paused workers, which the run reports
            target.wait_for_workers(1, timeout=WAIT_SECONDS)
        yield target


def default_piece_size(client: Client) -> int:
    """From the smallest worker's memory, in coarse steps so that a similar cluster resumes the same run."""
    memory = min(client.run(_memory_limit).values())
    return max([size for size in PIECE_SIZES if size * BYTES_PER_POINT <= memory], default=PIECE_SIZES[0])


def worker_devices(client: Client, device: str) -> str:
    """What the workers will run on. Raises if one of them lacks the device."""
    return ", ".join(sorted(set(client.run(_device_name, device).values())))


def _memory_limit(dask_worker: Any) -> int:
    return dask_worker.memory_manager.memory_limit or MEMORY_LIMIT


def _device_name(device: str) -> str:
    with select_backend(device) as backend:
        return backend.name


@contextmanager
def whole_worker() -> Iterator[None]:
    """One fit at a time, on as many cores as the worker has threads: two would double its memory."""
    with _FITTING, thread_limit(get_worker().state.nthreads):
        yield
