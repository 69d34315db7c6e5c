"""How patches claim points, last and link, on cases worked by hand."""

import numpy as np
import pytest

from mmc_gpu._atlas.atlas import ROUGHEST, STRAY
from mmc_gpu._atlas.links import link, seam_misfits
from mmc_gpu._atlas.merging import Forest, merge
from mmc_gpu._atlas.patches import assign, nearest_patches, refit, rival_pairs, widen
from mmc_gpu._atlas.pieces import pieces_of, pool
from mmc_gpu._atlas.splices import SplicePrice
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._paths.graph import PathRule
from tests.atlas.test_cluster import flat, scene

CPU = CpuBackend()


def fitted(dimension, X, homes, roughest=np.inf):
    """One patch for each home, and their samples."""
    homes = homes.astype(np.int32)
    return refit(CPU, X, homes, homes, np.full(homes.max() + 1, dimension, np.int32), 0.0, roughest)[:2]


def claims(patches, *points):
    found = assign(CPU, np.array(points, float), np.zeros(len(points), np.int32), patches)
    return found.within(patches, STRAY).tolist()


def lengths(*noises):
    """Unit lengths of one line, each with its own noise."""
    X, homes = scene(*(flat(60, [at, 0], [0.5, 0], seed=at) for at in range(len(noises))))
    X[:, 1] = np.random.default_rng(0).normal(0, np.array(noises)[homes])
    return X, homes


def test_a_curve_allows_more_beyond_its_end_than_beside_it():
    assert claims(fitted(1, *lengths(0.01))[0], [0, 0.15], [1.1, 0.15]) == [False, True]


def test_a_sliver_of_surface_can_grow_sideways():
    patches = fitted(2, *scene(flat(90, [0, 0, 0], [1, 0, 0], [0, 0.1, 0]), noise=0.001))[0]
    nearest = assign(CPU, np.array([[0, 0.5, 0], [0, 1, 0]]), np.zeros(2, np.int32), patches)
    assert (nearest.reaches < 4.5**2).tolist() == [True, False]


def test_a_patch_too_rough_for_its_octave_is_dropped():
    patches = fitted(1, *lengths(0.005, 0.1), ROUGHEST)[0]
    assert np.sqrt(patches.charts.noises) == pytest.approx([0.005], rel=0.3)


def test_a_fitting_does_not_thicken_its_wire():
    X, homes = lengths(0.01, 0.01, 0.01, 0.05)
    patches, samples = fitted(1, X, homes)
    wide = widen(CPU, X, patches, samples, nearest_patches(CPU, patches), np.zeros(4, np.int32))
    assert np.sqrt(wide.charts.noises[3]) < 0.015


@pytest.mark.parametrize(("slope", "is_widened"), [(0, True), (0.5, False)])
def test_a_chart_covers_its_neighbours_unless_they_kink(slope, is_widened):
    X, homes = lengths(0.002, 0.002, 0.002)
    X[:, 1] += slope * np.maximum(X[:, 0] - 1.5, 0)
    patches, samples = fitted(1, X, homes)
    wide = widen(CPU, X, patches, samples, nearest_patches(CPU, patches), np.zeros(3, np.int32))
    assert (abs(wide.charts.origins[0, 0] - 1) < 0.1) == is_widened


@pytest.mark.parametrize(("noise", "is_terrain"), [(0.012, True), (0.0005, False)])
def test_terrain_may_kink_only_where_it_is_noisy(noise, is_terrain):
    sides = [flat(90, [x / 2, 0, 0], [0.5, 0, 0.07 * x], [0, 0.5, 0], seed=1 + x) for x in (-1, 1)]
    patches = fitted(2, *scene(*sides, noise=noise))[0]
    as_faces, as_terrain = seam_misfits(CPU, patches, patches, np.array([[0, 1]], np.int32))[0]
    assert as_faces > 1
    assert (as_terrain < 2) == is_terrain


def test_a_straight_path_links_patches_beyond_their_rivals():
    patches = fitted(1, *lengths(*[0.005] * 6))[0]
    rivals = rival_pairs(CPU, nearest_patches(CPU, patches)[:, :2])
    pairs = link(CPU, patches, rivals, PathRule(25.0, 5, 2, 2)).pairs
    assert np.ptp(pairs, axis=1).max() > np.ptp(rivals, axis=1).max()


@pytest.mark.parametrize(("starts", "left"), [((0, -45, 55, 100), 1), ((0, 200, 55, 140), 2)])
def test_sparse_arcs_are_spliced_end_to_end_and_not_abreast(starts, left):
    arcs, x = np.array([0, 0, 1, 1], np.int32), np.linspace(0, 40, 20)
    X, homes = scene(
        *(np.c_[start + x, 0 * x + 3 * arc] for start, arc in zip(starts, arcs, strict=True)), noise=0.05
    )
    patches, samples = fitted(1, X, homes)
    forest = Forest(pool(CPU, pieces_of(patches), arcs, 2), arcs)
    merge(CPU, forest, SplicePrice(CPU, X, patches, samples, np.arange(4)))
    assert len(forest.pieces) == left
