"""Accuracy on default settings, beside scikit-learn's spectral clustering and HDBSCAN.

python -m benchmarks.accuracy [--seeds N ...] [--real NAME=GLOB ...]

Each GLOB names .npz files that hold `X` and `y`, where a negative `y` is not scored. A row is their mean.
A generated scene is drawn once for each seed, and its row gives the mean and the worst.
The peers, which take most of the time, get its first draw only.
"""

from __future__ import annotations

import argparse
import glob
from collections.abc import Callable, Iterator

import numpy as np
from sklearn.datasets import load_digits, make_blobs, make_moons

import mmc_gpu
from benchmarks import peers, scans
from mmc_gpu import datasets

Cloud = tuple[np.ndarray, np.ndarray]
CLEAN = "two_spheres", "three_planes", "sphere_line", "cone_plane", "dollar_sign", "three_lines"
NOISY = "two_spheres", "three_planes", "three_lines"
POINTS = 16_000
OURS = {"mmc_gpu, count given": mmc_gpu.cluster, "mmc_gpu, no count": lambda X, _: mmc_gpu.cluster(X)}
PEERS = {"spectral, count given": peers.spectral, "HDBSCAN, no count": peers.hdbscan}


def generated(seed: int) -> Iterator[tuple[str, Cloud]]:
    for name in CLEAN:
        yield name, datasets.make(name, POINTS, random_state=seed)
    yield "planes at 10°", datasets.crossing_planes(POINTS, 10, random_state=seed)
    yield "two_spheres, 1,500 points", datasets.make("two_spheres", 1500, random_state=seed)
    for name in NOISY:
        yield f"{name}, noise 0.01", datasets.make(name, POINTS, noise=0.01, random_state=seed)
    yield "two_spheres, noise 0.03", datasets.make("two_spheres", POINTS, noise=0.03, random_state=seed)
    yield "town", datasets.town(POINTS, random_state=seed)
    yield "moons, noise 0.1", make_moons(2000, noise=0.1, random_state=seed)
    yield "blobs, 20 dimensions", make_blobs(2000, 20, centers=6, random_state=seed)
    for name, make in scans.SCANS.items():
        yield name, make(seed)


def load(pattern: str) -> list[Cloud]:
    paths = sorted(glob.glob(pattern))  # noqa: PTH207, as the pattern may be absolute
    if not paths:
        raise SystemExit(f"No file matches {pattern}.")
    return [(data["X"], data["y"]) for data in map(np.load, paths)]


def scores(method: Callable, clouds: list[Cloud]) -> list[float]:
    return [datasets.accuracy(y, method(X, len(np.unique(y[y >= 0])))) for X, y in clouds]


def print_row(name: str, clouds: list[Cloud], others: dict[str, Callable], is_drawn: bool) -> None:
    ours = [scores(method, clouds) for method in OURS.values()]
    cells = [f"{np.mean(each):.3f}" + f" ({min(each):.3f})" * is_drawn for each in ours]
    cells += [f"{np.mean(scores(peer, clouds[:1] if is_drawn else clouds)):.3f}" for peer in others.values()]
    print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="*", default=[7, 8, 9, 10, 11])
    parser.add_argument("--real", nargs="*", default=[], metavar="NAME=GLOB")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    arguments = parser.parse_args()
    real = [(name, load(pattern)) for name, _, pattern in (each.partition("=") for each in arguments.real)]
    others = {} if arguments.alone else PEERS
    columns = ["scene", *OURS, *others]
    print(peers.machine(), "\n\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for draws in zip(*map(generated, arguments.seeds), strict=True):
        print_row(draws[0][0], [cloud for _, cloud in draws], others, is_drawn=True)
    for name, clouds in [("scikit-learn's digits", [load_digits(return_X_y=True)]), *real]:
        print_row(name, clouds, others, is_drawn=False)


if __name__ == "__main__":
    main()
