"""The parameters of the paper's graph."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, replace
from numbers import Integral, Real

MAX_NEIGHBORS = 1500  # the largest neighbourhood; with spare candidates it stays within FAISS's 2048
MAX_ALPHA = 60.0  # beyond it a straight path can leave the neighbourhood of its start


@dataclass(frozen=True)
class PathRule:
    """An angle in degrees, with either the three counts or the three radii."""

    alpha: float
    k_plus: int | None = None
    k_minus: int | None = None
    kappa: int | None = None
    eps_plus: float | None = None
    eps_minus: float | None = None
    r: float | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.alpha, Real) and 0 < self.alpha <= MAX_ALPHA):
            raise ValueError(f"alpha must be an angle in (0, {MAX_ALPHA:g}] degrees, not {self.alpha!r}.")
        counts = {"k_plus": self.k_plus, "k_minus": self.k_minus, "kappa": self.kappa}
        radii = {"eps_plus": self.eps_plus, "eps_minus": self.eps_minus, "r": self.r}
        given = {name: value for name, value in (counts | radii).items() if value is not None}
        if given.keys() not in (counts.keys(), radii.keys()):
            raise ValueError(
                "Give either k_plus, k_minus and kappa, or eps_plus, eps_minus and r. "
                f"Got {', '.join(given) or 'none of them'}."
            )
        for name, value in given.items():
            kind, noun = (Integral, "an integer") if name in counts else (Real, "a finite number")
            if not (isinstance(value, kind) and 0 <= value < math.inf):
                raise ValueError(f"{name} must be {noun} and not negative, not {value!r}.")
            if name in counts and value > MAX_NEIGHBORS:
                raise ValueError(
                    f"{name}={value} is above the limit of {MAX_NEIGHBORS} neighbours. Lower it."
                )
        outer, inner, hop = given
        if given[inner] >= given[outer]:
            raise ValueError(
                f"{inner}={given[inner]} must be below {outer}={given[outer]}, or the annulus is empty."
            )
        if given[hop] == 0:
            raise ValueError(f"{hop} must be positive, or no path has a first hop.")

    def as_dict(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def in_units_of(self, scale: float) -> PathRule:
        """The same rule for points that have been divided by `scale`."""
        if self.eps_plus is None or self.eps_minus is None or self.r is None:
            return self
        return replace(
            self, eps_plus=self.eps_plus / scale, eps_minus=self.eps_minus / scale, r=self.r / scale
        )
