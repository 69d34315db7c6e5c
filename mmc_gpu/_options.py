"""The options of one job, checked, and the paper's parameters filled in around those given."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from mmc_gpu._paths.path_rule import MAX_NEIGHBORS, PathRule
from mmc_gpu._search.neighbors import METHODS

CHOICES = {
    "affinity": ("tangent", "path", "neighbors", "precomputed"),
    "laplacian": ("normalized", "unnormalized"),
    "neighbors": METHODS,
}
MOST_GIVEN_NEIGHBORS = 200  # comparing lists costs the cube of this per point
COUNTS, RADII = ("k_plus", "k_minus", "kappa"), ("eps_plus", "eps_minus", "r")


def check_count(name: str, value: Any) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or value < 1):
        raise ValueError(f"{name} must be a positive integer or None, not {value!r}.")


@dataclass(frozen=True)
class Options:
    n_clusters: int | None
    min_cluster_size: int | None
    affinity: str
    laplacian: str
    neighbors: str
    seed: int
    given: dict[str, Any]  # those of the paper's parameters that the user set
    tolerance: float | None = None
    max_gap: float | None = None
    dimensions: Collection[int] | None = None
    n_neighbors: int | None = None

    def __post_init__(self) -> None:
        for name in ("n_clusters", "min_cluster_size", "n_neighbors"):
            check_count(name, getattr(self, name))
        if self.n_clusters is not None and self.min_cluster_size is not None:
            raise ValueError("min_cluster_size needs n_clusters=None: a given count labels every point.")
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}.")
        for name, value in self.given.items():
            if not isinstance(value, Real):
                raise ValueError(f"{name} must be a number or None, not {value!r}.")
        self.rule(PathRule(10.0, 6, 4, 1))
        self._check_controls()

    def _check_controls(self) -> None:
        for name in ("tolerance", "max_gap"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise ValueError(f"{name} must be a positive length or None, not {value!r}.")
        if self.dimensions is not None and not (
            isinstance(self.dimensions, Collection)
            and len(self.dimensions)
            and all(m in (1, 2, 3) for m in self.dimensions)
        ):
            raise ValueError(
                f"dimensions must list some of 1, 2 and 3, such as (1,), not {self.dimensions!r}."
            )
        if self.affinity != "tangent" and (self.tolerance is not None or self.dimensions is not None):
            raise ValueError(
                "tolerance and dimensions describe curves and surfaces, so they need affinity='tangent'."
            )
        if self.affinity == "precomputed" and self.max_gap is not None:
            raise ValueError("max_gap is a length, and a graph given with affinity='precomputed' has none.")
        if self.n_neighbors is not None and self.affinity != "neighbors":
            raise ValueError("n_neighbors needs affinity='neighbors'.")
        if (self.n_neighbors or 0) > MOST_GIVEN_NEIGHBORS:
            raise ValueError(f"n_neighbors may be at most {MOST_GIVEN_NEIGHBORS}, not {self.n_neighbors}.")

    def rule(self, default: PathRule) -> PathRule:
        """The given parameters, with the missing ones in the proportions of `default`."""
        given: dict[str, Any] = {"alpha": default.alpha} | self.given
        if given.keys() & set(RADII):
            return PathRule(**given)
        counts = {name: getattr(default, name) for name in COUNTS}
        anchor = next((name for name in COUNTS if given.get(name) and counts[name]), None)
        factor = given[anchor] / counts[anchor] if anchor else 1
        k_plus, k_minus, kappa = (min(int(count * factor), MAX_NEIGHBORS) for count in counts.values())
        k_plus = max(k_plus, given.get("k_minus", 0) + 1)
        return PathRule(
            **dict(zip(COUNTS, (k_plus, min(k_minus, k_plus - 1), max(kappa, 1)), strict=True)) | given
        )
