"""Clouds whose finest thin structure is the instrument's, and those where it is real."""

import numpy as np
import pytest
from scipy import ndimage

import mmc_gpu
from benchmarks import scans
from benchmarks.scans import grid, labelled, wire
from mmc_gpu import MultiManifoldClustering
from mmc_gpu.datasets import accuracy
from tests.atlas.test_cluster import flat
from tests.shapes.scenes import ball


def worst_overlap(truth, labels):
    return scans.overlaps(truth, labels).min()


def score(cloud, device="cpu", **options):
    return worst_overlap(cloud[1], mmc_gpu.cluster(cloud[0], device=device, **options))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", scans.SCANS)
def test_the_parts_of_a_scan_are_its_clusters(name, seed):
    X, truth = scans.SCANS[name](seed)
    assert scans.overlaps(truth, mmc_gpu.cluster(X, device="cpu")).mean() > 0.75


@pytest.mark.parametrize("seed", range(3))
def test_the_posts_of_a_hall_are_whole(seed):
    X, truth = scans.hall(seed)
    assert scans.overlaps(truth, mmc_gpu.cluster(X, device="cpu"))[3:].min() > 0.9


def test_lines_make_a_wall_and_wires_stay_wires_in_one_cloud(device):
    rng, wall = np.random.default_rng(0), grid(np.arange(-8, 8, 0.1), np.array([6.0]), np.arange(0, 12, 0.8))
    X, truth = labelled([wall, *(wire(rng, 200, -8 - 1.5 * at, 0, 20) for at in range(3))], 0, 0.005)
    model = MultiManifoldClustering(device=device).fit(X)
    assert worst_overlap(truth, model.labels_) > 0.97
    assert model.segments_["dimension"].tolist() == [2, 1, 1, 1]


@pytest.mark.parametrize("seed", range(3))
def test_a_place_does_not_depend_on_the_rest_of_the_cloud(seed):
    wires, truth = scans.conductors(seed, count=3)
    forest = np.random.default_rng(seed).normal(500, 20, (60_000, 3))
    labels = mmc_gpu.cluster(np.r_[wires, forest], device="cpu")
    assert worst_overlap(truth, labels[: len(wires)]) > 0.97
    assert (labels[len(wires) :] == -1).mean() > 0.99


@pytest.mark.parametrize("n", [1000, 5000])
def test_a_double_helix_is_two_strands_at_any_density(n):
    turns = np.random.default_rng(0).uniform(0, 19, (2, n))
    strands = [
        np.c_[side * np.cos(t), side * np.sin(t), t / 6] for side, t in zip((1, -1), turns, strict=True)
    ]
    assert score(labelled(strands, 0, 0.003)) > 0.97


@pytest.mark.parametrize("seed", range(4))
def test_float32_northings_make_no_slices(seed):
    x, y = np.random.default_rng(seed).uniform(-6, 6, (2, 7000))
    roof = np.c_[x, y, -0.5 * abs(y)] + np.random.default_rng(1).normal([4e5, 6e6, 90], 0.02, (7000, 3))
    assert score((roof.astype(np.float32), (y > 0) * 1)) > 0.85


@pytest.mark.parametrize("seed", range(3))
def test_parallel_faces_with_noise_of_their_own_are_no_steps(seed):
    panels = [flat(1200, [5 * at, 0, 0], [1.4, 0, 0.7], [0, 14, 0], seed=at) for at in range(14)]
    assert score(labelled(panels, seed, 0.02)) > 0.95


@pytest.mark.parametrize("count", [None, 2])
def test_the_faces_of_a_panel_are_two(device, count):
    faces = [flat(1500, [0, 0, z], [1.2, 0, 0], [0, 1, 0], seed=side) for side, z in enumerate((0, 0.05))]
    assert score(labelled(faces, 0, 0.003), device, n_clusters=count) > 0.95


def test_sparse_wires_four_spacings_apart_need_no_count():
    wires, scores = [grid(np.arange(0, 40, 0.25), np.array([y]), np.array([0.0])) for y in range(3)], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        scores.append(
            score(labelled([each + rng.normal(0, [0.06, 0, 0], each.shape) for each in wires], seed, 0.02))
        )
    assert min(scores) > 0.95


@pytest.mark.parametrize(("gap", "clusters"), [(0.2, 1), (3, 2)])
def test_a_gap_is_judged_on_the_scale_of_what_it_parts(gap, clusters):
    for axes in ([[0.5, 0, 0]], [[0.5, 0, 0], [0, 1, 0]]):
        parts = [flat(3000 * len(axes) ** 2, [x, 0, 0], *axes, seed=at) for at, x in enumerate((0, 1 + gap))]
        assert mmc_gpu.cluster(labelled(parts, 0, 0.0005)[0], device="cpu").max() + 1 == clusters


