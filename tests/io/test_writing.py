import os
import signal
import stat

import numpy as np
import pytest

from mmc_gpu import datasets
from mmc_gpu.io import FileError, _las_output, read_points, write_labels, write_segments
from mmc_gpu.io._safety import replacing

laspy = pytest.importorskip("laspy")

COUNT = 300
LABELS = np.arange(COUNT, dtype=np.int32) % 5 - 1
POINTS = datasets.town(COUNT)[0]


def busy_las(path, point_format):
    """Random bits in every dimension, odd scales and offsets, and records of its own."""
    header = laspy.LasHeader(point_format=point_format, version="1.4" if point_format > 3 else "1.2")
    header.scales, header.offsets = np.array([0.00025, 1.16e-6, 0.01]), np.array([431000.123, 5412000.7, -3])
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams("depth", "i2", "below", offsets=[1.5], scales=[0.1], no_data=[-99]),
            laspy.ExtraBytesParams("normal", "3f4"),
        ]
    )
    header.vlrs.append(laspy.VLR("surveyor", 7, "notes", b"rainy"))
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["UTM 32N",GEOGCS["WGS 84"]]'))
    noise = bytearray(np.random.default_rng(0).bytes(COUNT * header.point_format.size))
    cloud = laspy.LasData(header, laspy.PackedPointRecord.from_buffer(noise, header.point_format))
    cloud.normal = np.ones((COUNT, 3))
    if point_format > 3:
        cloud.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("surveyor", 8, "long notes", b"windy")])
    cloud.write(path)
    return laspy.read(path)


def records(cloud):
    return {(r.user_id, r.record_id): r.record_data_bytes() for r in [*cloud.vlrs, *(cloud.evlrs or [])]}


@pytest.mark.parametrize("point_format", [0, 1, 3, 6, 8])
@pytest.mark.parametrize(("suffix", "color"), [(".las", False), (".laz", False), (".laz", True)])
def test_las_output_is_the_input_bit_for_bit_plus_labels(tmp_path, monkeypatch, point_format, suffix, color):
    monkeypatch.setattr(_las_output, "CHUNK", 128)
    before = busy_las(tmp_path / "in.laz", point_format)
    write_labels(tmp_path / f"out{suffix}", before.xyz, LABELS, source=tmp_path / "in.laz", color=color)
    after = laspy.read(tmp_path / f"out{suffix}")

    assert after.ClusterID.dtype == np.int32 and np.array_equal(after.ClusterID, LABELS)
    assert after.header.are_points_compressed == (suffix == ".laz")
    assert np.array_equal(after.xyz, before.xyz)
    for name in set(before.points.array.dtype.names) - ({"red", "green", "blue"} if color else set()):
        assert after.points.array[name].tobytes() == before.points.array[name].tobytes()
    assert records(after).keys() == records(before).keys()
    for key, content in records(before).items():
        assert records(after)[key].startswith(content)
    if color:
        painted = np.column_stack([LABELS, after.red, after.green, after.blue])
        assert len(np.unique(painted, axis=0)) == len(np.unique(painted[:, 1:], axis=0)) == 5


def test_labelling_an_output_again_replaces_its_labels(tmp_path):
    path = tmp_path / "tile.laz"
    before = busy_las(path, 6)
    for labels in (LABELS, LABELS[::-1]):
        write_labels(path, before.xyz, labels, source=path)
    after = laspy.read(path)
    assert list(after.point_format.extra_dimension_names) == ["depth", "normal", "ClusterID"]
    assert np.array_equal(after.ClusterID, LABELS[::-1])


def test_a_copc_index_that_fits_nothing_is_dropped_but_not_from_the_input(tmp_path):
    cloud = busy_las(tmp_path / "in.copc.laz", 6)
    cloud.vlrs.insert(0, laspy.VLR("copc", 1, "info", bytes(160)))
    cloud.evlrs.append(laspy.VLR("copc", 1000, "hierarchy", bytes(32)))
    cloud.write(tmp_path / "in.copc.laz")
    write_labels(tmp_path / "out.laz", cloud.xyz, LABELS, source=tmp_path / "in.copc.laz")
    assert {user for user, _ in records(laspy.read(tmp_path / "out.laz"))} == {
        "surveyor",
        "LASF_Projection",
        "LASF_Spec",
    }
    with pytest.raises(FileError, match="COPC index does not match"):
        write_labels(tmp_path / "in.copc.laz", cloud.xyz, LABELS, source=tmp_path / "in.copc.laz")


@pytest.mark.parametrize("suffix", [".ply", ".csv"])
@pytest.mark.parametrize("color", [False, True])
def test_ply_and_csv_keep_double_precision_and_every_row(tmp_path, suffix, color):
    points, path = POINTS.copy(), tmp_path / f"out{suffix}"
    points[0] = np.nan
    write_labels(path, points, LABELS, color=color)
    assert np.array_equal(read_points(path), points, equal_nan=True)
    assert np.array_equal(read_points(path, columns="ClusterID")[:, 0], LABELS)
    assert read_points(path, columns="all").shape[1] == 4 + 3 * color


