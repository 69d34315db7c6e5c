"""Make a CPU kernel of a function: compile it, and deal its items out to threads."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable
from itertools import pairwise
from time import perf_counter
from typing import Any, TypeAlias

from mmc_gpu.kernels._cache import cached_jit, helper
from mmc_gpu.kernels._threads import thread_count, work_together

Count: TypeAlias = tuple[int, int]  # the count as one thread sees it: the start and stop of its items
WAKE_SECONDS = 6e-5  # until a helper is at work
SHARE_SECONDS = 1e-3  # threads that come back for more any sooner queue for the interpreter
TRIAL = 512
SHARES_PER_THREAD = 16  # items differ in cost, and so do cores


@helper(inline="always")
def my_items(count: Count) -> range:
    """The items that fall to this call."""
    return range(max(count[0], 0), count[1])  # known not to be negative, an index needs no wrapping


@helper(inline="always")
def my_rows(count: Count, width: int) -> range:
    """The rows of `width` items whose first item falls to this call."""
    return range(max((count[0] + width - 1) // width, 0), (count[1] + width - 1) // width)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """For independent items. The function is called on several threads, and loops over `my_items(count)`."""
    compiled = cached_jit(function)

    @functools.wraps(function)
    def launch(count: int, *arguments: Any) -> None:
        """The first few items tell what the rest will cost. That decides who does them, never the result."""
        if not (count := int(count)):
            return
        trial, began = min(count // 16 + 1, TRIAL), perf_counter()
        compiled((0, trial), *arguments)
        share_out(lambda *span: compiled(span, *arguments), trial, count, (perf_counter() - began) / trial)

    return launch


def share_out(run: Callable[[int, int], object], start: int, stop: int, seconds_per_item: float) -> None:
    """Call `run` on stretches of the items, with as many threads as are worth waking."""
    if not (count := stop - start):
        return
    seconds = count * seconds_per_item
    useful = int(min(count, seconds / (2 * WAKE_SECONDS)))
    if useful < 2 or (threads := min(useful, thread_count())) == 1:
        run(start, stop)
        return
    waiting = _shares(count, seconds, threads)

    def work() -> None:
        while True:
            try:
                first, last = waiting.popleft()
            except IndexError:
                return
            run(start + first, start + last)

    try:
        work_together(work, threads - 1)
    finally:
        waiting.clear()  # after an interrupt, the helpers stop too


def _shares(count: int, seconds: float, threads: int) -> deque[Count]:
    """As many for each thread. The first is the caller's, and is longer by its head start."""
    shares = threads * int(min(1 + seconds / (threads * SHARE_SECONDS), SHARES_PER_THREAD))
    lead = int(count * WAKE_SECONDS / seconds)
    stops = [lead + (count - lead) * share // shares for share in range(1, shares + 1)]
    return deque((start, stop) for start, stop in pairwise([0, *stops]) if start < stop)