@pytest.mark.parametrize("seed", range(3))
def test_a_wire_does_not_carry_on_into_the_next_circuit(seed):
    """One wire ends where its neighbour begins. Only the empty chord between them tells them apart."""
    parts = [flat(400, [x, y, 0], [40, 0, 0], seed=seed + y) for x, y in ((0, 0), (100, 3))]
    assert score(labelled(parts, seed, 0.03)) > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_a_rough_wall_is_a_wall_and_a_hedge_is_clutter(seed):
    rng = np.random.default_rng(seed)
    road = flat(20_000, [0, 0, 0], [8, 0, 0], [0, 4, 0]) + rng.normal(0, 0.002, (20_000, 3))
    wall = flat(6000, [0, 4, 1.5], [3, 0, 0], [0, 0, 1.5]) + rng.normal(0, 0.04, (6000, 3))
    twigs = flat(150, [0, -3, 1], [2, 0, 0], [0, 0, 0.7], [0, 0.3, 0])
    hedge = twigs.repeat(40, axis=0) + rng.normal(0, [0.12, 0.05, 0.12], (6000, 3))
    X, truth = labelled([road, wall, hedge], seed)
    labels = mmc_gpu.cluster(X, device="cpu")
    assert worst_overlap(np.where(truth == 2, -1, truth), labels) > 0.93
    assert (labels[truth == 2] == -1).mean() > 0.7


@pytest.mark.parametrize("d", [2, 3])
def test_blobs_are_no_curve_however_they_are_laid_out(d):
    rng = np.random.default_rng(0)
    model = MultiManifoldClustering(6, device="cpu").fit(
        np.vstack([rng.normal(40 * at, 1, (200, d)) for at in range(6)])
    )
    assert model.settings_["model"] == "neighbors"


def test_two_intervals_of_a_line():
    X = np.random.default_rng(0).random((4000, 1)) + np.repeat([[0], [2]], 2000, axis=0)
    assert accuracy((X[:, 0] > 1.5) * 1, mmc_gpu.cluster(X, device="cpu")) == 1


def sheet(seed, width, length, height):
    """Exact points, one to a unit of area, whose height is a function of x."""
    x, y = np.random.default_rng(seed).uniform(0, [width, length], (width * length, 2)).T
    return labelled([np.c_[x, y, height(x)]], seed)[0], x


