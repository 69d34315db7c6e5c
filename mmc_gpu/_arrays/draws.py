"""Random numbers that are the same on every back end, since they hash a counter."""

from __future__ import annotations

import numpy as np

from mmc_gpu._arrays.phases import LOW
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import routine


def uniform(backend: Backend, count: int, *seed: int) -> Array:
    """`count` numbers in (0, 1), by the SplitMix64 finaliser of Steele, Lea and Flood."""
    xp = backend.xp
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
    bits = xp.arange(count, dtype=xp.uint64) * np.uint64(0x9E3779B97F4A7C15) + start
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits >> np.uint64(12)).astype(xp.float64) + 0.5) / 2.0**52


@routine
def draw(seed: int, index: int) -> float:
    """The same inside a program, by Wellons's 32-bit hash with factors small enough not to overflow."""
    mixed = (index + (seed & 0x7FFFFFFF) * 0x2C1B3C6D) & LOW
    mixed = (mixed ^ mixed >> 16) * 0x21F0AAAD & LOW
    mixed = ((mixed ^ mixed >> 15) + (seed & LOW) & LOW) * 0x735A2D97 & LOW
    return ((mixed ^ mixed >> 15) + 0.5) / 2.0**32
