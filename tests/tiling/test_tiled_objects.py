"""The ground, the objects, ridges and spans of a tiled run, across the borders of its pieces."""

import numpy as np
import pytest

from mmc_gpu import MultiManifoldClustering, datasets
from mmc_gpu.cli import main
from mmc_gpu.io import write_labels
from tests.io.samples import rows_of
from tests.objects.scenes import LANDFORMS, UTM, flown, level
from tests.shapes.scenes import line
from tests.tiling.town import POINTS, run

laspy, pyogrio, shapely = map(pytest.importorskip, ["laspy", "pyogrio", "shapely"])


def column(paths, name):
    return np.concatenate([laspy.read(path)[name] for path in paths])


@pytest.fixture(scope="module")
def town(client, survey, tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    reports = {"object_table": folder / "things.csv", "outlines": folder / "town.gpkg"}
    return (
        folder,
        run(client, survey, folder, classify=True, **reports),
        [folder / path.name for path in survey],
    )


def test_pieces_find_what_one_fit_does(town):
    folder, summary, outputs = town
    whole, objects = MultiManifoldClustering(device="cpu").fit(POINTS), column(outputs, "ObjectID")
    is_ground = column(outputs, "Ground") == 1
    assert summary.pieces > 4 and (summary.ground, summary.objects) == (is_ground.sum(), 50)
    assert np.mean(is_ground == whole.ground_) > 0.998 and datasets.accuracy(whole.objects_, objects) > 0.995
    assert np.array_equal(column(outputs, "classification"), 1 + is_ground)
    assert np.quantile(abs(column(outputs, "HeightAboveGround") - whole.heights_), 0.99) < 0.2
    rows = rows_of(folder / "things.csv")
    assert [int(row["size"]) for row in rows] == np.bincount(objects + 1)[1:].tolist()
    for label, row in enumerate(rows[:25]):  # the houses, of which the borders cut several
        expected = whole.object_table_[int(np.median(whole.objects_[objects == label]))]
        found = [float(row[name]) for name in ("length", "width", "height", "centre_x")]
        assert found == pytest.approx(
            [*expected[["length", "width", "height"]], expected["centre"][0]], abs=0.6
        )
    assert len(pyogrio.raw.read(folder / "town.gpkg", layer="objects")[2]) == 50


def test_roofs_that_two_pieces_draw_share_their_ridges(town):
    about, _, shapes, columns = pyogrio.raw.read(town[0] / "town.gpkg", layer="surfaces")
    slopes = columns[list(about["fields"]).index("slope")]
    faces = shapely.from_wkb(shapes)[(slopes > 15) & (slopes < 50)]
    roofs = shapely.union_all(faces).buffer(1e-6)
    assert shapely.area(faces).sum() == pytest.approx(roofs.area, rel=0.0005)
    assert len(roofs.geoms) == len(shapely.union_all(faces).buffer(1).geoms)


def test_a_roof_wider_than_a_piece_is_no_ground(client, tmp_path):
    X, heights = flown(0, *LANDFORMS["a warehouse"], side=130, density=5)
    write_labels(tmp_path / "in.laz", X, np.zeros(len(X)))
    summary = run(client, [tmp_path / "in.laz"], tmp_path / "out", objects=True, piece_size=10_000)
    out = laspy.read(tmp_path / "out" / "in.laz")
    assert summary.pieces >= 8 and np.mean(out["Ground"] == (heights == 0)) > 0.995
    assert np.mean(out["ObjectID"][heights > 0] == 0) > 0.995
    assert np.quantile(abs(out["HeightAboveGround"] - heights), 0.99) < 0.3


def test_a_piece_measures_the_noise_of_its_own_ground(client, tmp_path):
    X = flown(0, level, lambda x, y, rng: 0, side=20, density=250)[0]
    write_labels(tmp_path / "in.laz", X, np.zeros(len(X)))
    summary = run(client, [tmp_path / "in.laz"], tmp_path / "out", ground=True, piece_size=8000)
    assert summary.pieces >= 12 and summary.ground > 0.99 * len(X)


def test_a_line_has_a_catenary_for_each_span_through_the_command(client, tmp_path):
    wire = line(0, [[150 * at, 0, 25] for at in range(7)])[0]
    X = UTM + np.r_[wire, np.random.default_rng(0).uniform([0, -10, 0], [900, 10, 0.05], (60_000, 3))]
    write_labels(tmp_path / "in.laz", X, np.zeros(len(X)))
    command = f"cluster {tmp_path}/in.laz -o {tmp_path}/out --segments {tmp_path}/s.csv --ground --device cpu"
    assert main([*command.split(), "--piece-size", "12000", "--scheduler", client.scheduler.address]) == 0
    sags = [float(row["sag"]) for row in rows_of(tmp_path / "s.csv") if row["dimension"] == "1"]
    assert sags == pytest.approx([5] * 6, rel=0.05)
    assert laspy.read(tmp_path / "out" / "in.laz")["HeightAboveGround"] == pytest.approx(
        X[:, 2] - UTM[2], abs=0.15
    )
