"""How patches claim points, last and link, on cases worked by hand."""

import numpy as np
import pytest

from mmc_gpu._atlas.assignment import REACH, STRAY, find_rivals, settle
from mmc_gpu._atlas.atlas import ROUGHEST, _widen_all
from mmc_gpu._atlas.links import link, seam_misfits
from mmc_gpu._atlas.splices import splice
from mmc_gpu._atlas.widening import Wide
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._paths.graph import PathRule
from mmc_gpu._search.tree import tree_over
from mmc_gpu.kernels.programs import items, program
from tests.atlas.tables import assigned, cells_of, fitted, piece_count, planted, records
from tests.atlas.test_cluster import flat, scene

CPU = CpuBackend()


def claims(patches, *points):
    settle(CPU, cells_of(CPU, points), patches, found := assigned(CPU, [0] * len(points)), True)
    return found


def rivals_of(X, homes, patches):
    return find_rivals(CPU, cells_of(CPU, X), patches, assigned(CPU, homes))


def widened(X, homes):
    """Patches of one curve."""
    patches, count = fitted(CPU, 1, X, homes), homes.max() + 1
    near, wide = rivals_of(X, homes, patches).near, records(CPU, Wide, count, 2)
    CPU.run(_widen_all, np.zeros(count, np.int32), patches, cells_of(CPU, X), near, wide)
    return patches


@program
def weigh_first_seam(team, patches, out):
    for _ in items(team, 1):
        out[0], out[1] = seam_misfits(patches[0], patches[1], patches[0].chart, patches[1].chart)


def lengths(*noises):
    """Unit lengths of one line, each with its own noise."""
    X, homes = scene(*(flat(60, [at, 0], [0.5, 0], seed=at) for at in range(len(noises))))
    X[:, 1] = np.random.default_rng(0).normal(0, np.array(noises)[homes])
    return X, homes


def test_a_curve_allows_more_beyond_its_end_than_beside_it():
    found = claims(fitted(CPU, 1, *lengths(0.01)), [0, 0.15], [1.1, 0.15])
    assert (found.heights <= STRAY).tolist() == [False, True]


def test_a_sliver_of_surface_can_grow_sideways():
    patches = fitted(CPU, 2, *scene(flat(90, [0, 0, 0], [1, 0, 0], [0, 0.1, 0]), noise=0.001))
    assert (claims(patches, [0, 0.5, 0], [0, 1, 0]).reaches < REACH).tolist() == [True, False]


def test_a_patch_too_rough_for_its_octave_is_dropped():
    assert fitted(CPU, 1, *lengths(0.005, 0.1), ROUGHEST).column("dimension").tolist() == [1, 0]


def test_a_fitting_does_not_thicken_its_wire():
    assert widened(*lengths(0.01, 0.01, 0.01, 0.05)).column("chart.noise")[3] < 0.015**2


@pytest.mark.parametrize(("slope", "is_widened"), [(0, True), (0.5, False)])
def test_a_chart_covers_its_neighbours_unless_they_kink(slope, is_widened):
    X, homes = lengths(0.002, 0.002, 0.002)
    X[:, 1] += slope * np.maximum(X[:, 0] - 1.5, 0)
    assert (abs(widened(X, homes).column("chart.origin")[0, 0] - 1) < 0.1) == is_widened


@pytest.mark.parametrize(("noise", "is_terrain"), [(0.012, True), (0.0005, False)])
def test_terrain_may_kink_only_where_it_is_noisy(noise, is_terrain):
    sides = [flat(90, [x / 2, 0, 0], [0.5, 0, 0.07 * x], [0, 0.5, 0], seed=1 + x) for x in (-1, 1)]
    CPU.run(weigh_first_seam, fitted(CPU, 2, *scene(*sides, noise=noise)), misfits := np.empty(2))
    as_faces, as_terrain = misfits
    assert as_faces > 1
    assert (as_terrain < 2) == is_terrain


def test_a_straight_path_links_patches_beyond_their_rivals():
    X, homes = lengths(*[0.005] * 6)
    patches = fitted(CPU, 1, X, homes)
    rivals = rivals_of(X, homes, patches)
    pairs = link(CPU, patches, rivals._replace(near=rivals.near[:, :2].copy()), PathRule(25.0, 5, 2, 2)).pairs
    assert np.ptp(pairs[pairs[:, 0] >= 0], axis=1).max() > 1


@pytest.mark.parametrize(("starts", "left"), [((0, -45, 55, 100), 1), ((0, 200, 55, 140), 2)])
def test_sparse_arcs_are_spliced_end_to_end_and_not_abreast(starts, left):
    arcs, x = np.array([0, 0, 1, 1], np.int32), np.linspace(0, 40, 20)
    X, homes = scene(
        *(np.c_[start + x, 0 * x + 3 * arc] for start, arc in zip(starts, arcs, strict=True)), noise=0.05
    )
    patches, cells = fitted(CPU, 1, X, homes, pieces=arcs), cells_of(CPU, X)
    splice(CPU, forest := planted(CPU, patches, 2), patches, cells, tree_over(CPU, cells))
    assert piece_count(forest) == left
