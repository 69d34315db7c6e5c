"""The ground and objects beside PDAL's: python -m benchmarks.ground "NAME=FOLDER/*.npz" ...

A file holds points `X` in metres, and `y`: 1 on the ground, 0 off it and -1 where it is not scored. It may
hold `things`, each point's object or -1. PDAL's command must be on the PATH; conda-forge has it. With
--speed, the arguments are LAS or LAZ files, which each tool takes from file to file.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import laspy
import numpy as np
from scipy.spatial.transform import Rotation

import mmc_gpu
from benchmarks import peers
from benchmarks.features import best
from benchmarks.scans import overlaps

SEEDS = 11, 12, 13
# Each with its defaults, but for our least size of an object.
STAGES = [
    {"type": "filters.smrf"},
    {"type": "filters.hag_nn"},
    {"type": "filters.cluster", "min_points": 15, "where": "Classification != 2"},
]
Method = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def ours(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    model = mmc_gpu.MultiManifoldClustering().fit(X)
    return model.ground_, model.objects_


def run_pdal(source: Path, output: Path) -> None:
    writer = {"type": "writers.las", "filename": str(output), "extra_dims": "all", "forward": "all"}
    pipeline = json.dumps([str(source), *STAGES, writer | {"minor_version": 4}])
    subprocess.run(["pdal", "pipeline", "--stdin"], input=pipeline.encode(), check=True, capture_output=True)


def pdal(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        las = laspy.create(point_format=6)
        las.header.scales, las.header.offsets = [1e-3] * 3, X.min(axis=0)
        las.xyz, las.gps_time = X, np.arange(len(X))  # the time gives back the order
        las.write(source := Path(folder) / "in.las")
        run_pdal(source, output := Path(folder) / "out.las")
        las = laspy.read(output)
    order = np.argsort(las.gps_time)
    return np.array(las.classification)[order] == 2, np.array(las["ClusterID"], int)[order] - 1


def scores(method: Method, scan: dict[str, np.ndarray], seed: int) -> tuple[float, float]:
    """The share of points that are right, and of the things that are one object with an IoU above a half."""
    X, y = scan["X"] - scan["X"].min(axis=0), scan["y"]
    is_ground, objects = method(
        Rotation.from_euler("z", np.random.default_rng(seed).uniform(0, 6.3)).apply(X)
    )
    things = scan.get("things")
    whole = np.nan if things is None else np.mean(overlaps(things + 1, objects)[1:] > 0.5)
    return np.mean((is_ground == y)[y >= 0]), whole


def accuracy(families: list[str]) -> None:
    print("| scans | ground | with SMRF | objects | with Euclidean clusters |\n|---|---|---|---|---|")
    for name, pattern in (family.rsplit("=", 1) for family in families):
        scans = [dict(np.load(path)) for path in sorted(Path(pattern).parent.glob(Path(pattern).name))]
        found = [
            [[scores(method, scan, seed) for scan in scans] for seed in SEEDS] for method in (ours, pdal)
        ]
        means = np.mean(found, axis=2).transpose(2, 0, 1).reshape(4, len(SEEDS))
        cells = ("" if np.isnan(row).any() else f"{row.mean():.3f} ({row.min():.3f})" for row in means)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def speed(source: Path, output: Path) -> None:
    command = [sys.executable, "-m", "mmc_gpu", "cluster", str(source), "-o", str(output), "--objects"]
    own = best(lambda: subprocess.run(command, check=True, capture_output=True))
    theirs = best(lambda: run_pdal(source, output))
    print(f"| {source.stem} | {len(laspy.read(source)):,} | {own:.1f} | {theirs:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+")
    parser.add_argument("--speed", action="store_true")
    arguments = parser.parse_args()
    if not arguments.speed:
        return accuracy(arguments.scans)
    print(peers.machine(), "\n\n| tile | points | mmc_gpu, s | PDAL, s |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for source in arguments.scans:
            speed(Path(source), Path(folder) / "out.laz")


if __name__ == "__main__":
    main()
