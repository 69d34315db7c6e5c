"""The table, the outlines and the extra dimensions, as files."""

import csv
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from mmc_gpu import MultiManifoldClustering
from mmc_gpu.cli import main
from mmc_gpu.io import FileError, read_points, write_labels, write_outlines, write_segments
from tests.io.las_files import points_of
from tests.shapes.scenes import UTM, site

laspy, pyogrio, pyproj, shapely = map(pytest.importorskip, ["laspy", "pyogrio", "pyproj", "shapely"])

X = site(500).round(4)
EXTRAS = ["Probability", "Residual", "NormalX", "NormalY", "NormalZ"]


@pytest.fixture(scope="module")
def model():
    return MultiManifoldClustering(device="cpu").fit(X)


def scan(path, crs=None, points=X):
    las = laspy.create(point_format=6)
    las.header.scales, las.header.offsets = [1e-4] * 3, points[0]
    if crs:
        las.header.add_crs(pyproj.CRS(crs))
    las.x, las.y, las.z = points.T
    las.write(path)
    return path


def layer(path, name):
    about, _, shapes, columns = pyogrio.raw.read(path, layer=name)
    return dict(zip(about["fields"], columns, strict=True)), shapely.from_wkb(shapes), about["crs"]


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def cluster(*arguments):
    return main(["cluster", "--device", "cpu", *map(str, arguments)])


def test_the_layers_hold_the_table_and_the_geometry(model, tmp_path):
    write_outlines(path := tmp_path / "a.gpkg", model.segments_, model.outlines_)
    write_segments(tmp_path / "a.csv", model.segments_)
    (surfaces, polygons, _), (curves, lines, _) = layer(path, "surfaces"), layer(path, "curves")
    assert list(surfaces) == list(curves) == list(rows_of(tmp_path / "a.csv")[0])
    assert [*surfaces["shape"], *curves["shape"]] == ["plane", "cylinder", "sphere", "catenary"]
    np.testing.assert_array_equal(surfaces["radius"], model.segments_["radius"][:3])
    assert shapely.equals_identical(np.r_[polygons, lines], model.outlines_).all()
    assert pyogrio.list_layers(path).tolist() == [
        ["surfaces", "MultiPolygon Z"],
        ["curves", "MultiLineString Z"],
    ]


@pytest.mark.parametrize(
    "crs", ["EPSG:25832", "EPSG:25832+5941", "+proj=tmerc +lon_0=9.5 +ellps=GRS80", None]
)
def test_outlines_have_the_inputs_coordinate_system(crs, tmp_path):
    source, path = scan(tmp_path / "in.laz", crs), tmp_path / "a.gpkg"
    assert cluster(source, "-o", tmp_path / "out.laz", "--outlines", path) == 0
    _, polygons, stated = layer(path, "surfaces")
    assert pyproj.CRS(stated).equals(crs) if crs else stated is None
    assert polygons[0].bounds == pytest.approx([*UTM[:2], *UTM[:2] + 2], abs=0.05)


def test_heights_go_back_into_their_own_unit(tmp_path):
    foot = 1200 / 3937
    source = scan(tmp_path / "in.las", "EPSG:26910+6360", X / [1, 1, foot])
    reports = "--outlines", tmp_path / "a.gpkg", "--segments", tmp_path / "a.csv"
    assert cluster(source, "-o", tmp_path / "out.las", *reports) == 0
    (fields, polygons, _), ball = layer(tmp_path / "a.gpkg", "surfaces"), rows_of(tmp_path / "a.csv")[2]
    assert shapely.get_coordinates(polygons[0], include_z=True)[:, 2] == pytest.approx(
        UTM[2] / foot, abs=0.01
    )
    assert float(ball["centre_z"]) == fields["centre_z"][2] == pytest.approx((UTM[2] + 2) / foot, abs=0.01)
    assert float(ball["radius"]) == pytest.approx(0.2, rel=0.01)


@pytest.mark.parametrize("name", ['it\'s "a"; DROP TABLE curves.gpkg', "a.zip!b.GPKG", "tak på 50% ?.gpkg"])
def test_a_name_is_only_a_name(name, model, tmp_path):
    write_outlines(tmp_path / name, model.segments_, model.outlines_)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    with closing(sqlite3.connect(tmp_path / name)) as database:
        assert database.execute("SELECT shape, radius FROM curves").fetchall() == [("catenary", None)]


