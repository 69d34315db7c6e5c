"""Tiled runs on a real local cluster of two worker processes."""

import os
import signal

import numpy as np
import psutil
import pytest

import mmc_gpu
from mmc_gpu import datasets
from mmc_gpu.cli import main
from mmc_gpu.io import FileError, read_points, write_labels
from tests.shapes import scenes
from tests.tiling.town import POINTS, QUARTER, TRUTH, run

tiled = pytest.importorskip("mmc_gpu.distributed", exc_type=ImportError)
dask_array, distributed, laspy, pyproj = map(
    pytest.importorskip, ["dask.array", "distributed", "laspy", "pyproj"]
)


@pytest.fixture(scope="module")
def finished(client, survey, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return folder, run(client, survey, folder)


@pytest.fixture
def small(tmp_path):
    """Two files, for tests that change their input."""
    points = datasets.town(6000)[0]
    for name, half in zip(("a.laz", "b.laz"), np.split(points, 2), strict=True):
        write_labels(tmp_path / name, half, np.zeros(len(half)))
    return [tmp_path / "a.laz", tmp_path / "b.laz"]


def labels_in(folder):
    return np.concatenate([laspy.read(path).ClusterID for path in sorted(folder.glob("*.la?"))])


def stamps(paths):
    return {path.name: path.stat().st_mtime_ns for path in paths}


def test_ids_are_global_and_as_good_as_in_one_piece(survey, finished):
    folder, summary = finished
    labels, whole = labels_in(folder), mmc_gpu.cluster(POINTS, device="cpu")
    faces = np.where(TRUTH > 0, TRUTH, -1)
    assert summary.pieces >= 6
    assert datasets.accuracy(faces, labels) > max(0.85, datasets.accuracy(faces, whole) - 0.01)
    assert np.mean(labels[TRUTH == 0] == 0) > 0.95
    straddling = [face for face in np.unique(faces)[1:] if len(set(QUARTER[faces == face])) > 2]
    assert straddling and datasets.accuracy(np.where(np.isin(faces, straddling), faces, -1), labels) > 0.85

    sizes = np.bincount(labels[labels >= 0])
    assert (np.diff(sizes) <= 0).all() and sizes[-1] > 0
    assert (summary.points, summary.clusters, summary.clutter) == (
        len(labels),
        len(sizes),
        np.sum(labels < 0),
    )
    for path in survey:
        assert np.array_equal(read_points(folder / path.name), read_points(path))
    assert {path.name for path in (folder / ".mmc-gpu").glob("*/*")} == {"finished.json", "lock", "outputs"}


@pytest.mark.parametrize(("per_metre", "gap", "piece"), [(1.5, 0, 8000), (4, 10, 26_000)])
def test_sparse_wires_over_dense_ground_stay_whole(client, tmp_path, per_metre, gap, piece):
    rng = np.random.default_rng(0)
    along = rng.uniform(-100, 100, int(400 * per_metre))
    along = along[np.abs(along) > gap / 2]  # where the first cut falls
    wire = np.arange(len(along)) % 2
    wires = np.c_[along, 10 * wire - 5, 15 + 5 * (along / 100) ** 2]
    points = np.r_[wires, rng.uniform([-100, -6, 0], [100, 6, 0], (100_000, 3))]
    points += rng.normal(0, 0.02, points.shape)
    write_labels(tmp_path / "a.las", points, np.zeros(len(points)))
    run(client, [tmp_path / "a.las"], tmp_path / "out", piece_size=piece, segments=tmp_path / "a.csv")
    assert datasets.accuracy(wire, labels_in(tmp_path / "out")[: len(wire)]) > 0.99
    whole = mmc_gpu.MultiManifoldClustering(device="cpu").fit(read_points(tmp_path / "a.las")).segments_
    table = np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True)
    for measure in ("sag", "length"):
        assert np.sort(table[measure][1:]) == pytest.approx(np.sort(whole[measure][1:]), rel=0.01)


def test_a_survey_takes_its_system_from_a_file_that_states_one(client, small, tmp_path):
    stated = laspy.read(small[1])
    stated.header.add_crs(pyproj.CRS(2227))
    stated.write(small[1])
    run(client, small, tmp_path / "out", outlines=tmp_path / "a.gpkg")
    assert (
        pytest.importorskip("pyogrio").read_info(tmp_path / "a.gpkg", layer="surfaces")["crs"] == "EPSG:2227"
    )


