import numpy as np

import mmc_gpu
from mmc_gpu import datasets


def test_crossing_spheres_come_apart(device):
    X, truth = datasets.make("two_spheres", 4000)
    assert datasets.accuracy(truth, mmc_gpu.cluster(X, 2, device=device)) > 0.99
    assert np.unique(mmc_gpu.cluster(X, device=device)).max() == 1
