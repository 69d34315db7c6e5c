"""How the CPU's threads share a program's phases, with no return to Python between those.

The items of all long phases are numbered through the whole launch. A thread draws the next few of the
phase that is open, and whoever finishes its last goes on alone to the next long one, and opens that. So no
thread ever waits for one that has yet to start.
"""

from __future__ import annotations

from typing import Any

from numba import types

from mmc_gpu.kernels.programs.primitives import atomic_add, atomic_max, intrinsic, mark, peek, swap_if
from mmc_gpu.kernels.programs.team import (
    ALONE,
    ASKED,
    FIRST,
    LOOP,
    LOOPS,
    PASSED,
    PAUSED,
    ROUND,
    START,
    STOP,
    Team,
    jitted,
)

# What the threads share: counts of items, the open phase and its first item, and the rounds asked for.
THREADS, DRAWN, DONE, OPEN, PHASE, BASE, IS_OVER, ROUNDS = range(8)
SHARED_SIZE = ROUNDS + LOOPS
FEWEST, MOST = 4, 2**14  # items in one draw
PATIENCE = 100_000  # looks for work before a thread lets others have its core


@intrinsic
def _fence(_: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> Any:
        builder.fence("acq_rel")
        return context.get_dummy_value()

    return types.none(), generate


@jitted
def draw(shared: Any, team: Team, most: int) -> int:
    """Set the team to some items, and return how many. None if the launch is over, or none came up."""
    for _ in range(PATIENCE):
        end, drawn = peek(shared, OPEN), peek(shared, DRAWN)
        count = min(max((end - drawn) // (2 * peek(shared, THREADS)), FEWEST), end - drawn, most, MOST)
        if peek(shared, IS_OVER):
            break
        if count > 0 and swap_if(shared, DRAWN, drawn, drawn + count) == drawn:
            _fence()
            begin(shared, team, shared[PHASE], drawn - shared[BASE], drawn - shared[BASE] + count)
            return count
    return 0


@jitted
def begin(shared: Any, team: Team, phase: int, start: int, stop: int) -> None:
    team[PASSED], team[PAUSED], team[LOOP], team[ROUND] = 0, 0, 0, 0
    team[FIRST], team[START], team[STOP] = phase, start, stop
    for loop in range(LOOPS):
        team[ASKED + loop] = peek(shared, ROUNDS + loop)


@jitted
def hand_in(shared: Any, team: Team) -> bool:
    """After the team has run. Returns whether it is to run again, alone, since the phase is over."""
    for loop in range(LOOPS):
        atomic_max(shared, ROUNDS + loop, team[ASKED + loop])
    end, count = peek(shared, OPEN), team[STOP] - team[START]
    if team[STOP] == ALONE:
        shared[PHASE], shared[BASE] = team[FIRST], end
        _fence()
        mark(shared, OPEN if team[PAUSED] else IS_OVER, end + team[PAUSED] if team[PAUSED] else 1)
        return False
    _fence()
    if atomic_add(shared, DONE, count) + count < end:
        return False
    _fence()
    begin(shared, team, team[FIRST] + 1, 0, ALONE)
    return True


@jitted
def is_over(shared: Any) -> bool:
    found = peek(shared, IS_OVER)
    _fence()
    return found != 0
