"""Things that people build: small steps, narrow faces, and scans denser than their noise."""

import numpy as np
import pytest

import mmc_gpu
from benchmarks import scans
from benchmarks.scans import labelled
from tests.atlas.test_cluster import flat
from tests.atlas.test_scales import score

seeds = pytest.mark.parametrize("seed", range(3))


def pavement(seed, density, kerb, length):
    """A cambered road, a pavement, and the kerb's own face."""
    faces = [([0, -3, 0], [0, 3, 0]), ([0, 1.5, kerb], [0, 1.5, 0]), ([0, 0, kerb / 2], [0, 0, kerb / 2])]
    road, *others = (
        flat(int(2 * density * length * sum(side)), centre, [length / 2, 0, 0], side, seed=3 * seed + at)
        for at, (centre, side) in enumerate(faces)
    )
    road[:, 2] += 0.06 * (1 - (road[:, 1] / 3 + 1) ** 2)
    return [road, *others]


@seeds
@pytest.mark.parametrize(("density", "noise"), [(30, 0.012), (120, 0.018)])
def test_a_kerb_parts_road_and_pavement(seed, density, noise):
    X, truth = labelled(pavement(seed, density, 0.13, 25), seed, noise)
    assert score((X, np.where(truth == 2, -1, truth))) > 0.98


@seeds
def test_a_face_three_points_high_is_whole(seed):
    assert score(labelled(pavement(seed, 500, 0.16, 6), seed, 0.003)) > 0.75


@seeds
def test_noisy_stairs_are_treads_and_risers(seed):
    treads = [
        flat(1800, [0.3 * at + 0.15, 0, 0.2 * at], [0.15, 0, 0], [0, 0.6, 0], seed=at) for at in range(5)
    ]
    risers = [
        flat(1200, [0.3 * at, 0, 0.2 * at - 0.1], [0, 0, 0.1], [0, 0.6, 0], seed=9 + at) for at in range(5)
    ]
    assert score(labelled([*treads, *risers], seed, 0.008)) > 0.8


@seeds
def test_the_near_side_of_a_noisy_pipe_is_one_cluster(seed):
    turn, along = np.random.default_rng(seed).uniform([0, -2], [3.4, 2], (10_000, 2)).T
    pipe = np.c_[0.2 * np.cos(turn), along, 0.2 * np.sin(turn) + 0.8]
    assert score(labelled([pipe, flat(5000, [0, 0, 0], [1.5, 0, 0], [0, 3, 0])], seed, 0.019)) > 0.95


@seeds
def test_frames_of_a_fixed_scanner_make_surfaces_and_not_rays(seed):
    rng = np.random.default_rng(seed)
    X, truth = scans.hall(seed, rows=30, columns=160, noise=0)
    X = np.tile(X, (15, 1))
    X *= 1 + rng.normal(0, 0.008, (len(X), 1)) / np.linalg.norm(X, axis=1, keepdims=True)
    assert scans.overlaps(np.tile(truth, 15), mmc_gpu.cluster(X, device="cpu"))[3:].min() > 0.9


@seeds
def test_leaves_in_the_plane_of_a_roof_are_clutter(seed):
    rng = np.random.default_rng(seed)
    wings = [
        flat(2500, [0, -8, 0], [10, 0, 0], [0, 2, 0]),
        flat(2000, [-8, 2, 0], [2, 0, 0], [0, 8, 0], seed=1),
    ]
    X, truth = labelled([np.vstack(wings), rng.normal([0, 0, 0], 1.3, (4000, 3))], seed, 0.03)
    assert np.mean(mmc_gpu.cluster(X, device="cpu")[truth == 1] == -1) > 0.98


def test_a_lower_min_cluster_size_keeps_smaller_faces(device):
    sign = scans.grid(np.linspace(-0.3, 0.3, 4), np.linspace(-0.2, 0.2, 3), np.array([3.0]))
    X, truth = labelled([flat(900, [0, 0, 0], [3, 0, 0], [0, 3, 0]), sign], 0, 0.002)
    assert (mmc_gpu.cluster(X, device=device)[truth == 1] == -1).all()
    assert score((X, truth), device, min_cluster_size=10) > 0.99