def test_a_worker_killed_in_mid_run_loses_nothing(client, survey, finished, tmp_path):
    class KillOneWorker(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing" and str(key).startswith("cluster") and any(tmp_path.rglob("labels-*")):
                try:
                    (tmp_path / "killed").touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    before = set(client.run(os.getpid).values())
    client.register_plugin(KillOneWorker(), name="killer")
    summary = run(client, survey, tmp_path / "out")
    client.wait_for_workers(2, timeout=60)
    client.unregister_worker_plugin("killer")
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert summary == finished[1] and np.array_equal(labels_in(tmp_path / "out"), labels_in(finished[0]))


def test_an_interrupted_run_resumes_without_repeating_work(client, survey, finished, tmp_path, monkeypatch):
    def interrupt_at(target):
        def interrupt(*arguments):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(target, interrupt)
            run(client, survey, tmp_path)
        return stamps(path for path in tmp_path.rglob("*.*") if path.is_file())

    routed = interrupt_at("mmc_gpu.distributed._run._by_piece")
    assert "routed-0.npy" in routed and not list(tmp_path.glob("*.la?"))
    written = interrupt_at("mmc_gpu.distributed._store.Store.finish")
    assert routed.items() <= written.items()
    (tmp_path / "b.laz").unlink()
    again = interrupt_at("mmc_gpu.distributed._store.Store.finish")
    redone = {name for name in written if again[name] != written[name]}
    assert redone == {"b.laz", "wrote-b.laz.npy", "first-segment.npy", "ids.npy", "cluster-sizes.npy"}
    assert run(client, survey, tmp_path) == finished[1]
    assert np.array_equal(labels_in(tmp_path), labels_in(finished[0]))


def test_a_finished_run_is_repeated_only_if_something_changed(client, small, tmp_path):
    out = tmp_path / "out"
    assert run(client, small, out).timings
    assert not run(client, small[::-1], out).timings
    (out / "a.laz").unlink()
    assert run(client, small, out).timings and (out / "a.laz").exists()
    write_labels(small[1], read_points(small[1])[:2000], np.zeros(2000))
    assert run(client, small, out).points == len(labels_in(out)) == 5000
    assert run(client, small, out, classes=[6]).left_out == 5000 and (labels_in(out) == -1).all()
    assert len(list((out / ".mmc-gpu").glob("*/"))) == 1


def test_a_corrupt_file_is_named_and_nothing_is_written(client, small, tmp_path):
    content = small[1].read_bytes()
    small[1].write_bytes(content[:247] + (9000).to_bytes(8, "little") + content[255:])  # the count of points
    with pytest.raises(FileError, match=r"b\.laz: truncated"):
        run(client, small, tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".mmc-gpu"]


def test_one_coordinate_system_may_be_spelled_two_ways_but_two_are_refused(client, small, tmp_path):
    def state(path, epsg, point_format):
        cloud = laspy.convert(laspy.read(path), point_format_id=point_format)
        cloud.header.add_crs(pyproj.CRS(epsg))
        cloud.write(path)

    state(small[0], 32632, point_format=6)  # as WKT
    state(small[1], 32632, point_format=1)  # as GeoTIFF keys
    assert run(client, small, tmp_path / "same").points == 6000
    state(small[1], 32633, point_format=1)
    with pytest.raises(FileError, match=r"a\.laz and .*b\.laz have different coordinate systems"):
        run(client, small, tmp_path / "different")
    assert not (tmp_path / "different").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.laz b.laz -o out -k 5", "Leave out -k"),
        ("a.laz -o out --metric cosine", "Tiling is for 2-D or 3-D spatial data"),
        ("vectors.npy -o out", "Tiling is for 2-D or 3-D spatial data"),
        ("a.laz other/A.las -o out", "same base name"),
        ("a.laz absent.laz -o out", "absent.laz: cannot be read"),
        ("a.laz b.laz -o .", "would be overwritten"),
        ("a.laz -o out.laz", "is a folder, not a file"),
        ("a.laz -o out --piece-size 10", "too small"),
    ],
)
def test_mistakes_are_refused_before_a_cluster_starts(small, tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tiled.LocalWorkers, "start", lambda *_: pytest.fail("started a cluster"))
    assert main(["cluster", "--tiled", *arguments.split()]) == 1
    assert cause in capsys.readouterr().err
    assert sorted(tmp_path.iterdir()) == small


def test_the_command_starts_a_cluster_or_uses_one(client, small, tmp_path, capsys):
    command = ["cluster", *map(str, small), "--device", "cpu", "--color", "-o"]
    assert main([*command, str(tmp_path / "remote"), "--scheduler", client.scheduler.address]) == 0
    assert "6,000" in capsys.readouterr().out
    reports = ["--segments", str(tmp_path / "local" / "all.csv"), "--outlines", str(tmp_path / "all.gpkg")]
    assert main([*command, str(tmp_path / "local"), "--tiled", "--workers", "1", *reports]) == 0
    assert len(table_in(tmp_path / "local" / "all.csv")) == labels_in(tmp_path / "local").max() + 1
    assert (tmp_path / "all.gpkg").stat().st_size
    assert np.array_equal(labels_in(tmp_path / "local"), labels_in(tmp_path / "remote"))
    assert laspy.read(tmp_path / "local" / "a.laz").red.any()


def test_the_local_cluster_listens_on_loopback_only(client):
    processes = map(psutil.Process, [os.getpid(), *client.run(os.getpid).values()])
    listening = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert len(listening) >= 3 and set(listening) == {"127.0.0.1"}