def test_a_few_exact_steps_are_one_surface(device):
    X, _ = sheet(0, 30, 60, lambda x: x // 6)
    assert np.mean(mmc_gpu.cluster(X, device=device) == 0) > 0.98


def test_exact_faces_that_are_not_parallel_are_no_steps():
    X, x = sheet(0, 60, 40, lambda x: 0.6 * abs(x % 10 - 5))
    assert score((X, (x // 5).astype(int))) > 0.95


def test_a_twin_bundle_is_one_conductor_from_end_to_end():
    assert min(score(scans.bundles(seed)) for seed in range(7)) > 0.95


def test_spheres_that_a_coarse_octave_fuses_stay_apart():
    assert score(mmc_gpu.datasets.make("two_spheres", 3000, noise=0.01, random_state=1)) > 0.95


@pytest.mark.parametrize("seed", [10, 12, 19])
def test_a_kink_that_a_coarse_octave_rounds_off_beside_a_dormer_stays(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform([0, -6], [30, 8], (8000, 2)).T
    roof = -y * np.where(y > 0, 0.4, np.tan(np.arctan(0.4) + np.radians(8)))
    z = np.maximum(roof, np.where(y > -2, 0.8 - abs(x - 15), -99))
    labels = mmc_gpu.cluster(np.c_[x, y, z] + rng.normal(0, 0.04, (8000, 3)), device="cpu")
    assert accuracy(np.where(z > roof, -1, y > 0), labels) > 0.9


@pytest.mark.parametrize("seed", [2, 3])
def test_a_surface_with_ripples_near_its_noise_is_whole(seed):
    rng = np.random.default_rng(seed)
    plan, ripples = (
        rng.uniform(0, 200, (2, 30_000)),
        ndimage.gaussian_filter(rng.normal(size=(201, 201)), 1.5),
    )
    heights = 0.05 * (4 * ndimage.map_coordinates(ripples / ripples.std(), plan) + rng.normal(size=30_000))
    assert np.mean(mmc_gpu.cluster(np.c_[plan.T, heights], device="cpu") == 0) > 0.95


def test_a_face_too_small_to_be_thin_at_any_scale_is_no_foliage_if_it_is_smooth():
    rng = np.random.default_rng(1)
    ground = flat(6000, [0, 0, 0], [40, 0, 0], [0, 40, 0], seed=1) + rng.normal(0, 0.02, (6000, 3))
    roof = flat(60, [0, 0, 20], [3.87, 0, 0], [0, 3.87, 0], seed=1) + rng.normal(0, 0.25, (60, 3))
    assert score(labelled([ground, roof], 1)) > 0.9


@pytest.mark.parametrize("seed", range(2))
def test_level_roofs_a_street_apart_are_no_sheet(seed):
    corners = [[20 * i, 20 * j, 0.3 * ((3 * i + 5 * j) % 4)] for i in range(5) for j in range(5)]
    roofs = [flat(300, corner, [5, 0, 0], [0, 5, 0], seed=seed + at) for at, corner in enumerate(corners)]
    assert score(labelled(roofs, seed, 0.03)) > 0.99


@pytest.mark.parametrize("pitch", [15, 30, 60])
@pytest.mark.parametrize("kind", ["panels", "tanks"])
def test_things_in_a_row_are_no_pipe(kind, pitch):
    things = [
        ball(at, 5, n=400) if kind == "tanks" else flat(400, [0, 0, 0], [4.5, 0, 2.5], [0, 5, 0], seed=at)
        for at in range(16)
    ]
    assert (
        score(labelled([thing + np.array([pitch * at, 0, 0]) for at, thing in enumerate(things)], 0, 0.002))
        > 0.95
    )


@pytest.mark.parametrize(("side", "pitch", "n"), [(4, 10, 100), (6, 10, 40), (6, 25, 100)])
def test_a_field_of_poles_is_no_scanned_sheet(device, side, pitch, n):
    poles = [
        flat(n, [pitch * (at // side), pitch * (at % side), 0], [0, 0, 3], seed=at) for at in range(side**2)
    ]
    assert score(labelled(poles, 0, 0.01), device) > 0.95


@pytest.mark.parametrize("n", [600, 1500])
def test_strips_end_to_end_are_no_broken_wire(n):
    strips = [flat(n, [50 * at, 0, 0], [10, 0, 0], [0, 1.75, 1], seed=at) for at in range(10)]
    assert score(labelled(strips, 0, 0.002)) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_panels_scanned_sparsely_but_precisely_are_no_steps(seed):
    corners = [[35 * i, 8 * j, 0] for i in range(4) for j in range(8)]
    tables = [
        flat(300, corner, [10, 0, 0], [0, 1.75, 1], seed=32 * seed + at) for at, corner in enumerate(corners)
    ]
    assert score(labelled(tables, seed, 0.002)) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_scattered_bushes_are_neither_a_sheet_nor_ground(seed):
    rng = np.random.default_rng(seed)
    ground = flat(6000, [0, 0, 0], [30, 0, 0], [0, 30, 0], seed=seed) + rng.normal(0, 0.02, (6000, 3))
    bushes = [rng.normal([*place, 1.5], [1.2, 1.2, 0.6], (100, 3)) for place in rng.uniform(-27, 27, (8, 2))]
    X, truth = labelled([ground, *bushes], seed)
    assert np.mean(mmc_gpu.cluster(X, device="cpu")[truth > 0] == -1) > 0.95


def test_a_floor_is_whole_across_the_shadow_of_a_wall():
    sides = [flat(3000, [x, 0, 0], [0.5, 0, 0], [0, 1, 0], seed=1 + at) for at, x in enumerate((0, 1.4))]
    wall = flat(3000, [0.7, 0, 0.5], [0, 0, 0.49], [0, 1, 0])
    assert score(labelled([np.vstack(sides), wall], 1, 0.0005)) > 0.99


def test_close_wires_with_gaps_are_each_whole():
    rng = np.random.default_rng(4)
    wires = [wire(rng, 700, 0.8 * at, 0.7 * 0.8 * (at % 2), 120) for at in range(4)]
    for _ in range(3):
        wires = [each[abs(each[:, 0] - rng.uniform(-50, 50)) > 2] for each in wires]
    assert score(labelled(wires, 4, 0.04)) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_near_copies_of_every_point_change_nothing(seed):
    faces = [flat(600, [0, 3 * side, 0], [5, 0, 0], [0, 3, -1.5 * side], seed=1 + side) for side in (-1, 1)]
    X, truth = labelled(faces, seed, 0.02)
    assert score((np.random.default_rng(seed).normal(np.tile(X, (3, 1)), 0.002), np.tile(truth, 3))) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_pipe_with_more_points_than_its_noise_can_resolve_is_whole(seed):
    turn, along = np.random.default_rng(seed).uniform(0, [2 * np.pi, 4], (20_000, 2)).T
    assert score(labelled([np.c_[np.cos(turn) / 10, np.sin(turn) / 10, along]], seed, 0.01)) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_overlapping_strips_that_disagree_a_little_are_one_surface(seed):
    strips = [
        flat(1500, [0, 0, z], [8, 0, 0], [0, 8, 0], seed=2 * seed + at) for at, z in enumerate((0, 0.06))
    ]
    assert score(labelled([np.vstack(strips)], seed, 0.01)) > 0.98
