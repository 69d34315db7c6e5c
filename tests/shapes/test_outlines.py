"""Outlines, against objects of known size."""

from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mmc_gpu import MultiManifoldClustering, datasets
from tests.shapes.scenes import NOISE, UTM, about_z, any_turn, ball, ell, pipe, placed, sheet, wire

shapely = pytest.importorskip("shapely")


def outline_of(points, seed=0, turn=None):
    """Of the largest cluster, back in the frame of the points."""
    outline = MultiManifoldClustering(device="cpu").fit(placed(points, seed, turn)).outlines_[0]
    undo = (Rotation.identity() if turn is None else turn).inv()
    return shapely.transform(outline, lambda places: undo.apply(places - UTM), include_z=True)


def heights(outline):
    return shapely.get_coordinates(outline, include_z=True)[:, 2]


def overlap(first, second):
    return (first & second).area / (first | second).area


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n", [3000, 40_000])
def test_an_l_keeps_its_inner_corner_at_any_tilt(n, seed):
    outline = outline_of(ell(seed, n), seed, any_turn(seed))
    assert outline.geom_type == "MultiPolygon" and outline.is_valid
    assert overlap(outline, shapely.box(0, 0, 4, 10) | shapely.box(0, 0, 10, 4)) > 0.95
    assert [len(part.interiors) for part in outline.geoms] == [0]
    assert np.abs(heights(outline)).max() < NOISE  # on the plane, and not through the noisy points


@pytest.mark.parametrize("seed", range(3))
def test_a_skylight_is_a_hole(seed):
    (part,) = outline_of(sheet(seed, 8000, lambda x, y: np.maximum(abs(x - 3), abs(y - 6)) > 1), seed).geoms
    (hole,) = part.interiors
    assert overlap(shapely.Polygon(hole), shapely.box(2, 5, 4, 7)) > 0.8


def test_the_gaps_between_scan_lines_are_no_holes():
    points = sheet(0, 20_000)
    points[:, 1] = (points[:, 1] * 4).round() / 4
    (part,) = outline_of(points).geoms
    assert not part.interiors and part.area == pytest.approx(100, rel=0.03)


def test_the_border_of_terrain_follows_its_heights():
    def height(x, y):
        return np.sin(x / 2) * np.cos(y / 3)

    outline = outline_of(sheet(0, 8000, height=height))
    x, y, z = shapely.get_coordinates(outline, include_z=True).T
    assert outline.area == pytest.approx(100, rel=0.04) and np.abs(z - height(x, y)).max() < 5 * NOISE


CLOSED = {
    "ball": (ball(0, 0.5), np.pi / 4, -0.5),
    "lying pipe": (pipe(0, 0.2, 2, 360), 0.8, -0.2),
    "tank": (pipe(0, 0.5, 1, 360)[:, ::-1], np.pi / 4, -0.5),
}


@pytest.mark.parametrize("name", CLOSED)
def test_a_closed_surface_gets_its_footprint(name):
    points, area, lowest = CLOSED[name]
    outline = outline_of(points)
    assert outline.is_valid and outline.area == pytest.approx(area, rel=0.05)
    assert heights(outline) == pytest.approx(lowest, abs=5 * NOISE)


def test_a_wire_is_one_line_along_its_catenary():
    points, curve = wire(0)
    (line,) = outline_of(points, 0, about_z(0)).geoms
    x, y, z = np.array(line.coords).T
    assert np.ptp(x) > 119 and np.abs([y, z - np.interp(x, *curve[:, ::2].T)]).max() < NOISE


@pytest.mark.parametrize(("turns", "pitch"), [(1, 0), (2.5, 0.3)])
def test_a_free_curve_is_followed_and_a_loop_closed(turns, pitch):
    around = np.random.default_rng(0).uniform(0, 2 * np.pi * turns, 3000)
    (line,) = outline_of(np.c_[np.cos(around), np.sin(around), pitch * around]).geoms
    assert line.is_closed == (turns == 1) and line.length == pytest.approx(2 * np.pi * turns, rel=0.02)


@pytest.mark.parametrize("seed", range(2))
def test_every_roof_of_a_town_is_a_valid_polygon_over_its_points(seed):
    X, _ = datasets.town(40_000, random_state=seed)
    model = MultiManifoldClustering(device="cpu").fit(X)
    roofs = np.flatnonzero((model.segments_["shape"] == "plane") & (model.segments_["slope"] < 60))
    assert len(roofs) > 8 and shapely.is_valid(model.outlines_[roofs]).all()
    for roof in roofs:
        assert (
            shapely.contains_xy(model.outlines_[roof].buffer(0.4), *X[model.labels_ == roof, :2].T).mean()
            > 0.97
        )


