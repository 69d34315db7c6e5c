"""Time every feature, through Python, the command and a tiled run: python -m benchmarks.features [SCAN ...]

Each file gets a column, and so do two generated towns. Times are the best of three, but for the slow ones.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import peers
from mmc_gpu import MultiManifoldClustering, cluster, datasets, io

RUNS, SLOW = 3, 10.0  # seconds from which one run must do
TOWNS = 20_000, 1_000_000
# Each builds on those before it.
ATTRIBUTES = ("segments_", "outlines_", "normals_", "ground_", "objects_", "object_table_")
WRITTEN = ".las", ".laz", ".ply", ".csv", ".parquet"
Timings = Iterator[tuple[str, float]]


def seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def best(step: Callable[[], object]) -> float:
    times = [seconds(step)]
    while len(times) < RUNS and times[0] < SLOW:
        times.append(seconds(step))
    return min(times)


def of_a_model(X: np.ndarray, folder: Path) -> Timings:
    model = MultiManifoldClustering()
    yield "`fit`", seconds(partial(model.fit, X))
    for name in (*ATTRIBUTES, "probabilities_", "affinity_matrix_"):
        yield f"`{name}`", seconds(partial(getattr, model, name))
    yield "`cut(2)`", seconds(partial(model.cut, 2))
    yield "`predict`, as many points", seconds(partial(model.predict, X + 1e-3))
    outlines = folder / "outlines.gpkg", model.segments_, model.outlines_
    yield "`write_outlines`", seconds(partial(io.write_outlines, *outlines))


def of_files(X: np.ndarray, folder: Path) -> Timings:
    labels = cluster(X)
    for suffix in WRITTEN:
        path = (folder / "scan").with_suffix(suffix)
        yield f"write `{suffix}`", best(partial(io.write_labels, path, X, labels))
        yield f"read `{suffix}`", best(partial(io.read_points, path))
    yield (
        "copy `.laz` with labels",
        best(partial(io.write_labels, folder / "copy.laz", X, labels, source=folder / "scan.laz")),
    )


def of_commands(folder: Path) -> Timings:
    start = [sys.executable, "-m", "mmc_gpu", "cluster", "scan.laz"]
    for name, options in (
        ("the command, LAZ to LAZ", "-o out.laz"),
        ("with `--objects`", "-o out.laz --objects"),
        ("with `--outlines`", "-o out.laz --outlines out.gpkg"),
        ("with `--plot`", "-o out.laz --plot out.png"),
    ):
        yield (
            name,
            best(
                partial(subprocess.run, start + options.split(), cwd=folder, check=True, capture_output=True)
            ),
        )
    tiled = [*start, "-o", "tiled", "--tiled", "--objects"]  # a second run would find it done
    yield (
        "with `--tiled --objects`",
        seconds(partial(subprocess.run, tiled, cwd=folder, check=True, capture_output=True)),
    )


def measure(X: np.ndarray) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        runs = [dict(of_a_model(X, folder)) for _ in range(RUNS)]
        found = {step: min(run[step] for run in runs) for step in runs[0]}
        found['`affinity="path"`, 2 clusters'] = best(partial(cluster, X, 2, affinity="path"))
        return found | dict(of_files(X, folder)) | dict(of_commands(folder))


def main(paths: list[str]) -> None:
    clouds = {"town": datasets.town(TOWNS[0])[0]}
    clouds |= {Path(path).stem: io.read_points(path) for path in paths} | {
        "large town": datasets.town(TOWNS[1])[0]
    }
    clouds = {name: X[np.isfinite(X).all(axis=1)] for name, X in clouds.items()}
    columns = {f"{name}, {len(X):,}": measure(X) for name, X in clouds.items()}
    print(peers.machine(), f"\n\n| seconds | {' | '.join(columns)} |\n" + "|---" * (len(columns) + 1) + "|")
    for step in next(iter(columns.values())):
        print(f"| {step} | {' | '.join(f'{column[step]:.3f}' for column in columns.values())} |")


if __name__ == "__main__":
    main(sys.argv[1:])
