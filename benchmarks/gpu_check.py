"""Check the CUDA path on a real GPU, within ten minutes: python -m benchmarks.gpu_check

It times the first call, runs `pytest -m gpu`, compares CUDA's labels with the CPU's, and times each stage,
kernel and phase. Every part has a process and a time limit of its own, so that a crash or a hang in one
loses nothing of the others.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

import mmc_gpu
from benchmarks import features
from benchmarks.gpu_profile import profile
from benchmarks.neighbors import TOPICS, embeddings
from mmc_gpu import datasets
from mmc_gpu._backends.select import describe

ROOT = Path(__file__).parents[1]
# Parts in one row mostly wait for compilers, so they run side by side. Timings have the GPU to themselves.
SCHEDULE = [
    (["first call"], 60),
    (["timings"], 150),
    (["scans"], 40),
    (["embeddings"], 100),
    (["tests", "labels"], 240),
]
COMPARED_POINTS = 20_000
TIMED_POINTS, EMBEDDED_POINTS = (10**5, 10**6, 10**7), (10**5, 10**6)
ON_DEVICE = [name for name in features.ATTRIBUTES if name != "outlines_"]  # which need Shapely
SHOWN_PHASES = 12  # the slowest
AGREEMENT = 0.995  # the processors round sums differently, which may move a few points at a crossing


def compare_labels(n: int = COMPARED_POINTS) -> bool:
    print(f"{'scene':<20}{'agreement':>10}{'CUDA accuracy':>15}{'CPU accuracy':>14}{'repeats':>9}")
    passed = True
    for name, X, truth, options in _cases(n):
        cuda, again, cpu = (mmc_gpu.cluster(X, device=each, **options) for each in ("cuda", "cuda", "cpu"))
        agreement = datasets.accuracy(cpu + 1, cuda + 1)  # shifted, so that clutter must agree too
        repeats = np.array_equal(cuda, again)
        scores = f"{datasets.accuracy(truth, cuda):>15.4f}{datasets.accuracy(truth, cpu):>14.4f}"
        print(f"{name:<20}{agreement:>10.4f}{scores}{'yes' if repeats else 'NO':>9}")
        passed &= agreement >= AGREEMENT and repeats
    return passed


def _cases(n: int) -> Iterator[tuple[str, np.ndarray, np.ndarray, dict[str, Any]]]:
    spheres = datasets.make("two_spheres", n)
    yield "two spheres", *spheres, {"n_clusters": 2}
    yield "the paper's method", *spheres, {"n_clusters": 2, "affinity": "path"}
    yield "noisy planes", *datasets.make("three_planes", n, noise=0.01), {"n_clusters": 3}
    yield "town, no count", *datasets.town(n), {}
    yield "128-d blobs", *_blobs(n // 4), {"n_clusters": 10}


def _blobs(n: int) -> tuple[np.ndarray, np.ndarray]:
    generator = np.random.default_rng(0)
    labels = generator.integers(10, size=n)
    centres = generator.standard_normal((10, 128), np.float32)
    return centres[labels] + generator.standard_normal((n, 128), np.float32), labels


def time_first_call(n: int = TIMED_POINTS[0]) -> bool:
    """It starts from an empty cache if `main` made the process."""
    import cupy

    points, start = cupy.asarray(datasets.town(n)[0]), time.perf_counter()
    mmc_gpu.cluster(points, device="cuda")
    seconds, cache = (
        time.perf_counter() - start,
        Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")),
    )
    compiled = len(list(cache.expanduser().glob("*.cubin")))
    print(f"first call, town of {n:,} points: {seconds:.1f} s, {compiled} kernels compiled")
    return True


def time_embeddings(sizes: Sequence[int] = EMBEDDED_POINTS) -> bool:
    for n in sizes:
        _time_fit(f"{TOPICS} topics in 128 dimensions", *embeddings(n, 128), n_clusters=TOPICS)
    return True


def time_stages(sizes: Sequence[int] = TIMED_POINTS) -> bool:
    """Warm, with device arrays in and out."""
    for n in sizes:
        _time_fit("two spheres", *datasets.make("two_spheres", n), n_clusters=2)
        _time_fit("town", *datasets.town(n), n_clusters=None)
    return True


def _time_fit(name: str, X: np.ndarray, truth: np.ndarray | None, n_clusters: int | None) -> None:
    import cupy

    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    points = cupy.asarray(X)
    model = mmc_gpu.MultiManifoldClustering(n_clusters, device="cuda")
    model.fit(points)  # compiles the kernels and fills the pool
    start = time.perf_counter()
    model.fit(points)
    seconds = time.perf_counter() - start
    accuracy = np.nan if truth is None else datasets.accuracy(truth, model.labels_.get())
    memory = pool.total_bytes() / 2**30
    print(f"{name}, {len(X):,} points: {seconds:.3f} s, {memory:.2f} GiB pooled, accuracy {accuracy:.4f}")
    print("    " + ", ".join(f"{stage} {spent:.3f}" for stage, spent in model.timings_.items()))
    if n_clusters is None and len(X) <= 10**6:
        for _ in range(2):  # the first compiles
            model.fit(points)
            spans = [f"{name} {features.seconds(partial(getattr, model, name)):.3f}" for name in ON_DEVICE]
        print("    " + ", ".join(spans))
    wall, kernels, phases = profile(partial(model.fit, points))
    print(f"    busy in our kernels for {kernels.total():.1f} of {wall:.1f} ms; libraries' are not timed")
    print("    " + ", ".join(f"{name} {spent:.2f}" for name, spent in kernels.most_common()))
    for (name, place, items), spent in phases.most_common(SHOWN_PHASES):
        print(f"        {spent:.3f} ms in phase {place} of {name}, with {items:,} items")


def time_scans(folder: str | None) -> bool:
    for path in sorted(Path(folder).glob("*.npy")) if folder else ():
        _time_fit(path.stem, np.load(path), None, n_clusters=None)
    return True


def run_part(part: str, seconds: int, cache: str, scans: str) -> str:
    if part == "tests":  # a file whose imports are missing must not stop the others
        arguments = ["pytest", "-m", "gpu", "-q", "--tb=short", "--continue-on-collection-errors"]
    else:
        arguments = ["benchmarks.gpu_check", "--part", part, "--scans", scans]
    command, environment = [sys.executable, "-u", "-m", *arguments], os.environ | {"CUPY_CACHE_DIR": cache}
    print(f"\n== {part}", flush=True)
    try:
        result = subprocess.run(command, cwd=ROOT, env=environment, timeout=seconds)
    except subprocess.TimeoutExpired:
        return f"stopped after {seconds} s"
    return f"failed with status {result.returncode}" if result.returncode else "passed"


def main() -> int:
    parts = {
        "first call": time_first_call,
        "labels": compare_labels,
        "timings": time_stages,
        "embeddings": time_embeddings,
        "scans": lambda: time_scans(arguments.scans),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts, help="run one part, with no time limit")
    parser.add_argument("--cache", help="an empty folder in which to keep the compiled kernels")
    parser.add_argument("--scans", default="", help="a folder of real scans to time, as .npy files")
    arguments = parser.parse_args()
    if arguments.part:
        return not parts[arguments.part]()
    facts, outcomes = describe(), {}
    print("\n".join(f"{name}: {value}" for name, value in facts.items()), flush=True)
    if facts["device"] != "cuda":
        sys.exit("Nothing was checked: there is no usable GPU.")
    with tempfile.TemporaryDirectory() as spare, ThreadPoolExecutor() as threads:
        for row, seconds in SCHEDULE:
            results = threads.map(
                run_part, row, repeat(seconds), repeat(arguments.cache or spare), repeat(arguments.scans)
            )
            outcomes |= zip(row, results, strict=True)
    print("\n" + "\n".join(f"{part}: {outcome}" for part, outcome in outcomes.items()))
    return set(outcomes.values()) != {"passed"}


if __name__ == "__main__":
    sys.exit(main())
