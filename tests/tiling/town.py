"""A town in four files, for tiled runs."""

import numpy as np
import pytest

from mmc_gpu import datasets

tiled = pytest.importorskip("mmc_gpu.distributed", exc_type=ImportError)

PIECE = 20_000
POINTS, TRUTH = datasets.town(125_000)
QUARTER = (POINTS[:, :2] > np.median(POINTS[:, :2], axis=0)) @ [1, 2]  # the cuts cross at the middle house
ORDER = np.argsort(QUARTER, kind="stable")
POINTS, TRUTH, QUARTER = POINTS[ORDER], TRUTH[ORDER], QUARTER[ORDER]


def run(client, inputs, folder, **options):
    return tiled.cluster_files(inputs, folder, client=client, device="cpu", **{"piece_size": PIECE} | options)
