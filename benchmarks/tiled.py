"""Cluster a generated survey on two Dask workers, and compare the cost per point with a run in memory.

python -m benchmarks.tiled [--points 50e6] [--format laz] [--folder SCRATCH]
"""

from __future__ import annotations

import argparse
import math
import resource
import tempfile
import time
from pathlib import Path

import laspy
import numpy as np
from distributed import Client

import mmc_gpu
from mmc_gpu import datasets
from mmc_gpu._backends.select import describe
from mmc_gpu.distributed import LocalWorkers, Summary, cluster_files

FILE_POINTS = 1_000_000
SCAN_LINE = 0.4  # metres; files are in the order of a scanner's sweeps, as real ones are
PROJECTED_POINTS = 1e10
PROJECTED_WORKERS = 256


def tile(index: int, files: int, points: int) -> tuple[np.ndarray, np.ndarray]:
    row, column = divmod(index, math.ceil(files**0.5))
    X, y = datasets.town(points, tile=(column, row))
    order = np.argsort(X[:, 1] // SCAN_LINE * 1e6 + X[:, 0])
    return X[order].round(3), y[order]


def write_tile(path: Path, index: int, files: int, points: int) -> None:
    X = tile(index, files, points)[0]
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = np.full(3, 0.001), X.min(axis=0).round()
    cloud = laspy.LasData(header)
    cloud.xyz = X
    cloud.write(path)


def warm_up() -> None:
    mmc_gpu.cluster(datasets.town(50_000)[0], device="cpu")


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB


def clocks(client: Client | None = None) -> np.ndarray:
    """Wall time, and the CPU time of this process and any workers."""
    workers = sum(client.run(time.process_time).values()) if client else 0
    return np.array([time.perf_counter(), time.process_time() + workers])


def run_tiled(arguments: argparse.Namespace, paths: list[Path], each: int) -> tuple[Summary, np.ndarray, int]:
    with LocalWorkers(arguments.workers, arguments.memory).start("cpu") as cluster, Client(cluster) as client:
        client.gather(client.map(write_tile, paths, range(len(paths)), files=len(paths), points=each))
        client.submit(warm_up).result()  # one compiles, if need be, and the others load
        client.run(warm_up)
        start = clocks(client)
        folder = paths[0].parent / "out"
        summary = cluster_files(
            paths, folder, client=client, piece_size=arguments.piece_size, device="cpu", verbose=True
        )
        return summary, clocks(client) - start, max(client.run(peak_bytes).values())


def quality(truth: np.ndarray, labels: np.ndarray) -> str:
    ground = labels[truth == 0]
    faces = datasets.accuracy(np.where(truth > 0, truth, -1), labels)
    return f"{faces:.4f} | {np.bincount(ground[ground >= 0]).max() / len(ground):.4f}"


def row(name: str, points: int, seconds: np.ndarray, scores: str) -> str:
    wall, cpu = seconds / points * 1e6
    return f"| {name} | {points:,} | {seconds[0]:.1f} | {wall:.2f} | {cpu:.2f} | {scores} |"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=float, default=50e6)
    parser.add_argument("--in-memory", type=float, default=5e6, help="points of the run in one piece")
    parser.add_argument("--format", choices=("laz", "las"), default="laz")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="3GiB", help="limit of each worker")
    parser.add_argument("--piece-size", type=int)
    parser.add_argument("--folder", help="for the temporary files, which take up to 100 bytes a point")
    return parser.parse_args()


def main() -> None:
    arguments = parse()
    files = math.ceil(arguments.points / FILE_POINTS)
    each = int(arguments.points // files)
    compared = range(min(files, math.ceil(arguments.in_memory / each)))
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        paths = [Path(folder, f"{index:05}.{arguments.format}") for index in range(files)]
        summary, tiled, peak = run_tiled(arguments, paths, each)
        labels = np.concatenate([laspy.read(Path(folder, "out", paths[i].name)).ClusterID for i in compared])
    X, truth = map(np.concatenate, zip(*(tile(index, files, each) for index in compared), strict=True))
    warm_up()
    start = clocks()
    whole = mmc_gpu.cluster(X, device="cpu")
    in_memory = clocks() - start

    wall_ratio, cpu_ratio = (tiled / summary.points) / (in_memory / len(X))
    worker_hours = tiled[0] * arguments.workers / summary.points * PROJECTED_POINTS / 3600
    print(
        f"{describe()['cpu']}; {arguments.workers} workers of {arguments.memory}; {files} files; "
        f"{summary.pieces} pieces of up to {summary.piece_size:,}; scores on the first {len(X):,} points\n",
        "| run | points | seconds | s per million | CPU s per million | faces right | ground in one id |",
        "|---|---|---|---|---|---|---|",
        row("in memory, no files", len(X), in_memory, quality(truth, whole)),
        row(f"tiled, {arguments.format.upper()} in and out", summary.points, tiled, quality(truth, labels)),
        f"\nTiled over in memory, per point: {wall_ratio:.2f}× in wall time, {cpu_ratio:.2f}× in CPU time.",
        "Stages: " + ", ".join(f"{name} {seconds:.1f} s" for name, seconds in summary.timings.items()) + ".",
        f"Peak memory of a worker: {peak / 2**30:.2f} GiB.",
        f"Projection, not measured: 10¹⁰ points take {worker_hours:.0f} worker-hours, or "
        f"{60 * worker_hours / PROJECTED_WORKERS:.0f} minutes on {PROJECTED_WORKERS} such workers "
        "if storage keeps up.",
        sep="\n",
    )


if __name__ == "__main__":
    main()
