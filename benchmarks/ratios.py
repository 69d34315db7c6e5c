"""Our speed over a peer's, side by side on the CPU: python -m benchmarks.ratios [FILE ...]

A file of 3-D points is timed beside SciPy's search, and one of vectors beside EVōC, as generated ones are.
The peers need `pip install pyamg evoc`. Last come the times of a new process, and the memory of a large job.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from benchmarks import peers
from benchmarks.features import best, seconds
from benchmarks.neighbors import embeddings
from mmc_gpu import cluster, datasets, io

JOB = "import mmc_gpu, resource; X = mmc_gpu.datasets.town({})[0]; mmc_gpu.cluster(X, device='cpu')"
PEAK = "; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)"
Peer = Callable[[np.ndarray], object]


def search(X: np.ndarray) -> object:
    return KDTree(X).query(X, 30, workers=-1)


def jobs(paths: list[str]) -> Iterator[tuple[str, np.ndarray, int | None, str, Peer]]:
    spheres = datasets.make("two_spheres", 10**6)[0]
    yield "two spheres", spheres, 2, "scikit-learn's multigrid spectral", partial(peers.spectral, count=2)
    clouds = {"town": datasets.town(10**6)[0], "50 topics": embeddings(10**5, 128)[0]}
    for name, X in (clouds | {Path(path).stem: io.read_points(path) for path in paths}).items():
        peer = ("SciPy's search for 30 neighbours alone", search) if X.shape[1] <= 3 else ("EVōC", peers.evoc)
        yield name, X[np.isfinite(X).all(axis=1)], None, *peer


def in_new_process(code: str, **environment: str) -> str:
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, check=True, capture_output=True, text=True
    ).stdout


def main(paths: list[str]) -> None:
    print(peers.machine(), "\n\n| work | peer | mmc_gpu, s | peer, s | ratio |\n|---|---|---|---|---|")
    for name, X, count, peer_name, peer in jobs(paths):
        peer(X[:5000]), cluster(X, count, device="cpu")  # either may compile
        own, theirs = best(partial(cluster, X, count, device="cpu")), best(partial(peer, X))
        size = " × ".join(f"{length:,}" for length in X.shape)
        print(f"| {name}, {size} | {peer_name} | {own:.2f} | {theirs:.2f} | {theirs / own:.1f} |", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        small = partial(in_new_process, JOB.format(5000), NUMBA_CACHE_DIR=cache)
        print(
            f"\nA small job in a new process: {seconds(small):.1f} s at first, and then {best(small):.1f} s"
        )
    print(f"Peak memory for a town of 10⁷ points: {float(in_new_process(JOB.format(10**7) + PEAK)):.1f} GiB")


if __name__ == "__main__":
    main(sys.argv[1:])
