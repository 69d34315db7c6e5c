"""How many points keep their cluster after a change that should not matter: in files, or in a town."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator

import numpy as np

import mmc_gpu
from mmc_gpu import datasets

Change = tuple[
    np.ndarray, np.ndarray, np.ndarray
]  # the new cloud, its rows in the old, and which are compared


def changes(X: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, Change]]:
    """Those that should not matter. A crop is judged away from its border."""
    rows, everything, turn = np.arange(len(X)), np.ones(len(X), bool), rng.uniform(0.3, 1.2)
    cos, sin = np.cos(turn), np.sin(turn)
    turned = (X - X.mean(axis=0)) @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]
    kept = {
        "shuffled": rng.permutation(rows),
        "one point removed": np.delete(rows, rng.integers(len(X))),
        "a 90% sample": rows[rng.random(len(X)) < 0.9],
    }
    for name, some in kept.items():
        yield name, (X[some], some, everything[some])
    yield "turned", (turned, rows, everything)
    inner, border = np.quantile(turned[:, 0], [0.6, 0.9])
    some = rows[turned[:, 0] < border]
    yield "cropped", (X[some], some, turned[some, 0] < inner)


def agreement(before: np.ndarray, after: np.ndarray) -> float:
    """The share that keep their cluster, of the points that either run has clustered."""
    return datasets.accuracy(before, after) * np.sum(before >= 0) / np.sum((before >= 0) | (after >= 0))


def steadiness(cluster: Callable[[np.ndarray], np.ndarray], X: np.ndarray, seed: int) -> dict[str, float]:
    labels = cluster(X)
    return {
        name: agreement(labels[rows][is_compared], cluster(changed)[is_compared])
        for name, (changed, rows, is_compared) in changes(X, np.random.default_rng(seed))
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steadiness", description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    arguments = parser.parse_args()
    clouds = {name: mmc_gpu.io.read_points(name) for name in arguments.files}
    for name, X in (clouds or {"town": datasets.town(50_000)[0]}).items():
        runs = [steadiness(mmc_gpu.cluster, X[np.isfinite(X).all(axis=1)], seed) for seed in arguments.seeds]
        shares = {change: [run[change] for run in runs] for change in runs[0]}
        print(
            f"{name}:",
            ", ".join(f"{key} {np.mean(each):.3f} ({min(each):.3f})" for key, each in shares.items()),
        )


if __name__ == "__main__":
    main()
