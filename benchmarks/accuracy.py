"""Accuracy on default settings, beside scikit-learn's spectral clustering and HDBSCAN.

python -m benchmarks.accuracy [--seeds N ...] [--embeddings] [--real NAME=GLOB ...]

With --real, only those rows are run. Each GLOB names .npz files that hold `X` and `y`, where a negative `y`
is not scored; a row is their mean.
Each seed draws a generated scene anew, and turns real data at random. A row gives the mean and the worst.
The peers, which take most of the time, get its first draw only.
"""

from __future__ import annotations

import argparse
import glob
from collections.abc import Callable, Iterator

import numpy as np
from scipy.stats import special_ortho_group
from sklearn.datasets import load_digits, make_blobs, make_moons

import mmc_gpu
from benchmarks import peers, scans
from mmc_gpu import datasets

Cloud = tuple[np.ndarray, np.ndarray]
CLEAN = "two_spheres", "three_planes", "sphere_line", "cone_plane", "dollar_sign", "three_lines"
NOISY = "two_spheres", "three_planes", "three_lines"
POINTS = 16_000
OURS = {
    "mmc_gpu, count given": lambda X, count, seed: mmc_gpu.cluster(X, count, random_state=seed),
    "mmc_gpu, no count": lambda X, _, seed: mmc_gpu.cluster(X, random_state=seed),
}
PEERS = {"spectral, count given": peers.spectral, "HDBSCAN, no count": peers.hdbscan}

# pip install umap-learn hdbscan evoc scanpy leidenalg
EMBEDDING_PEERS = {
    "SSC-OMP, count given": peers.subspaces,
    "UMAP with HDBSCAN": peers.umap_hdbscan,
    "EVōC": peers.evoc,
    "Leiden": peers.leiden,
}
FLATS = {  # count, dimension, shared directions, axes, bend and noise
    "20 planes through a point": (20, 2, 0, 100, 0, 0.001),
    "3 flats of dimension 4 in 6 axes": (3, 4, 3, 6, 0, 0.001),
    "4 bent manifolds of dimension 5": (4, 5, 4, 100, 0.3, 0.001),
    "5 flats of dimension 10 that share 8, noise 0.02": (5, 10, 8, 100, 0, 0.02),
}


def crossings(seed: int) -> Iterator[tuple[str, Cloud]]:
    for name, (*shape, bend, noise) in FLATS.items():
        yield name, datasets.crossing_flats(3000, *shape, bend=bend, noise=noise, random_state=seed)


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


def turned(cloud: Cloud, seed: int) -> Cloud:
    """Shuffled, and a scan is turned about its z axis too."""
    (X, y), rng = cloud, np.random.default_rng(seed)
    if X.shape[1] <= 3:
        X = np.c_[X[:, :2] @ special_ortho_group.rvs(2, random_state=rng), X[:, 2:]]
    order = rng.permutation(len(X))
    return X[order], y[order]


def score(method: Callable, clouds: list[Cloud], **options: int) -> float:
    return np.mean([datasets.accuracy(y, method(X, len(np.unique(y[y >= 0])), **options)) for X, y in clouds])


def print_row(name: str, draws: dict[int, list[Cloud]], others: dict[str, Callable]) -> None:
    ours = [[score(method, clouds, seed=seed) for seed, clouds in draws.items()] for method in OURS.values()]
    cells = [f"{np.mean(each):.3f} ({min(each):.3f})" for each in ours]
    cells += [f"{score(peer, next(iter(draws.values()))):.3f}" for peer in others.values()]
    print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="*", default=[7, 8, 9, 10, 11])
    parser.add_argument("--real", nargs="*", default=[], metavar="NAME=GLOB")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--embeddings", action="store_true", help="the scenes and peers of many dimensions")
    arguments = parser.parse_args()
    real = [(name, load(pattern)) for name, _, pattern in (each.partition("=") for each in arguments.real)]
    others = {} if arguments.alone else EMBEDDING_PEERS if arguments.embeddings else PEERS
    columns = ["scene", *OURS, *others]
    print(peers.machine(), "\n\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    if not real:
        for draws in zip(
            *map(crossings if arguments.embeddings else generated, arguments.seeds), strict=True
        ):
            print_row(
                draws[0][0],
                {seed: [each[1]] for seed, each in zip(arguments.seeds, draws, strict=True)},
                others,
            )
    for name, clouds in real or [("scikit-learn's digits", [load_digits(return_X_y=True)])]:
        print_row(name, {seed: [turned(cloud, seed) for cloud in clouds] for seed in arguments.seeds}, others)


if __name__ == "__main__":
    main()
