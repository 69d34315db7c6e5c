"""Shapes and measures, against objects of known size."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from mmc_gpu import MultiManifoldClustering, datasets
from tests.shapes.scenes import NOISE, UTM, about_z, any_turn, ball, ell, pipe, placed, sheet, site, wire

MEASURES = ("shape_residual", "radius", "centre", "sag", "taper")


def largest(X, device="cpu", **options):
    model = MultiManifoldClustering(device=device, **options).fit(X)
    assert model.segments_["size"][0] > 0.95 * len(X)
    return model.segments_[0]


def degrees_between(first, second):
    return np.degrees(np.arccos(min(abs(first @ second), 1)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("radius", "length"), [(0.05, 1), (0.15, 2), (0.5, 0.4)])
def test_a_pipe_is_measured_from_150_degrees_of_it(radius, length, seed):
    turn = any_turn(seed)
    found = largest(placed(pipe(seed, radius, length, 150), seed, turn))
    assert found["shape"] == "cylinder"
    assert found["radius"] == pytest.approx(radius, rel=0.01)
    assert found["length"] == pytest.approx(length, abs=6 * NOISE)
    assert degrees_between(found["direction"], turn.apply([1, 0, 0])) < 0.5
    assert np.linalg.norm(found["centre"] - UTM) < 0.01 * radius + 2 * NOISE
    assert found["shape_residual"] == pytest.approx(NOISE, rel=0.15)
    assert found["residual"] > 5 * NOISE  # still from the best flat
    assert np.isnan([*found["normal"], found["sag"], found["taper"]]).all()
    east, north, up = found["direction"]
    assert found["slope"] == pytest.approx(np.degrees(np.arcsin(up)))
    assert found["aspect"] == pytest.approx(np.degrees(np.arctan2(-east, -north)) % 360)  # the way it drains
    assert found["area"] == pytest.approx(np.radians(150) * radius * length, rel=0.04)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("degrees", "within"), [(360, 0.01), (270, 0.05)])
def test_a_thinly_scanned_pole_has_its_area(degrees, within, seed):
    found = largest(placed(pipe(seed, 0.2, 5, degrees, 1200), seed, any_turn(seed)))
    assert found["area"] == pytest.approx(np.radians(degrees), rel=within)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("radius", "length", "taper", "degrees"), [(0.2, 6, 0.015, 200), (1, 1, 1.2, 360)])
def test_a_stem_or_a_hopper_is_a_cone(radius, length, taper, degrees, seed):
    points = pipe(seed, radius, length, degrees)
    points[:, 1:] *= 1 - taper * points[:, :1] / radius
    found = largest(placed(points[:, ::-1], seed, about_z(seed)))
    assert found["shape"] == "cone" and found["slope"] > 89.5
    assert found["radius"] == pytest.approx(radius, rel=0.01)
    assert found["taper"] == pytest.approx(taper, rel=0.02)
    assert found["area"] == pytest.approx(
        np.radians(degrees) * radius * length * np.hypot(1, taper), rel=0.04
    )


@pytest.mark.parametrize("n", [1000, 10_000, 100_000])
@pytest.mark.parametrize(("depth", "shape"), [(0.05, "plane"), (0.12, "free")])
def test_a_roof_that_sags_is_named_by_its_size_however_dense_it_is(depth, shape, n):
    def height(x, y):
        return 0.4 * y - depth * np.sin(np.pi * x / 10) * np.sin(np.pi * y / 10)

    points = sheet(0, n, height=height)
    found = largest(placed(points, 0))
    assert found["shape"] == shape and (found["fit"] >= 0.9) == (shape == "plane")
    assert found["tolerance"] == pytest.approx(0.004 * 10.4, rel=0.06)
    assert found["slope"] == pytest.approx(np.degrees(np.arctan(0.4)), abs=0.1)
    assert found["aspect"] == pytest.approx(180, abs=0.3)
    dips = (points[:, 2] - 0.4 * points[:, 1]) / np.hypot(1, 0.4)
    assert found["flatness"] == pytest.approx(np.quantile(abs(dips - dips.mean()), 0.9), rel=0.1)


def test_a_scrap_that_is_thick_for_its_size_has_no_shape():
    rng = np.random.default_rng(0)
    found = largest(
        UTM + sheet(0, 400) / 10 + rng.normal(0, [0, 0, 0.04], (400, 3)), n_clusters=1, dimensions=(2,)
    )
    assert found["dimension"] == 2 and found["shape"] == "free" and found["slope"] < 3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("lowest", [-1, 0.5])
def test_a_sphere_is_measured_whole_or_from_a_cap(lowest, seed):
    found = largest(placed(ball(seed, 0.3, lowest), seed, any_turn(seed)))
    assert found["shape"] == "sphere"
    assert found["radius"] == pytest.approx(0.3, rel=0.01)
    assert np.linalg.norm(found["centre"] - UTM) < 0.003
    assert found["area"] == pytest.approx(2 * np.pi * 0.3**2 * (1 - lowest), rel=0.07)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n", [1500, 20_000])
def test_an_l_has_its_own_area_and_not_its_hulls(n, seed):
    found = largest(placed(ell(seed, n), seed, any_turn(seed)))
    assert found["shape"] == "plane"
    assert found["area"] == pytest.approx(64, rel=0.05)


def area_errors(faces):
    """Of squares of 100 square metres, which lie far enough apart to be a cluster each."""
    X = np.concatenate(
        [any_turn(at).apply(face) + np.array([60 * at, 0, 0]) for at, face in enumerate(faces)]
    )
    return MultiManifoldClustering(device="cpu").fit(placed(X, 0)).segments_["area"][: len(faces)] / 100 - 1


def test_small_faces_have_their_areas():
    errors = area_errors([sheet(seed, 400) for seed in range(100)])
    assert np.sqrt(np.mean(errors**2)) < 0.033 and np.abs(errors).max() < 0.1


@pytest.mark.parametrize(
    ("lines", "steps", "within"), [(20, 20, 0.02), (60, 60, 0.02), (45, 90, 0.05), (30, 300, 0.02)]
)
def test_a_regular_scan_has_the_area_of_a_random_one(lines, steps, within):
    x, y = np.meshgrid(*((np.arange(count) + 0.5) * 10 / count for count in (steps, lines)))
    assert abs(area_errors([np.c_[x.ravel(), y.ravel(), 0 * x.ravel()]] * 8).mean()) < within


def test_strays_in_the_plane_of_a_face_add_no_area():
    strays = np.c_[[11, 11, 5, 5, -1, -1], [2, 8, -1, 11, 2, 8], np.zeros(6)]
    assert abs(area_errors([np.r_[sheet(seed, 2000), strays] for seed in range(40)]).mean()) < 0.015


@pytest.mark.parametrize(
    ("east", "north", "aspect"), [(0, 1, 180), (0, -1, 0), (-1, 0, 90), (0.6, 0.8, 216.87)]
)
def test_a_roof_faces_downhill_clockwise_from_north(east, north, aspect):
    rise = np.tan(np.radians(35))
    found = largest(placed(sheet(0, 3000, height=lambda x, y: rise * (east * x + north * y)), 0))
    assert found["slope"] == pytest.approx(35, abs=0.05)
    assert abs((found["aspect"] - aspect + 180) % 360 - 180) < 0.05
    assert found["area"] == pytest.approx(100 / np.cos(np.radians(35)), rel=0.05)


def test_a_level_floor_faces_no_way():
    found = largest(placed(sheet(0, 3000), 0))
    assert found["shape"] == "plane" and found["slope"] < 0.05 and np.isnan(found["aspect"])


def sag_and_length(curve):
    chord = np.interp(curve[:, 0], curve[[0, -1], 0], curve[[0, -1], 2])
    return (chord - curve[:, 2]).max(), np.linalg.norm(np.diff(curve, axis=0), axis=1).sum()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("span", "tension", "lowest"), [(120, 300, 0.3), (300, 1500, -0.5), (12, 6, 0.5)])
def test_a_wire_has_its_sag_and_length(span, tension, lowest, seed):
    points, curve = wire(seed, span, tension, lowest)
    found = largest(placed(points, seed, about_z(seed)))
    sag, length = sag_and_length(curve)
    assert found["shape"] == "catenary"
    assert found["sag"] == pytest.approx(sag, rel=0.03)
    assert found["length"] == pytest.approx(length, rel=0.01)
    assert found["shape_residual"] == pytest.approx(2**0.5 * NOISE, rel=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_a_twin_bundle_hangs_as_one_wire_does(seed):
    points, curve = wire(seed, 200, 900, n=1600)
    points[::2, 1] += 0.4
    points += np.random.default_rng(seed).normal(0, 0.03, points.shape)
    found = largest(placed(points, seed, about_z(seed)), n_clusters=1)
    assert found["shape"] == "catenary"
    assert found["sag"] == pytest.approx(sag_and_length(curve)[0], rel=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_a_taut_wire_is_a_line(seed):
    along, turn = np.random.default_rng(seed).uniform(-10, 10, 1000), any_turn(seed)
    found = largest(placed(np.outer(along, [1, 0, 0]), seed, turn))
    assert found["shape"] == "line" and np.isnan(found["sag"])
    assert found["length"] == pytest.approx(np.ptp(along), abs=0.05)
    assert found["slope"] == pytest.approx(
        90 - degrees_between(turn.apply([1, 0, 0]), np.eye(3)[2]), abs=0.01
    )


FREE = {
    "rolling ground": lambda: sheet(0, 8000, height=lambda x, y: 0.2 * np.sin(x / 2) * np.cos(y / 3)),
    "a cambered road": lambda: sheet(0, 8000, height=lambda x, y: (x - 5) ** 2 / 200),
    "a low hill": lambda: sheet(0, 8000, height=lambda x, y: -((x - 5) ** 2 + (y - 5) ** 2) / 200),
    "a lawn with a mound": lambda: sheet(
        0, 8000, height=lambda x, y: np.exp(-((x - 3) ** 2 + (y - 3) ** 2) / 3) / 5
    ),
    "an oval duct": lambda: pipe(0, 0.2, 1, 360) * [1, 1, 0.7],
    "an arch": lambda: wire(0)[0] * [1, 1, -1],
    "a bend in plan": lambda: wire(0)[0][:, [0, 2, 1]],
}


@pytest.mark.parametrize("name", FREE)
def test_no_shape_is_forced(name):
    found = largest(placed(FREE[name](), 0))
    assert found["shape"] == "free"
    assert all(np.isnan(found[field]).all() for field in MEASURES)
    assert found["area" if found["dimension"] == 2 else "length"] > 0
    assert found["fit"] < 0.9 and np.isfinite(found["slope"])


@pytest.mark.parametrize("seed", range(4))
def test_a_bump_hardly_deeper_than_its_noise_has_no_radius(seed):
    assert np.isnan(largest(placed(pipe(seed, 0.1, 0.1, 55, 300), seed), n_clusters=1)["radius"])


def test_what_clings_to_a_pipe_does_not_change_its_radius():
    points = pipe(0, 0.15, 2, 180)
    points[np.abs(points[:, 0] - 0.4) < 0.15, 1:] *= 1.15  # a sleeve
    found = largest(placed(points, 0), n_clusters=1)
    assert found["shape"] == "cylinder" and found["radius"] == pytest.approx(0.15, rel=0.003)


def test_all_clusters_are_fitted_together_on_either_processor(device):
    model = MultiManifoldClustering(device=device).fit(X := site(500))
    table = model.segments_
    assert table["shape"].tolist() == ["plane", "cylinder", "sphere", "catenary"]
    assert table["radius"][1:3] == pytest.approx([0.1, 0.2], rel=0.01)
    expected = MultiManifoldClustering(device="cpu").fit(X)
    for field in ("area", "length", "sag", "radius"):
        np.testing.assert_allclose(table[field], expected.segments_[field], rtol=1e-4)
    np.testing.assert_allclose(model.residuals_, expected.residuals_, atol=1e-6)
    np.testing.assert_allclose(model.normals_, expected.normals_, atol=1e-3)
    assert [each.length for each in model.outlines_] == pytest.approx(
        [each.length for each in expected.outlines_]
    )


def test_a_piece_of_a_survey_brings_its_clusters_to_the_host(device):
    model = MultiManifoldClustering(device=device).fit(X := site(500))
    clusters, rows = model._clusters_on_host()
    assert model._dimensions.tolist() == clusters.dimensions.tolist() == [2, 2, 2, 1]
    np.testing.assert_allclose(clusters.points[rows] * clusters.scale + clusters.centre, X, atol=1e-5, rtol=0)
    floor = clusters.texture.shares[clusters.labels == 0]
    assert floor.sum() * clusters.scale**2 == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("unit", [1e-6, 1000.0])
def test_measures_are_in_the_units_of_the_input(unit):
    X = site() - UTM
    metres, other = (MultiManifoldClustering(device="cpu").fit(each).segments_ for each in (X, X * unit))
    assert other["shape"].tolist() == metres["shape"].tolist()
    for field, power in (("radius", 1), ("sag", 1), ("centre", 1), ("area", 2), ("shape_residual", 1)):
        np.testing.assert_allclose(other[field] / unit**power, metres[field], rtol=0.02, atol=1e-3)


def test_repeated_points_add_no_area():
    X = placed(ell(0), 0)
    assert largest(np.r_[X, X, X[:500]])["area"] == pytest.approx(largest(X)["area"], rel=0.02)


@pytest.mark.parametrize(("points", "shape"), [(ell(0), "plane"), (wire(0)[0] * [1, 0, 0], "line")])
def test_exact_points_have_their_shape(points, shape):
    assert largest(points + UTM)["shape"] == shape


def test_residuals_and_normals_are_those_of_the_surface():
    X = np.r_[site(), UTM + np.random.default_rng(0).uniform([4, 4, 0], [9, 9, 5], (60, 3))]
    model = MultiManifoldClustering(device="cpu").fit(X)
    labels, residuals, normals = model.labels_, model.residuals_, model.normals_
    assert (labels < 0).sum() > 50 and np.isnan(residuals[labels < 0]).all()
    assert (np.isnan(normals).all(axis=1) == np.isnan(residuals)).all()
    offsets = X - UTM
    truths = [offsets * [0, 0, 1], (offsets - 1) * [0, 1, 1], offsets - [0, 1, 2]]
    for label, (truth, radius) in enumerate(zip(truths, (0, 0.1, 0.2), strict=True)):
        own, lengths = (labels == label) & np.isfinite(residuals), np.linalg.norm(truth, axis=1)
        assert own.sum() > 0.98 * (labels == label).sum()
        assert np.median(np.abs(residuals - np.abs(lengths - radius))[own]) < 0.3 * NOISE
        outwards = truth / lengths[:, None] if radius else [0, 0, 1]
        assert np.quantile((normals * outwards).sum(axis=1)[own], 0.02) > np.cos(np.radians(12))


rng = np.random.default_rng(0)
DEGENERATE = {
    "one place": (np.ones((30, 3)), 1),
    "two points": (np.eye(3)[:2], 2),
    "a handful": (rng.normal(size=(7, 3)), 3),
    "blobs": (rng.normal(size=(600, 3)) + 20 * rng.integers(0, 2, (600, 1)), None),
    "flat blobs": (rng.normal(size=(600, 2)) + 20 * rng.integers(0, 2, (600, 1)), 2),
}


@pytest.mark.parametrize("name", DEGENERATE)
def test_what_has_no_shape_is_free_and_no_error(name):
    X, count = DEGENERATE[name]
    model = MultiManifoldClustering(count, device="cpu").fit(X)
    assert set(model.segments_["shape"]) == {"free"}
    assert all(np.isnan(model.segments_[field]).all() for field in (*MEASURES, "slope", "aspect", "fit"))
    assert len(model.outlines_) == model.n_clusters_ and model.normals_.shape == X.shape
    assert np.isnan(model.residuals_).all()


@pytest.mark.parametrize("seed", range(6))
def test_any_count_of_any_scraps_gives_a_table_and_outlines(seed):
    rng = np.random.default_rng(seed)
    X = site(int(rng.integers(10, 120))).round(int(rng.integers(1, 4)))
    model = MultiManifoldClustering(int(rng.integers(1, 40)), device="cpu").fit(X)
    table = model.segments_
    assert table["size"].sum() == len(X) and len(model.outlines_) == len(table)
    assert (np.isfinite(table["shape_residual"]) == (table["shape"] != "free")).all()
    assert not any(
        (table[field] <= 0).any() or np.isinf(table[field]).any() for field in ("radius", "length", "area")
    )


def test_all_clutter_gives_an_empty_table():
    model = MultiManifoldClustering(device="cpu", min_cluster_size=10_000).fit(site(200))
    assert model.segments_.shape == model.outlines_.shape == (0,)
    assert np.isnan(model.normals_).all()


def test_lines_in_a_drawing_are_measured_too(device):
    along = np.random.default_rng(0).uniform(0, 5, (2, 800))
    X = placed(
        np.r_[np.outer(along[0], [0.6, 0.8, 0]), np.outer(along[1], [1, 0, 0]) + np.array([0, 2, 0])], 0
    )[:, :2]
    model = MultiManifoldClustering(device=device).fit(X)
    assert model.segments_["shape"].tolist() == ["line", "line"]
    assert model.segments_["length"] == pytest.approx([5, 5], rel=0.01)
    assert [each.length for each in model.outlines_] == pytest.approx([5, 5], rel=0.01)


def test_beyond_three_dimensions_there_are_areas_and_residuals_but_no_shapes():
    X, _ = datasets.make("two_spheres", 6000, noise=0.002)
    lifted = X @ np.linalg.qr(np.random.default_rng(0).normal(size=(20, 3)))[0].T
    model, plain = (MultiManifoldClustering(2, device="cpu").fit(each) for each in (lifted, X))
    assert set(model.segments_["shape"]) == {"free"} and set(plain.segments_["shape"]) == {"sphere"}
    assert model.segments_["area"] == pytest.approx(plain.segments_["area"], rel=0.05)
    assert np.nanmedian(model.residuals_) == pytest.approx(np.nanmedian(plain.residuals_), rel=0.1)
    with pytest.raises(ValueError, match="two or three dimensions"):
        _ = model.outlines_


def test_a_given_graph_has_no_geometry():
    graph = sparse.block_diag([np.ones((20, 20))] * 2, format="csr")
    model = MultiManifoldClustering(2, device="cpu", affinity="precomputed").fit(graph)
    assert model.segments_["size"].tolist() == [20, 20] and np.isnan(model.residuals_).all()
    with pytest.raises(ValueError, match="two or three dimensions"):
        _ = model.outlines_


def test_a_model_is_pickled_and_refitted_with_its_shapes():
    model = MultiManifoldClustering(device="cpu").fit(site())
    outlines, shapes = model.outlines_, model.segments_["shape"].tolist()
    copy = pickle.loads(pickle.dumps(model))
    assert copy.segments_["shape"].tolist() == shapes and (copy.outlines_ == outlines).all()
    assert model.fit(placed(ell(0), 0)).segments_["shape"].tolist() == ["plane"]
    assert len(model.outlines_) == 1 and len(model.residuals_) == len(model.labels_)
