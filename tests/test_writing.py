import numpy as np
import pytest

from mmc_gpu import datasets
from mmc_gpu.io import FileError, _write, read_points, write_labels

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
    monkeypatch.setattr(_write, "CHUNK", 128)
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


def test_copc_gives_plain_laz(tmp_path):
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
    monkeypatch.setattr(laspy.LasWriter, "write_points", fail)
    with pytest.raises((KeyboardInterrupt, FileError)):
        write_labels(path, cloud.xyz, LABELS, source=path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == content


def test_labels_must_be_as_many_as_the_points_of_the_source(tmp_path):
    busy_las(tmp_path / "in.las", 3)
    with pytest.raises(FileError, match="holds 300 points, but there are 299 labels"):
        write_labels(tmp_path / "out.las", POINTS[1:], LABELS[1:], source=tmp_path / "in.las")