def test_the_ground_of_a_whole_survey_is_drawn_from_what_one_worker_can_hold():
    from mmc_gpu._shapes.outlines import kept_counts

    assert kept_counts(np.array([10**10, 10**8, 50]), 2_000_000).tolist() == [10**6, 200_000, 50]


def hip(x, y):
    return 0.6 * np.minimum(5 - abs(y - 5), 1.5 * (5 - abs(x - 5)))


def dormer(x, y):
    return np.maximum(0.7 * y, 4.9 - 0.8 * abs(x - 5) - 100 * (y < 3))


ROOFS = {
    "gable": (lambda x, y: -0.5 * abs(y - 5), 2),
    "hip": (hip, 4),
    "valley": (lambda x, y: abs(y - 4) / 5, 2),
}


def area_in_space(outline, record):
    return outline.area / record["normal"][2]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ROOFS)
def test_the_faces_of_a_roof_share_their_ridges(name, seed):
    height, count = ROOFS[name]
    model = MultiManifoldClustering(device="cpu").fit(
        placed(sheet(seed, 2000, height=height), seed, about_z(seed))
    )
    table, outlines = model.segments_, model.outlines_
    assert len(outlines) == count and shapely.is_valid(outlines).all()
    roof = shapely.union_all(outlines).buffer(1e-6)
    assert roof.geom_type == "Polygon" and not roof.interiors  # no gaps,
    assert shapely.area(outlines).sum() == pytest.approx(roof.area, rel=0.001)  # and no overlaps
    assert list(map(area_in_space, outlines, table)) == pytest.approx(table["area"], rel=0.01)
    assert roof.area == pytest.approx(100, rel=0.04)
    for first, second in combinations(range(count), 2):
        corners = shapely.get_coordinates(outlines[first], include_z=True)
        shared = corners[shapely.dwithin(shapely.points(corners), outlines[second], 1e-6)]
        on_second = (shared - shapely.get_coordinates(outlines[second], include_z=True)[0]) @ table["normal"][
            second
        ]
        assert np.abs(on_second).max(initial=0) < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_a_dormer_leaves_no_hole_where_its_valleys_meet(seed):
    model = MultiManifoldClustering(device="cpu").fit(placed(sheet(seed, 6000, height=dormer), seed))
    assert model.n_clusters_ == 3
    around_apex = shapely.Point(UTM[0] + 5, UTM[1] + 7).buffer(1.5)
    parts = shapely.intersection(model.outlines_, around_apex)
    assert shapely.union_all(parts).area == pytest.approx(around_apex.area, rel=0.001)
    assert shapely.area(parts).sum() == pytest.approx(around_apex.area, rel=0.001)


def test_roofs_at_two_levels_keep_their_step():
    points = sheet(0, 4000, height=lambda x, y: np.where(x < 5, 0.3 * y, 3 - 0.3 * y) + 4 * (x < 5))
    for outline in MultiManifoldClustering(device="cpu").fit(placed(points, 0)).outlines_:
        assert outline.area == pytest.approx(50, rel=0.05) and np.ptp(outline.bounds[::2]) < 5.3


@pytest.mark.parametrize("bow", [0, 0.5])
def test_an_upright_wall_is_valid_in_plan_and_has_its_area(bow):
    points = sheet(0, 3000, height=lambda x, y: bow * np.sin(x / 3))[:, [0, 2, 1]]
    model = MultiManifoldClustering(device="cpu").fit(UTM + points)
    (part,) = model.outlines_[0].geoms
    ring = np.array(part.exterior.coords) - UTM
    area = np.linalg.norm(np.cross(ring[:-1], ring[1:]).sum(axis=0)) / 2
    assert part.is_valid and area == pytest.approx(model.segments_["area"][0], rel=0.01)


def test_the_ground_has_a_hole_under_each_house():
    model = MultiManifoldClustering(device="cpu").fit(datasets.town(20_000)[0])
    (ground,) = model.outlines_[0].geoms
    assert len(ground.interiors) == 4
    assert ground.area == pytest.approx(model.segments_["area"][0], rel=0.01)
