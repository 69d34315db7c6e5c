"""Real embeddings with no count, beside Leiden, EVōC and UMAP with HDBSCAN: quality, steadiness and time.

python -m benchmarks.themes FILE.npz ... [--alone]

A file holds `X`, `y` and perhaps a `scale` for X. Each method clusters all of it, and then three 85% samples.
A cell gives the adjusted mutual information of the whole, and in brackets the worst of the four; the mean
adjusted Rand index between the samples, on the rows that they share; and the seconds for the whole, warm.
Clutter counts as one more label.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

import mmc_gpu
from benchmarks import peers

PEERS = {"Leiden": peers.leiden, "EVōC": peers.evoc, "UMAP with HDBSCAN": peers.umap_hdbscan}
SAMPLES, SHARE = 3, 0.85


def measure(method: Callable, X: np.ndarray, y: np.ndarray) -> tuple[float, float, float, float]:
    samples = np.random.default_rng(0).random((SAMPLES, len(X))) < SHARE
    runs = [(kept, method(X[kept])) for kept in samples]
    start = time.perf_counter()
    labels = method(X)
    seconds, quality = time.perf_counter() - start, adjusted_mutual_info_score(y, labels)
    worst = min(quality, *(adjusted_mutual_info_score(y[kept], found) for kept, found in runs))
    pairs = [
        adjusted_rand_score(first[b[a]], second[a[b]]) for (a, first), (b, second) in combinations(runs, 2)
    ]
    return quality, worst, np.mean(pairs), seconds


def print_row(name: str, results: np.ndarray) -> None:
    cells = ("{:.3f} ({:.3f}), {:.2f}, {:.2f} s".format(*each) for each in results)
    print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    arguments = parser.parse_args()
    methods, rows = {"mmc_gpu": mmc_gpu.cluster} | ({} if arguments.alone else PEERS), []
    print(peers.machine(), "\n\n| set | " + " | ".join(methods) + " |\n" + "|---" * (len(methods) + 1) + "|")
    for path in arguments.files:
        data = np.load(path)
        X = (data["X"] * data.get("scale", 1)).astype(np.float32)
        rows.append([measure(method, X, data["y"]) for method in methods.values()])
        print_row(f"{path.stem}, {len(X):,} rows", rows[-1])
    print_row("mean", np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
