"""Compile a program with Numba, and run its phases on our threads."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from time import perf_counter, sleep
from types import FunctionType
from typing import Any

import numpy as np
from numba import types

from mmc_gpu.kernels._cache import cached_jit
from mmc_gpu.kernels._kernel import WAKE_SECONDS
from mmc_gpu.kernels._threads import call_helpers, thread_count
from mmc_gpu.kernels.programs import views
from mmc_gpu.kernels.programs.arguments import ArrayKind, BundleKind, flatten, kind_of
from mmc_gpu.kernels.programs.primitives import intrinsic, on_stack
from mmc_gpu.kernels.programs.records import name_of
from mmc_gpu.kernels.programs.sharing import IS_OVER, SHARED_SIZE, THREADS, begin, draw, hand_in, is_over
from mmc_gpu.kernels.programs.team import ALONE, ASKED, LOOPS
from mmc_gpu.kernels.programs.translate import definitions

TEAM_SIZE = ASKED + LOOPS
TRIAL, SHIFT = 256, 2**18  # items before a thread comes back to Python: alone, and with helpers
# `_compiled` gives each copy of `_enter` its own.
body: Any = None
unpack: Any = None


def run(program: Callable[..., None], *arguments: Any) -> None:
    """Work alone until that has taken longer than waking the helpers would."""
    shared = np.zeros(SHARED_SIZE, np.int64)
    values: list[Any] = [shared, SHARED_SIZE]
    layout: list[Any] = []
    flatten(arguments, np.ndarray, values, layout)
    enter = _compiled(program, tuple(layout))
    words = np.array([value if type(value) is int else _word(value) for value in values])
    shared[THREADS], late = 1, perf_counter() + WAKE_SECONDS
    left = enter(words, TRIAL, True)
    while left >= 0 and perf_counter() < late:
        left = enter(words, TRIAL, False)
    if left < 0:
        return

    def work(held: Any = values) -> None:  # a helper that outlives an interrupt must still hold the arrays
        while (left := enter(words, SHIFT, False)) >= 0:
            if left:
                sleep(0)

    shared[THREADS] = count = thread_count()
    try:
        call_helpers(work, count - 1)
        work()
    finally:
        shared[IS_OVER] = 1


def _word(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return int(value.__array_interface__["data"][0])
    return int(struct.unpack("q", struct.pack("d", value))[0] if isinstance(value, float) else value)


@intrinsic
def _new_team(_: Any) -> Any:
    """Of int64, since a large graph has more than 2³¹ entries."""
    view, generate = on_stack(views.View(np.dtype(np.int64), (TEAM_SIZE,)))
    return view(), generate


def _enter(words: np.ndarray, quota: int, is_first: bool) -> int:
    """Returns what is left of the quota of items, or -1 once the program is over."""
    team, shared = _new_team(), unpack(words)[0]
    begin(shared, team, 0, 0, ALONE)
    is_due = is_first
    while is_due or quota > 0:
        count = 0 if is_due else draw(shared, team, quota)
        if not is_due and count == 0:
            break
        body(team, *unpack(words)[1])
        quota, is_due = quota - count, hand_in(shared, team)
    return -1 if is_over(shared) else quota


@functools.cache
def _compiled(program: Callable[..., None], layout: tuple[Any, ...]) -> Any:
    kind = kind_of(program, layout)
    whole = BundleKind(("shared", "arguments"), (ArrayKind(np.dtype(np.int64), 1), kind))
    given = types.Tuple([views.type_of_argument(each) for each in kind.kinds])

    @intrinsic
    def unpack(_: Any, words: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            data = context.make_array(words)(context, builder, values[0]).data
            shared, rest = (
                views.member(context, builder, views.Bundle(whole), data, name) for name in whole.names
            )
            members = [views.member(context, builder, views.Bundle(kind), rest, name) for name in kind.names]
            return context.make_tuple(
                builder, signature.return_type, [shared, context.make_tuple(builder, given, members)]
            )

        return types.Tuple([views.type_of_argument(whole.kinds[0]), given])(words), generate

    enter = FunctionType(_enter.__code__, globals() | {"body": program, "unpack": unpack})
    # The cache goes by this name, which changes with every routine and constant that is used.
    enter.__qualname__ = f"{program.__name__}_{name_of((definitions(program), kind))}"
    return cached_jit(enter)
