"""How a program's phases are shared out on the CPU. `Team` in language.cuh does the same for CUDA.

Every call runs the program from its start, and passes over the phases that are not its own. So the code
between phases may depend only on lengths, and on numbers that no later phase changes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from numba.extending import register_jitable

from mmc_gpu.kernels.programs.linked import LinkedOnly

Function = TypeVar("Function", bound=Callable[..., Any])
Team: TypeAlias = Any

# The team is a row of integers. A call runs items START to STOP of phase FIRST or, if STOP is ALONE, every
# phase from there until it pauses at a long one. Then come the last round that each loop has asked for.
PASSED, FIRST, START, STOP, PAUSED, LOOP, ROUND, ASKED = range(8)
ALONE = -1
LOOPS = 6  # of rounds, in one program
LONG = 32  # items from which a phase may be worth other threads

ROUTINES: set[Callable[..., Any]] = set()
PROGRAMS: list[Callable[..., None]] = []
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": LinkedOnly}
jitted = register_jitable(**_OPTIONS)


def routine(function: Function) -> Function:
    """For a function that programs call. If it has phases, its first argument is `team`."""
    ROUTINES.add(function)
    return jitted(function)


def inlined(function: Function) -> Function:
    """For a routine in a loop that the CPU should run on vectors, which a call would prevent."""
    ROUTINES.add(function)
    return register_jitable(**_OPTIONS, forceinline=True)(function)


def program(function: Function) -> Function:
    """For a function that `Backend.run` takes, with the arguments after `team`."""
    PROGRAMS.append(function)
    return routine(function)


@jitted
def items(team: Team, count: int) -> range:
    phase, start, stop = team[PASSED], 0, 0
    team[PASSED] = phase + 1
    if team[STOP] != ALONE:
        if phase == team[FIRST]:
            start, stop = team[START], team[STOP]
    elif phase >= team[FIRST] and not team[PAUSED]:
        if count < LONG:
            stop = count
        else:
            team[FIRST], team[PAUSED] = phase, count
    return range(start, stop)


@jitted
def another_round(team: Team) -> bool:
    """The condition of a loop of phases: true at first, and then if an item has called `again`."""
    if team[ROUND] <= team[ASKED + team[LOOP]]:
        team[ROUND] += 1
        return True
    team[LOOP], team[ROUND] = team[LOOP] + 1, 0
    return False


@jitted
def again(team: Team) -> None:
    team[ASKED + team[LOOP]] = team[ROUND]
