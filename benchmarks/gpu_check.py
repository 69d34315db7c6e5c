"""Check the CUDA path on a real GPU, within eight minutes: python -m benchmarks.gpu_check

It runs `pytest -m gpu`, compares CUDA's labels with the CPU's, and times each stage. Every part has a
process and a time limit of its own, so that a crash or a hang in one loses nothing of the others.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import mmc_gpu
from mmc_gpu import datasets
from mmc_gpu._backends.select import describe

ROOT = Path(__file__).parents[1]
SECONDS = {"tests": 190, "labels": 140, "timings": 130}
COMPARED_POINTS = 20_000
TIMED_POINTS = (10**5, 10**6, 10**7)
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


def time_stages(sizes: Sequence[int] = TIMED_POINTS) -> bool:
    """Warm, with device arrays in and out."""
    for n in sizes:
        _time_fit("two spheres", *datasets.make("two_spheres", n), n_clusters=2)
        _time_fit("town", *datasets.town(n), n_clusters=None)
    return True


def _time_fit(name: str, X: np.ndarray, truth: np.ndarray, n_clusters: int | None) -> None:
    import cupy

    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    points = cupy.asarray(X)
    model = mmc_gpu.MultiManifoldClustering(n_clusters, device="cuda")
    model.fit(points)  # compiles the kernels and fills the pool
    start = time.perf_counter()
    model.fit(points)
    seconds = time.perf_counter() - start
    accuracy = datasets.accuracy(truth, model.labels_.get())
    memory = pool.total_bytes() / 2**30
    print(f"{name}, {len(X):,} points: {seconds:.3f} s, {memory:.2f} GiB pooled, accuracy {accuracy:.4f}")
    print("    " + ", ".join(f"{stage} {spent:.3f}" for stage, spent in model.timings_.items()))


def run_part(part: str) -> str:
    if part == "tests":  # a file whose imports are missing must not stop the others
        arguments = ["pytest", "-m", "gpu", "-q", "--tb=short", "--continue-on-collection-errors"]
    else:
        arguments = ["benchmarks.gpu_check", "--part", part]
    print(f"\n== {part}", flush=True)
    try:
        result = subprocess.run([sys.executable, "-u", "-m", *arguments], cwd=ROOT, timeout=SECONDS[part])
    except subprocess.TimeoutExpired:
        return f"stopped after {SECONDS[part]} s"
    return f"failed with status {result.returncode}" if result.returncode else "passed"


def main() -> int:
    parts = {"labels": compare_labels, "timings": time_stages}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts, help="run one part, with no time limit")
    if part := parser.parse_args().part:
        return not parts[part]()
    facts = describe()
    print("\n".join(f"{name}: {value}" for name, value in facts.items()), flush=True)
    if facts["device"] != "cuda":
        sys.exit("Nothing was checked: there is no usable GPU.")
    outcomes = {part: run_part(part) for part in SECONDS}
    print("\n" + "\n".join(f"{part}: {outcome}" for part, outcome in outcomes.items()))
    return set(outcomes.values()) != {"passed"}


if __name__ == "__main__":
    sys.exit(main())