def test_writing_again_replaces_our_layers_and_keeps_the_users(model, tmp_path):
    path, mark = tmp_path / "a.gpkg", shapely.to_wkb([shapely.Point(1, 2)])
    pyogrio.raw.write(path, mark, [], [], layer="marks", geometry_type="Point", crs="EPSG:25832")
    for count in (4, 0, 1):
        write_outlines(path, model.segments_[:count], model.outlines_[:count])
    assert [len(layer(path, name)[1]) for name in ("marks", "surfaces", "curves")] == [1, 1, 0]


def edit(path, statement):
    """Through SQLite alone, which lacks the functions that GDAL's triggers call."""
    with closing(sqlite3.connect(path)) as database, database:
        for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            database.execute(f'DROP TRIGGER "{name}"')
        database.executescript(statement)


def assert_refused_before_the_fit(path, name, monkeypatch, capsys):
    before, source = path.read_bytes(), scan(path.with_name("in.las"))
    monkeypatch.setattr(MultiManifoldClustering, "fit", lambda *_: pytest.fail("clustered"))
    assert cluster(source, "-o", path.with_name("out.las"), "--outlines", path) == 1
    assert f"layer {name!r} was not written by mmc-gpu" in capsys.readouterr().err
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["surfaces", "curves", "Surfaces", "CURVES"])
def test_a_users_layer_of_the_same_name_is_kept(name, tmp_path, monkeypatch, capsys):
    path, plot = tmp_path / "a.gpkg", shapely.to_wkb([shapely.box(0, 0, 7, 9)])
    pyogrio.raw.write(
        path, plot, [np.ones(1)], ["area"], layer=name, geometry_type="Polygon", crs="EPSG:25832"
    )
    assert_refused_before_the_fit(path, name, monkeypatch, capsys)


@pytest.mark.parametrize(
    "statement",
    [
        "ALTER TABLE surfaces ADD COLUMN owner TEXT",
        "UPDATE surfaces SET shape = 'roof' WHERE fid = 1",
        "UPDATE surfaces SET geom = (SELECT geom FROM surfaces WHERE fid = 2) WHERE fid = 1",
        "INSERT INTO surfaces (label) VALUES (99)",
    ],
)
def test_a_users_edits_to_our_layer_are_kept(statement, model, tmp_path, monkeypatch, capsys):
    write_outlines(path := tmp_path / "a.gpkg", model.segments_, model.outlines_)
    edit(path, statement)
    assert_refused_before_the_fit(path, "surfaces", monkeypatch, capsys)


def test_our_layers_without_a_checksum_are_replaced(model, tmp_path):
    write_outlines(path := tmp_path / "a.gpkg", model.segments_, model.outlines_)
    later = "taper", "flatness", "tolerance", "fit", "unit"
    dropped = "".join(
        f"ALTER TABLE {name} DROP COLUMN {new};" for name in ("surfaces", "curves") for new in later
    )
    edit(path, dropped + "UPDATE gpkg_contents SET description = ''")
    write_outlines(path, model.segments_[:1], model.outlines_[:1])
    assert layer(path, "surfaces")[0]["unit"].tolist() == ["unknown"]


def test_columns_that_are_the_files_own_places_keep_its_system(tmp_path):
    source, path = scan(tmp_path / "in.las", "EPSG:25832"), tmp_path / "a.gpkg"
    for columns, stated in [("x,y,z", "EPSG:25832"), ("y,x,z", None)]:
        assert cluster(source, "-o", tmp_path / "a.npy", "--outlines", path, "--columns", columns) == 0
        assert layer(path, "surfaces")[2] == stated


