"""Every method as a list of settings to try, and the tuning on the labels that picks among them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import mmc_gpu
from benchmarks import rivals
from benchmarks.paper.report import percent
from benchmarks.paper.scenes import Scene
from benchmarks.rivals.graphs import nearest

RECOVERED = 0.05  # the misclustering rate up to which manifolds count as found
COMPARABLE = 0.02  # two rates this close count as equal

Setting = dict[str, Any]
Method = Callable[..., np.ndarray]  # (X, n_clusters, **setting) -> labels


@dataclass(frozen=True)
class Plan:
    quick: bool = False
    roofs: Path | None = None
    digits: Path | None = None

    @property
    def seeds(self) -> range:
        return range(1 if self.quick else 2)

    def draws(self, scene: Callable[..., Scene], *arguments: Any, **options: Any) -> list[Scene]:
        return [scene(*arguments, **options, random_state=seed) for seed in self.seeds]

    def path_grid(self, angles: Sequence[float]) -> list[Setting]:
        sizes = [(60, 10), (120, 20)] + ([] if self.quick else [(60, 20), (120, 10)])
        return [counts(k_plus, kappa, alpha) for (k_plus, kappa), alpha in product(sizes, angles)]


@dataclass(frozen=True)
class Outcome:
    error: float  # the mean over the draws
    setting: Setting
    labels: np.ndarray  # of the first draw

    @property
    def recovered(self) -> bool:
        return self.error <= RECOVERED

    def __str__(self) -> str:
        return percent(self.error)


def counts(k_plus: int, kappa: int, alpha: float) -> Setting:
    """The neighbour form, with the paper's k_minus."""
    return {"k_plus": k_plus, "k_minus": 2 * k_plus // 3, "kappa": kappa, "alpha": alpha}


def radii(X: np.ndarray, k_plus: int, k_minus: int, kappa: int, alpha: float) -> Setting:
    """The radius form that gives nine points in ten at least those counts."""
    ranks = [k_plus - 1, k_minus - 1, kappa - 1]
    eps_plus, eps_minus, r = np.quantile(nearest(X, k_plus)[0][:, ranks], 0.9, axis=0)
    return {"eps_plus": eps_plus, "eps_minus": eps_minus, "r": r, "alpha": alpha}


def grid(**choices: Sequence[Any]) -> list[Setting]:
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def error(truth: np.ndarray, labels: np.ndarray) -> float:
    return 1 - mmc_gpu.datasets.accuracy(truth, labels)


def tune(method: Method, draws: Sequence[Scene], settings: Sequence[Setting] = ({},)) -> Outcome:
    """The one setting with the lowest mean misclustering rate over the draws."""

    def attempt(setting: Setting) -> Outcome:
        labels = [method(X, len(np.unique(y[y >= 0])), **setting) for X, y in draws]
        errors = [error(y, found) for (_, y), found in zip(draws, labels, strict=True)]
        return Outcome(float(np.mean(errors)), setting, labels[0])

    return min(map(attempt, settings), key=lambda outcome: outcome.error)


def on_graph(build: Callable[..., sparse.csr_matrix]) -> Method:
    return lambda X, n_clusters, **setting: rivals.graph_labels(build(X, **setting), X, n_clusters)


default = partial(mmc_gpu.cluster, device="cpu")
published = partial(default, affinity="path")


def published_radii(
    X: np.ndarray, n_clusters: int, laplacian: str = "normalized", **setting: Any
) -> np.ndarray:
    return published(X, n_clusters, laplacian=laplacian, **radii(X, **setting))


def path_graph(X: np.ndarray, **setting: Any) -> sparse.csr_matrix:
    return mmc_gpu.annular_graph(X, device="cpu", **setting).astype(float)


def describe(setting: Setting) -> str:
    return ", ".join(f"{value:.3g}" + "°" * (name in ("alpha", "angle")) for name, value in setting.items())
