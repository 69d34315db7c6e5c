"""Time each point's search for its nearest others, and measure the recall.

python -m benchmarks.neighbors                              # 1,000,000 x 128, by an inverted file
python -m benchmarks.neighbors --dim 3 --points 10000000    # the tree
python -m benchmarks.neighbors --file embeddings.npy --metric cosine
"""

from __future__ import annotations

import argparse
import resource
import time

import numpy as np
from scipy.spatial.distance import cdist

from mmc_gpu._backends.select import DEVICES, describe, select_backend
from mmc_gpu._cloud.prepare import METRICS, prepare
from mmc_gpu._search.neighbors import METHODS, nearest_others

TOPICS, TOPIC_DIM = 50, 12
CHECKED_ROWS = 200


def embeddings(n: int, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and topics. Topics overlap; each is a Gaussian of a few dimensions, with noise in the rest."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, dim), dtype=np.float32)
    topics = rng.integers(TOPICS, size=n)
    for topic in range(TOPICS):
        rows = np.flatnonzero(topics == topic)
        basis = rng.standard_normal((TOPIC_DIM, dim)) / np.sqrt(TOPIC_DIM)
        X[rows] = (
            0.2 * X[rows] + rng.standard_normal((len(rows), TOPIC_DIM)) @ basis + rng.normal(0, 0.3, dim)
        )
    return X, topics


def recall(points: np.ndarray, ids: np.ndarray) -> float:
    """The share of sampled neighbours that are no farther than the true k-th, in float64."""
    hits = []
    for rows in np.array_split(np.random.default_rng(1).integers(len(points), size=CHECKED_ROWS), 10):
        distances = np.hstack([cdist(points[rows], part) for part in np.array_split(points, 16)])
        radii = np.partition(distances, ids.shape[1], axis=1)[:, [ids.shape[1]]]
        hits.append(np.take_along_axis(distances, ids[rows], axis=1) <= radii)
    return float(np.concatenate(hits).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--dim", type=int, default=128)
    parser.add_argument("--file", help="an (n, d) .npy file, in place of generated points")
    parser.add_argument("-k", type=int, default=20)
    parser.add_argument("--neighbors", choices=METHODS, default="auto")
    parser.add_argument("--metric", choices=METRICS, default="euclidean")
    parser.add_argument("--device", choices=DEVICES, default="auto")
    options = parser.parse_args()

    X = np.load(options.file) if options.file else embeddings(options.points, options.dim)[0]
    with select_backend(options.device) as backend:
        nearest_others(backend, prepare(backend, X[:1000]).points, 1, options.neighbors)  # compiles
        started, cpu_started = time.perf_counter(), time.process_time()
        points = prepare(backend, X, options.metric).points
        ids, _ = nearest_others(backend, points, options.k, options.neighbors)
        backend.synchronize()
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
        facts = describe() | {
            "device": backend.name,
            "input": f"{len(X):,} x {X.shape[1]}, k = {options.k}",
            "index": backend.libraries["neighbors"],
            "seconds": f"{seconds:.1f} ({cpu_seconds:.1f} of CPU time)",
            "peak host memory": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB",
            "recall": f"{recall(backend.to_host(points), backend.to_host(ids)):.3f}",
        }
    for name, value in facts.items():
        print(f"{name:18}{value}")


if __name__ == "__main__":
    main()