@pytest.mark.parametrize(
    ("existing", "message"), [("a.gpkg", "no GeoPackage"), ("a.gpkg-wal", "open in another")]
)
def test_a_file_that_would_be_harmed_is_refused(existing, message, model, tmp_path):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(FileError, match=message):
        write_outlines(tmp_path / "a.gpkg", model.segments_, model.outlines_)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_another_database_is_not_overwritten(model, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a.gpkg")) as database:
        database.execute("CREATE TABLE mine (value)")
    before = path.read_bytes()
    with pytest.raises(FileError, match="no GeoPackage"):
        write_outlines(path, model.segments_, model.outlines_)
    assert path.read_bytes() == before


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_geopackage_is_left_for_repair(model, tmp_path):
    write_outlines(path := tmp_path / "a.gpkg", model.segments_, model.outlines_)
    path.write_bytes(before := path.read_bytes()[:5000])
    with pytest.raises(FileError, match="corrupt"):
        write_outlines(path, model.segments_, model.outlines_)
    assert path.read_bytes() == before


def test_directions_have_no_outlines(tmp_path):
    with pytest.raises(SystemExit, match="2"):
        cluster(
            scan(tmp_path / "in.las"),
            "-o",
            tmp_path / "a.npy",
            "--outlines",
            tmp_path / "a.gpkg",
            "--metric",
            "cosine",
        )
    with pytest.raises(ValueError, match="cosine"):
        _ = MultiManifoldClustering(2, metric="cosine", device="cpu").fit(X[:300] - UTM).outlines_


def test_outlines_of_an_embedding_are_refused_before_any_work(tmp_path, capsys):
    np.save(tmp_path / "in.npy", np.random.default_rng(0).normal(size=(50, 9)))
    assert cluster(tmp_path / "in.npy", "-o", tmp_path / "out.npy", "--outlines", tmp_path / "a.gpkg") == 1
    assert "two or three dimensions" in capsys.readouterr().err and len(list(tmp_path.iterdir())) == 1


def columns_of(path):
    if path.suffix == ".csv":
        table = np.genfromtxt(path, delimiter=",", names=True)
        return [table[name] for name in EXTRAS]
    if path.suffix == ".ply":
        vertices = pytest.importorskip("plyfile").PlyData.read(path)["vertex"]
        return [vertices[name] for name in (*EXTRAS[:2], "nx", "ny", "nz")]
    return [laspy.read(path)[name] for name in EXTRAS]


@pytest.mark.parametrize("is_copy", [True, False])
@pytest.mark.parametrize("suffix", [".las", ".laz", ".ply", ".csv"])
def test_extra_dimensions_are_written_and_the_points_read_back(suffix, is_copy, model, tmp_path):
    path, source = tmp_path / f"out{suffix}", scan(tmp_path / "in.las") if is_copy else None
    extras = {name: getattr(model, f"{name}_") for name in ("probabilities", "residuals", "normals")}
    write_labels(path, X, model.labels_, source=source, color=True, **extras)
    np.testing.assert_allclose(
        np.transpose(columns_of(path)), np.column_stack(list(extras.values())), rtol=1e-6
    )
    np.testing.assert_allclose(read_points(path), X, atol=1e-4, rtol=0)


def test_extra_dimensions_replace_ours_and_keep_the_users(tmp_path):
    las = laspy.read(path := scan(tmp_path / "in.las"))
    las.add_extra_dim(laspy.ExtraBytesParams("Residual", "f4"))
    las.Residual, las.classification = np.arange(len(X)), np.arange(len(X)) % 50 > 0
    las.write(path)
    before = points_of(path)
    for _ in range(2):
        assert cluster(path, "-o", path, "--extra-dims", "--classes", "1") == 0
    after = laspy.read(path)
    assert list(after.point_format.extra_dimension_names) == ["Residual_original", "ClusterID", *EXTRAS]
    assert (points_of(path)[:, : before.shape[1]] == before).all()
    assert np.isnan(after.Residual[::50]).all() and not after.Probability[::50].any()
    assert np.nanmedian(after.Residual) < 0.003 and np.median(after.NormalZ[after.ClusterID == 0]) > 0.999


@pytest.mark.parametrize(
    ("name", "extras", "message"),
    [
        ("a.npy", {"residuals": X[:, 0]}, "labels alone"),
        ("a.csv", {"residuals": X[1:, 0]}, "one residual for each"),
        ("a.csv", {"normals": X[:, :2]}, "normals of shape"),
    ],
)
def test_extra_dimensions_that_do_not_fit_are_refused(name, extras, message, tmp_path):
    with pytest.raises((FileError, ValueError), match=message):
        write_labels(tmp_path / name, X, np.zeros(len(X)), **extras)
    assert not list(tmp_path.iterdir())
