"""What it costs to make one group of two. They merge in the order of that price over their link's weight."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu.kernels.programs import routine


class Price(NamedTuple):
    entropy: float  # for the information that is lost, which is the same at every scale
    pairs: float  # for the product of the two masses, as in modularity


AVERAGE_LINKAGE = Price(0.0, 1.0)


@routine
def price_of(price: Price, first: float, second: float) -> float:
    lost = entropy_of(first, second) if price.entropy > 0 else 0.0
    return price.entropy * lost + price.pairs * first * second


@routine
def entropy_of(first: float, second: float) -> float:
    """Of the split into these two masses, times their sum."""
    if min(first, second) <= 0:
        return 0.0
    return first * math.log1p(second / first) + second * math.log1p(first / second)
