"""What every reader is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Request:
    """What the user asked of a file; see `read_points`."""

    columns: str | None = None
    classes: Sequence[int] | None = None
    cartesian: bool = False
    decimal: str | None = None


@dataclass(frozen=True)
class Heights:
    """A column that was multiplied by `factor`, to be in the unit of x and y."""

    column: int
    factor: float
    conversion: str  # such as "metre to US survey foot"


@dataclass(frozen=True)
class Table:
    """What a reader found."""

    points: np.ndarray  # (n, d) float64
    wanted: np.ndarray  # (n,) bool; false where a row is left out on purpose
    in_degrees: bool | None = None  # None where the file does not say
    heights: Heights | None = None
