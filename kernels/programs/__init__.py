"""Kernels written once, in plain Python, that run on both processors. See docs/kernels.md.

A *program* is a sequence of *phases*: loops over `items(team, count)`, whose items run in any order, and
all before the next phase. Numba compiles it for the CPU. `translate` turns it into one CUDA kernel.
"""

from mmc_gpu.kernels.programs.primitives import (
    atomic_add,
    atomic_max,
    atomic_min,
    bits,
    blank,
    clear,
    floats,
    from_bits,
    integers,
    mark,
    peek,
    single,
    swap_if,
    threads,
    width,
)
from mmc_gpu.kernels.programs.records import Long, Matrix, Record, Records, Single, Singles, Vector
from mmc_gpu.kernels.programs.team import Team, again, another_round, inlined, items, program, routine

__all__ = [
    "Long",
    "Matrix",
    "Record",
    "Records",
    "Single",
    "Singles",
    "Team",
    "Vector",
    "again",
    "another_round",
    "atomic_add",
    "atomic_max",
    "atomic_min",
    "bits",
    "blank",
    "clear",
    "floats",
    "from_bits",
    "inlined",
    "integers",
    "items",
    "mark",
    "peek",
    "program",
    "routine",
    "single",
    "swap_if",
    "threads",
    "width",
]
