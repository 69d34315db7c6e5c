"""Make a CPU kernel of a function: compile it, and deal its items out to threads."""

from __future__ import annotations

import functools
import math
from collections import deque
from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeAlias

from numba import njit

from mmc_gpu.kernels._cache import cached_jit
from mmc_gpu.kernels._threads import thread_count, work_together

Count: TypeAlias = tuple[int, int]  # the count as one thread sees it: the start and stop of its items
SHARE_SECONDS = 1.5e-4  # the least work that is worth waking a thread for
SHARES_PER_THREAD = 16  # items differ in cost, and so do cores


@njit(inline="always")
def my_items(count: Count) -> range:
    """The items that fall to this call."""
    return range(max(count[0], 0), count[1])  # known not to be negative, an index needs no wrapping


@njit(inline="always")
def my_rows(count: Count, width: int) -> range:
    """The rows of `width` items whose first item falls to this call."""
    return range(max((count[0] + width - 1) // width, 0), (count[1] + width - 1) // width)


def serial_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """For items that depend on each other. The function gets the count as a plain number."""
    return cached_jit(function)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """For independent items. The function is called on several threads, and loops over `my_items(count)`."""
    compiled = cached_jit(function)
    seconds_per_item = math.inf  # in the last launch; it decides who does the work, never the result

    def run(start: int, stop: int, arguments: tuple[Any, ...]) -> None:
        nonlocal seconds_per_item
        began = perf_counter()
        compiled((start, stop), *arguments)
        seconds_per_item = (perf_counter() - began) / (stop - start)

    @functools.wraps(function)
    def launch(count: int, *arguments: Any) -> None:
        if not (count := int(count)):
            return
        worthwhile = min(count, count * seconds_per_item / SHARE_SECONDS)
        if worthwhile < 2 or (threads := thread_count()) == 1:
            return run(0, count, arguments)
        shares = int(min(worthwhile, threads * SHARES_PER_THREAD))
        waiting = deque(range(shares))

        def work() -> None:
            while True:
                try:
                    at = waiting.popleft()
                except IndexError:
                    return
                run(count * at // shares, count * (at + 1) // shares, arguments)

        try:
            work_together(work, min(threads, shares) - 1)
        finally:
            waiting.clear()  # after an interrupt, the helpers stop too

    return launch