def test_a_piece_of_pure_canopy_is_clutter(client, tmp_path):
    points = np.random.default_rng(0).random((16_000, 3))
    points[:4000] = points[:4000] * [1, 1, 0] + [1.5, 0, 0]
    X = dask_array.from_array(points)
    labels = tiled.cluster_array(X, tmp_path, client=client, piece_size=5000, device="cpu").compute(
        scheduler="sync"
    )
    assert np.mean(labels[:4000] == 0) > 0.99 and np.mean(labels[4000:] < 0) > 0.9


def test_a_dask_array(client, tmp_path):
    points, truth = datasets.make("three_lines", 30_000)
    points[:3] = np.nan
    X = dask_array.from_array(points, chunks=((12_000, 0, 18_000), 1))
    labels = tiled.cluster_array(X, tmp_path, client=client, piece_size=8000, device="cpu")
    assert labels.chunks == X.chunks[:1] and labels.dtype == np.int32
    labels = labels.compute(scheduler="sync")
    assert (labels[:3] == -1).all() and datasets.accuracy(truth, labels) > 0.97
    with pytest.raises(ValueError, match="Tiling is for 2-D or 3-D spatial data"):
        tiled.cluster_array(dask_array.ones((100, 64)), tmp_path, client=client)


def table_in(path):
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="ascii")


def test_a_roof_that_straddles_files_is_one_row_and_one_polygon(client, survey, finished, tmp_path):
    pyogrio, shapely = map(pytest.importorskip, ["pyogrio", "shapely"])
    reports = {"segments": tmp_path / "all.csv", "outlines": tmp_path / "all.gpkg"}
    run(client, survey, tmp_path / "out", **reports)
    labels, table = labels_in(tmp_path / "out"), table_in(reports["segments"])
    assert (labels == labels_in(finished[0])).all()
    assert table["label"].tolist() == list(range(labels.max() + 1))
    assert (table["size"] == np.bincount(labels[labels >= 0])).all()
    _, _, shapes, (named,) = pyogrio.raw.read(reports["outlines"], layer="surfaces", columns=["label"])
    outlines = dict(zip(named, shapely.from_wkb(shapes), strict=True))
    assert len(outlines) == len(named) == (table["dimension"] != 1).sum()

    roofs = table[(table["shape"] == "plane") & (table["slope"] < 60) & (table["size"] > 300)]
    roofs = roofs[roofs["label"] > 0]  # the ground is flat for its size
    straddling, errors = [row for row in roofs if np.ptp(QUARTER[labels == row["label"]])], []
    assert len(straddling) >= 5
    for row in straddling:
        own, outline = labels == row["label"], outlines[row["label"]]
        face = POINTS[np.bincount(TRUTH[own] + 1).argmax() - 1 == TRUTH]
        upright = abs(np.linalg.eigh(np.cov(face.T))[1][2, 0])
        hull = shapely.MultiPoint(face[:, :2]).convex_hull  # every face is convex
        # By Efron's identity, a hull lacks as much of the area as its corners are of the points.
        area = hull.area / upright / (1 - len(hull.exterior.coords) / len(face))
        errors.append(row["area"] / area - 1)
        assert [row[f"centroid_{axis}"] for axis in "xyz"] == pytest.approx(
            POINTS[own].mean(axis=0), abs=0.01
        )
        assert row["slope"] == pytest.approx(np.degrees(np.arccos(upright)), abs=0.2)
        assert len(outline.geoms) == 1 and (outline & hull).area > 0.85 * (outline | hull).area
    assert np.abs(errors).max() < 0.1 and abs(np.mean(errors)) < 0.03


def test_a_wire_through_many_pieces_has_one_sag(client, tmp_path):
    points, curve = scenes.wire(0, 300, 1500, 0.5, n=60_000)
    write_labels(tmp_path / "a.laz", scenes.placed(points, 0), np.zeros(len(points)))
    assert run(client, [tmp_path / "a.laz"], tmp_path / "out", segments=tmp_path / "a.csv").pieces > 2
    row = np.atleast_1d(table_in(tmp_path / "a.csv"))[0]
    assert row["shape"] == "catenary" and row["sag"] == pytest.approx(np.ptp(curve[:, 2]), rel=0.01)


def test_a_survey_of_clutter_has_empty_reports(client, small, tmp_path):
    reports = {"segments": tmp_path / "a.csv", "outlines": tmp_path / "a.gpkg"}
    run(client, small, tmp_path / "out", min_cluster_size=10_000, **reports)
    assert len(reports["segments"].read_text().splitlines()) == 1
    assert pytest.importorskip("pyogrio").read_info(reports["outlines"], "surfaces")["features"] == 0


def test_a_finished_survey_gains_its_table_when_asked_again(client, small, tmp_path):
    summary = run(client, small, tmp_path / "out")
    for name in ("a.csv", "b.csv"):
        run(client, small, tmp_path / "out", segments=tmp_path / name)
        assert len(table_in(tmp_path / name)) == summary.clusters
