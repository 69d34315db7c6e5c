"""What shapes, outlines, the ground and objects add to a fit: python -m benchmarks.shapes [POINTS]"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import mmc_gpu
from benchmarks import peers
from mmc_gpu import datasets

RUNS = 5
# Each builds on those before it.
ATTRIBUTES = ("segments_", "outlines_", "normals_", "ground_", "objects_", "object_table_")


def seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def measure(X: np.ndarray) -> list[float]:
    model = mmc_gpu.MultiManifoldClustering()
    return [seconds(partial(model.fit, X)), *(seconds(partial(getattr, model, name)) for name in ATTRIBUTES)]


def main(points: int) -> None:
    measure(datasets.town(20_000)[0])
    X = datasets.town(points)[0]
    medians = np.median([measure(X) for _ in range(RUNS)], axis=0)
    print(peers.machine(), "\n\n| step | seconds | of the fit |\n|---|---|---|")
    for name, median in zip(("fit", *ATTRIBUTES), medians, strict=True):
        print(f"| `{name}` | {median:.2f} | {median / medians[0]:.0%} |")


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if sys.argv[1:] else 10**6)