@pytest.mark.parametrize("unit", [1e-9, 1, 1e6])
def test_a_new_las_file_resolves_a_billionth_of_its_extent(tmp_path, unit):
    points = POINTS * unit
    points[7] = np.nan
    write_labels(tmp_path / "out.laz", points, LABELS)
    cloud = laspy.read(tmp_path / "out.laz")
    assert np.flatnonzero(cloud.withheld).tolist() == [7]
    assert np.nanmax(np.abs(cloud.xyz - points)) < 1e-7 * unit
    assert np.array_equal(cloud.ClusterID, LABELS)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_existing_file_and_nothing_else(tmp_path, monkeypatch, failure):
    def fail(*arguments):
        raise failure

    path = tmp_path / "tile.laz"
    cloud, content = busy_las(path, 3), path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((KeyboardInterrupt, FileError)):
        write_labels(path, cloud.xyz, LABELS, source=path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == content


def test_labels_must_be_as_many_as_the_points_of_the_source(tmp_path):
    busy_las(tmp_path / "in.las", 3)
    with pytest.raises(FileError, match="holds 300 points, but there are 299 labels"):
        write_labels(tmp_path / "out.las", POINTS[1:], LABELS[1:], source=tmp_path / "in.las")


MARKS = [-9999e5, 1e30, 3.4e38, -3.4e38, -np.finfo(float).max, np.inf, 2.0**31]


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(
    "marks", [*([mark] for mark in MARKS), MARKS, [-1e9] * 200], ids=lambda m: f"{m[0]}x{len(m)}"
)
def test_no_data_marks_are_withheld_and_cost_a_new_file_no_precision(tmp_path, axis, marks):
    points = POINTS.copy()
    points[: len(marks), axis] = marks
    write_labels(tmp_path / "out.laz", points, LABELS)
    cloud = laspy.read(tmp_path / "out.laz")
    assert np.flatnonzero(cloud.withheld).tolist() == list(range(len(marks)))
    points[: len(marks), axis] = points[len(marks) :, axis].min()
    assert np.abs(cloud.xyz - points).max() < 1e-6


def test_several_marks_on_a_flat_cloud(tmp_path):
    points = POINTS * [1, 1, 0]
    points[:5, 2] = 1e9, 1e10, 1e11, 1e12, 1e13
    write_labels(tmp_path / "out.las", points, LABELS)
    assert np.flatnonzero(laspy.read(tmp_path / "out.las").withheld).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("rows", "shift", "error"), [(1, -9999, 1e-5), (50, 1e6, 1e-3)], ids=["mark", "site"]
)
def test_what_a_new_file_can_reach_is_kept(tmp_path, rows, shift, error):
    points = POINTS.copy()
    points[:rows, 0] += shift
    write_labels(tmp_path / "out.laz", points, LABELS)
    cloud = laspy.read(tmp_path / "out.laz")
    assert not np.any(cloud.withheld) and np.all(np.abs(cloud.xyz - points) < [error, 1e-6, 1e-6])


def test_a_cloud_that_no_scale_can_hold_is_refused(tmp_path):
    points = POINTS.copy()
    points[:50, 0] += 1e12
    with pytest.raises(FileError, match=r"cannot hold points 1e\+12 apart"):
        write_labels(tmp_path / "out.laz", points, LABELS)
    with pytest.raises(FileError, match="no point has all its coordinates"):
        write_labels(tmp_path / "out.laz", points * [1, 1, np.nan], LABELS)


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_a_replacement_is_never_more_open_than_the_file(tmp_path, mode):
    path = tmp_path / "out.csv"
    path.touch()
    path.chmod(mode)
    with replacing(path) as stream:
        assert stat.S_IMODE(os.fstat(stream.fileno()).st_mode) & ~mode == 0
    assert stat.S_IMODE(path.stat().st_mode) == mode


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
def test_a_replacement_gives_the_groups_rights_to_no_other_group(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    path = tmp_path / "out.csv"
    path.touch()
    others = {*os.getgroups(), *([12345] if os.geteuid() == 0 else [])} - {path.stat().st_gid}
    if not others:
        pytest.skip("needs a second group")
    os.chown(path, -1, min(others))
    path.chmod(0o640)
    write_labels(path, POINTS, LABELS)
    assert (path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)) == (min(others), 0o640)
    monkeypatch.setattr(os, "chown", refuse)
    write_labels(path, POINTS, LABELS)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "name", ["6.laz", "9.laz", "6.las", "new.laz", "a.ply", "a.csv", "a.npy", "segments.csv"]
)
def test_a_write_past_a_quota_names_the_cause(tmp_path, name):
    resource = pytest.importorskip("resource")
    path, source = tmp_path / name, tmp_path / "in.las" if name[0].isdigit() else None
    if source:
        busy_las(source, int(name[0]))
    points = np.random.default_rng(0).random((COUNT if source else 5000, 3))
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with pytest.raises(FileError, match=rf"{name}: cannot be written: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
        try:
            if name == "segments.csv":
                write_segments(path, np.rec.fromarrays(points.T))
            else:
                write_labels(path, points, np.zeros(len(points)), source=source)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
    assert list(tmp_path.iterdir()) == ([source] if source else [])
