"""Time, peak memory and accuracy by size, for both back ends, the reference and the peers.

python -m benchmarks.speed [--scenes two_spheres town embeddings] [--sizes 1e4 1e5 1e6] [--plot FILE.png]

Each run has a process of its own and is timed after a warm-up on a small cloud. A method is left out
where it is not installed or would take many minutes. Memory is the process's peak, input included.
"""

from __future__ import annotations

import argparse
import math
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

import mmc_gpu
from benchmarks import peers
from benchmarks.neighbors import embeddings
from mmc_gpu import datasets, reference
from mmc_gpu._backends import cuda

WARM_UP_POINTS = 2000
OURS = {"mmc_gpu, CPU": "cpu", "mmc_gpu, CUDA": "cuda"}
PEERS = {
    "CPU reference": lambda X, count: reference.cluster(X, count, k_plus=120, k_minus=80, kappa=20, alpha=15),
    "scikit-learn spectral": peers.spectral,
    "HDBSCAN": peers.hdbscan,
    "cuML spectral": peers.cuml_spectral,
}
MOST_POINTS = {
    "CPU reference": 3000,
    "scikit-learn spectral": 10**6,
    "HDBSCAN": 10**5,
    "cuML spectral": 10**6,
}


class Run(NamedTuple):
    seconds: float
    peak_bytes: int
    accuracy: float
    stages: dict[str, float]


def make(scene: str, n: int) -> tuple[np.ndarray, np.ndarray, int | None]:
    """Points, their truth, and the count to give: none for a town, where no user would know it."""
    if scene == "town":
        return *datasets.town(n), None
    X, y = embeddings(n, 128) if scene == "embeddings" else datasets.make(scene, n)
    return X, y, int(y.max()) + 1


def measure(method: str, scene: str, n: int) -> Run:
    for size in (WARM_UP_POINTS, n):
        X, truth, count = make(scene, size)
        if OURS.get(method) == "cuda":
            import cupy

            X = cupy.asarray(X)
        start, stages = time.perf_counter(), {}
        if method in OURS:
            model = mmc_gpu.MultiManifoldClustering(count, device=OURS[method]).fit(X)
            labels, stages = model.labels_, model.timings_
        else:
            labels = PEERS[method](X, count)
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB
    if OURS.get(method) == "cuda":
        labels, peak = labels.get(), cupy.get_default_memory_pool().total_bytes()
    return Run(seconds, peak, datasets.accuracy(truth, labels), stages)


def methods_for(scene: str, n: int) -> list[str]:
    has_gpu = cuda.obstacle() is None
    missing = {"mmc_gpu, CUDA": not has_gpu, "cuML spectral": not (has_gpu and find_spec("cuml"))}
    methods = [*OURS, *PEERS] if scene not in ("town", "embeddings") else [*OURS]
    return [name for name in methods if not missing.get(name) and n <= MOST_POINTS.get(name, math.inf)]


def plot(curves: dict[str, list[tuple[int, float]]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel="points", ylabel="seconds")
    for label, runs in curves.items():
        axes.plot(*zip(*runs, strict=True), "o-", label=label)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--scenes",
        nargs="+",
        default=["two_spheres", "town"],
        choices=[*datasets.NAMES, "town", "embeddings"],
    )
    parser.add_argument("--sizes", nargs="+", type=float, default=[3e3, 1e5, 1e6, 1e7])
    parser.add_argument("--plot")
    arguments = parser.parse_args()
    print(
        peers.machine(),
        "\n\n| scene | points | method | seconds | GiB | accuracy | seconds by stage |\n" + "|---" * 7 + "|",
    )
    curves: dict[str, list[tuple[int, float]]] = {}
    jobs = (
        (method, scene, n)
        for scene in arguments.scenes
        for n in map(int, arguments.sizes)
        for method in methods_for(scene, n)
    )
    for method, scene, n in jobs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            run = process.submit(measure, method, scene, n).result()
        stages = ", ".join(f"{name} {seconds:.2f}" for name, seconds in run.stages.items())
        figures = f"{run.seconds:.2f} | {run.peak_bytes / 2**30:.1f} | {run.accuracy:.4f}"
        print(f"| {scene} | {n:,} | {method} | {figures} | {stages} |", flush=True)
        curves.setdefault(f"{method}, {scene}", []).append((n, run.seconds))
    if arguments.plot:
        plot(curves, arguments.plot)


if __name__ == "__main__":
    main()
