"""The ground and the objects through the command, into every kind of file."""

import re
from pathlib import Path

import numpy as np
import pytest

from mmc_gpu import MultiManifoldClustering
from mmc_gpu.cli import main
from mmc_gpu.io import FileError, read_points, write_labels
from tests.io.samples import rows_of
from tests.objects.scenes import flown, rolling, street

laspy, pyogrio, pyproj, shapely = map(pytest.importorskip, ["laspy", "pyogrio", "pyproj", "shapely"])

X, HEIGHTS = flown(0, rolling, street, side=50, density=6)
NAMES = ["Ground", "HeightAboveGround", "ObjectID"]
NOISE_CLASS, FOOT = 7, 1200 / 3937


def scan(path, point_format=6, crs=None, points=X):
    """With classes 0 to 9 in turn, and a flag in the byte that older formats keep those in."""
    las = laspy.create(point_format=point_format)
    las.header.scales, las.header.offsets = [1e-3] * 3, points[0]
    if crs:
        las.header.add_crs(pyproj.CRS(crs))
    las.x, las.y, las.z = points.T
    las.classification, las.key_point = np.arange(len(X)) % 10, np.arange(len(X)) % 3 == 0
    las.write(path)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scan("in.laz")

    def run(options, source="in.laz"):
        try:
            status = main(f"cluster {source} --device cpu {options}".split())
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return status, dict(re.split(r"\s\s+", line, maxsplit=1) for line in out.splitlines()), err

    return run


def test_a_copy_gets_what_the_model_has_and_keeps_its_classes(run):
    status, summary, _ = run("-o out.laz --object-table things.csv --outlines out.gpkg --plot out.png")
    before, after = laspy.read("in.laz"), laspy.read("out.laz")
    used = np.array(before.classification) != NOISE_CLASS
    model = MultiManifoldClustering(device="cpu").fit(before.xyz[used])
    assert status == 0 and list(after.point_format.extra_dimension_names) == ["ClusterID", *NAMES]
    assert np.array_equal(after.classification, before.classification)
    for name, values, missing in zip(
        NAMES, (model.ground_, model.heights_, model.objects_), (0, np.nan, -1), strict=True
    ):
        np.testing.assert_allclose(after[name][used], values, atol=1e-5)
        np.testing.assert_equal(np.unique(after[name][~used]), [missing])
    assert (summary["ground"], summary["objects"]) == (f"{model.ground_.sum():,}", "5")
    assert [float(row["height"]) for row in rows_of("things.csv")] == pytest.approx(
        model.object_table_["height"]
    )
    boxes = shapely.from_wkb(pyogrio.raw.read("out.gpkg", layer="objects")[2])
    assert shapely.area(boxes) == pytest.approx(model.object_table_["length"] * model.object_table_["width"])
    for label, box in enumerate(boxes):
        assert shapely.contains_xy(box.buffer(1e-6), *before.xyz[used][model.objects_ == label, :2].T).all()


@pytest.mark.parametrize("point_format", [1, 6])
def test_classes_change_only_when_asked_and_only_where_the_ground_says_so(run, point_format):
    scan("in.laz", point_format)
    assert run("-o out.laz --classify")[0] == 0
    before, after = laspy.read("in.laz"), laspy.read("out.laz")
    old, is_ground = np.array(before.classification), after["Ground"] == 1
    expected = np.select([old > 6, is_ground, old <= 2], [old.astype(int), 2, 1], old)  # water stays water
    assert np.array_equal(after.classification, expected)
    assert np.array_equal(after.key_point, before.key_point) and not is_ground[old == NOISE_CLASS].any()
    assert np.mean((is_ground == (HEIGHTS == 0))[old != NOISE_CLASS]) > 0.99


def test_points_that_are_left_out_keep_their_class(run):
    assert run("-o out.laz --classify --classes 1,3,4,5,6")[0] == 0
    old, new = (np.array(laspy.read(name).classification) for name in ("in.laz", "out.laz"))
    assert np.array_equal(new[np.isin(old, [0, 2])], old[np.isin(old, [0, 2])])


def test_a_second_run_replaces_our_dimensions_and_renames_someone_elses(run):
    las = laspy.read("in.laz")
    las.add_extra_dim(laspy.ExtraBytesParams("HeightAboveGround", "f8"))
    las["HeightAboveGround"] = HEIGHTS
    las.write("in.laz")
    assert [run("-o in.laz --objects")[0] for _ in range(2)] == [0, 0]
    after = laspy.read("in.laz")
    assert list(after.point_format.extra_dimension_names) == [
        "HeightAboveGround_original",
        "ClusterID",
        *NAMES,
    ]
    assert np.array_equal(after["HeightAboveGround_original"], HEIGHTS)


def test_heights_are_in_the_unit_of_z(run):
    scan("in.laz", crs="EPSG:26917+6360", points=X / [1, 1, FOOT])
    assert run("-o out.laz --object-table things.csv")[0] == 0
    assert np.nanquantile(abs(laspy.read("out.laz")["HeightAboveGround"] * FOOT - HEIGHTS), 0.95) < 0.15
    house = rows_of("things.csv")[0]
    assert (house["unit"], float(house["height"])) == ("metre", pytest.approx(8, abs=0.2))
    assert float(house["centre_z"]) * FOOT == pytest.approx(X[HEIGHTS == 0, 2].mean(), abs=3)


@pytest.mark.parametrize("output", ["out.csv", "out.ply", "out.parquet"])
def test_other_formats_hold_them_and_read_back_as_points(run, output):
    assert run(f"-o {output} --objects")[0] == 0
    np.testing.assert_allclose(read_points(output), X, atol=1e-3, rtol=0)
    assert all(name.encode() in Path(output).read_bytes() for name in NAMES)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o in.laz --classify", "is the input"),
        ("-o out.csv --classify", "no LAS classes"),
        ("-o out.npy --ground", "labels alone"),
        ("-o out.laz --ground --columns x,y", "three dimensions"),
        ("-o out.laz --objects --metric cosine", "cosine"),
        ("-o out.laz --object-table a.csv --segments a.csv", "two tables"),
        ("-o out.csv --object-table out.csv", "already the input or the output"),
        ("-o out.laz --object-table a.txt", "csv"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_written(run, tmp_path, options, cause):
    status, _, err = run(options)
    assert status and cause in err and [path.name for path in tmp_path.iterdir()] == ["in.laz"]


def test_a_layer_of_that_name_is_safe_with_or_without_objects(run):
    point = shapely.to_wkb(np.array([shapely.Point(0, 0)]))
    pyogrio.raw.write("out.gpkg", point, [], [], layer="objects", geometry_type="Point", crs="EPSG:32632")
    assert run("-o out.laz --outlines out.gpkg")[0] == 0
    assert "not written by mmc-gpu" in run("-o out.laz --outlines out.gpkg --objects")[2]
    assert pyogrio.raw.read("out.gpkg", layer="objects")[2].tolist() == point.tolist()


def test_a_new_file_can_be_classified_from_python(tmp_path):
    write_labels(tmp_path / "new.las", X, np.zeros(len(X)), ground=HEIGHTS == 0, classify=True)
    assert np.array_equal(laspy.read(tmp_path / "new.las").classification, 1 + (HEIGHTS == 0))
    with pytest.raises(ValueError, match="needs ground"):
        write_labels(tmp_path / "new.las", X, np.zeros(len(X)), classify=True)
    with pytest.raises(FileError, match="no LAS classes"):
        write_labels(tmp_path / "new.ply", X, np.zeros(len(X)), ground=HEIGHTS == 0, classify=True)
