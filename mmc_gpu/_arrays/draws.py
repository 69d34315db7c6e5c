"""Random numbers that are the same on every back end, since they hash a counter."""

from __future__ import annotations

import numpy as np

from mmc_gpu._arrays.phases import LOW
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Team, items, program, routine


def uniform(backend: Backend, count: int, *seed: int) -> Array:
    """`count` numbers in (0, 1)."""
    numbers = backend.xp.empty(count)
    backend.run(_draw_all, int(np.random.SeedSequence(seed).generate_state(1)[0]), numbers)
    return numbers


@program
def _draw_all(team: Team, seed: int, numbers: Array) -> None:
    for index in items(team, len(numbers)):
        numbers[index] = draw(seed, index)


@routine
def draw(seed: int, index: int) -> float:
    """One of them, by Wellons's 32-bit hash with factors small enough not to overflow."""
    mixed = (index + (seed & 0x7FFFFFFF) * 0x2C1B3C6D) & LOW
    mixed = (mixed ^ mixed >> 16) * 0x21F0AAAD & LOW
    mixed = ((mixed ^ mixed >> 15) + (seed & LOW) & LOW) * 0x735A2D97 & LOW
    return ((mixed ^ mixed >> 15) + 0.5) / 2.0**32
