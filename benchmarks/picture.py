"""Draw the picture of the method's page: python -m benchmarks.picture docs/crossing.png"""

import sys

import numpy as np
from matplotlib.figure import Figure

import mmc_gpu
from benchmarks import peers
from mmc_gpu import datasets

COLOURS = np.array(["#1f77b4", "#ff7f0e", "#2ca02c"])


def main(path: str) -> None:
    X, truth = datasets.make("three_planes", 15_000, noise=0.003)
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for place, (name, method) in enumerate(
        {"spectral clustering": peers.spectral, "mmc_gpu": mmc_gpu.cluster}.items()
    ):
        labels = method(X, 3)
        axes = figure.add_subplot(1, 2, place + 1, projection="3d", elev=8, azim=-8)
        axes.scatter(*X.T, c=COLOURS[labels], s=2.5, linewidths=0, depthshade=False)
        axes.set_title(f"{name}: {datasets.accuracy(truth, labels):.1%} right")
        axes.set_box_aspect(None, zoom=1.35)
        axes.set_axis_off()
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(sys.argv[1])
