"""Variations on `mmc_gpu.datasets` that single experiments need."""

from __future__ import annotations

import numpy as np

from mmc_gpu import datasets

Scene = tuple[np.ndarray, np.ndarray]  # points and true labels


def spheres(n: int, distance: float, random_state: int = 0) -> Scene:
    """Two unit spheres with their centres `distance` apart."""
    X, y = datasets.make("two_spheres", n, random_state=random_state)
    X[:, 0] += (distance - 1) * (y - 0.5)
    return X, y


def thinned(scene: Scene, counts: list[int]) -> Scene:
    """The first `counts[i]` points of manifold i."""
    X, y = scene
    kept = np.concatenate([np.flatnonzero(y == label)[:count] for label, count in enumerate(counts)])
    return X[kept], y[kept]
