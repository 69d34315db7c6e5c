"""A labelled copy of a LAS or LAZ file keeps everything."""

import struct
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmc_gpu.io import FileError, _las_output, read_points, write_labels
from mmc_gpu.io._las_output import Additions
from mmc_gpu.io._write import check_output
from tests.io.las_files import (
    POINT_BYTES,
    Parts,
    descriptor,
    extra_bytes,
    points_of,
    random_points,
    record,
    records_of,
)

laspy = pytest.importorskip("laspy")
lazrs = pytest.importorskip("lazrs")

WAVES = record(b"LASF_Spec", 65535, bytes(range(256)) * 4, extended=True)
OURS = descriptor(b"ClusterID", 6, description=b"Cluster, or -1 for none")
# laspy parses these, and writes them back in its own way.
PARSED = [(b"LASF_Projection", 2111), (b"LASF_Projection", 34737), (b"LASF_Spec", 0), (b"LASF_Spec", 100)]


def label(source, output, count=40, first=0, **options):
    labels = np.arange(count, dtype=np.int32) - 1 + first
    write_labels(output, np.zeros((count, 3)), labels, source=source, **options)
    return labels


@st.composite
def las_parts(draw):
    minor = draw(st.sampled_from([4, 3, 2, 1, 0]))
    point_format = draw(st.integers(0, [1, 1, 3, 5, 10][minor]))
    kinds = st.sampled_from([*PARSED, (b"sixteen letters!", 1)])
    others = st.lists(st.tuples(kinds, st.binary(max_size=40)), max_size=3)
    vlrs = [record(*kind, data) for kind, data in draw(others)]
    evlrs = [record(*kind, data, extended=True) for kind, data in draw(others)] if minor == 4 else []
    described = draw(st.integers(0, 2))
    for number in range(described):
        extended = minor == 4 and number == described - 1 and draw(st.booleans())
        (evlrs if extended else vlrs).append(extra_bytes(descriptor(b"n%d" % number, 3), extended=extended))
    points = random_points(draw(st.integers(0, 40)), point_format, 2 * described + draw(st.integers(0, 40)))
    waveforms = WAVES if minor >= 3 and draw(st.booleans()) else b""
    return Parts(
        minor, point_format, points, vlrs, evlrs, waveforms, *(draw(st.binary(max_size=9)) for _ in "abc")
    )


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(las_parts(), st.lists(st.sampled_from(["a.las", "a.laz", "b.laz"]), min_size=1, max_size=3))
def test_any_chain_of_copies_changes_nothing_but_the_labels(tmp_path_factory, parts, names):
    def untouched(records):
        return [r for r in records if r[2:20] != extra_bytes()[2:20] and b"laszip encoded" not in r]

    folder = tmp_path_factory.mktemp("chain")
    path = parts.save(folder / "a.las")
    before, (count, width) = path.read_bytes(), parts.points.shape
    for first, name in enumerate(names):
        labels, path = label(path, folder / name, count, first), folder / name
    after, points = path.read_bytes(), points_of(path)

    assert np.array_equal(points[:, :width], parts.points)
    assert points[:, width:].tobytes() == labels.tobytes()
    vlrs, evlrs, waveforms = records_of(after)
    assert untouched(vlrs) == untouched(parts.vlrs) and waveforms == parts.waveforms
    assert evlrs == untouched(records_of(before)[1])
    size, start = struct.unpack_from("<HI", after, 94)
    assert after[size + sum(map(len, vlrs)) : start] == parts.padding and after.endswith(parts.trailer)
    pointers = {*range(96, 107), *range(227, [227, 227, 227, 235, 247][parts.minor])}
    assert {at for at in range(size) if before[at] != after[at]} <= pointers
    if count:
        assert np.array_equal(laspy.read(path).ClusterID, labels)
        assert np.array_equal(read_points(path, columns="ClusterID")[:, 0], labels)


@pytest.mark.parametrize("point_format", [1, 4, 5, 9, 10])
def test_points_are_exact_across_blocks_with_either_encoder(tmp_path, monkeypatch, point_format):
    monkeypatch.setattr(_las_output, "CHUNK", 30_000)
    points = np.tile(random_points(101, point_format), (500, 1))
    label(Parts(4, point_format, points).save(tmp_path / "in.las"), tmp_path / "out.laz", len(points))
    assert np.array_equal(points_of(tmp_path / "out.laz")[:, :-4], points)
    assert (
        laspy.read(tmp_path / "out.laz").points.array.tobytes() == points_of(tmp_path / "out.laz").tobytes()
    )


@pytest.mark.parametrize(("minor", "point_format"), [(0, 0), (1, 1), (3, 4), (4, 6), (4, 9)])
def test_colour_moves_no_other_field(tmp_path, minor, point_format):
    source = Parts(minor, point_format, random_points(40, point_format, 3)).save(tmp_path / "in.las")
    label(source, tmp_path / "out.laz", color=True)
    before, after = laspy.read(source).points.array, laspy.read(tmp_path / "out.laz")
    assert all(before[name].tobytes() == after.points.array[name].tobytes() for name in before.dtype.names)
    assert after.header.version.minor == max(minor, 2) and after.red[0] == 185 * 257


@pytest.mark.parametrize("length", [1, 8, 16, 24, 31, 255, 256, 1000])
def test_undescribed_bytes_of_any_length(tmp_path, length):
    points = random_points(40, 3, length)
    labels = label(Parts(2, 3, points).save(tmp_path / "in.las"), tmp_path / "out.laz")
    assert np.array_equal(points_of(tmp_path / "out.laz")[:, :-4], points)
    assert np.array_equal(laspy.read(tmp_path / "out.laz").ClusterID, labels)


def test_an_untyped_field_that_laspy_misreads_is_no_obstacle(tmp_path):
    path = Parts(4, 6, random_points(40, 6, 8), [extra_bytes(descriptor(b"raw", 0, 8))]).save(
        tmp_path / "a.las"
    )
    labels = label(path, path)
    assert np.array_equal(read_points(path, columns="ClusterID")[:, 0], labels)


def test_names_from_every_record_are_gathered_in_the_first(tmp_path):
    names = [descriptor(b"a", 1), descriptor(b"b", 23, 1, b"\xe9"), descriptor(b"c", 10)]
    stale, superseded = (record(b"LASF_Spec", number, descriptor(b"gone", 30)) for number in (4, 7))
    vlrs = [stale, extra_bytes(names[0]), extra_bytes(*names[:2])]
    path = Parts(4, 6, random_points(40, 6, 15), vlrs, [extra_bytes(names[2], extended=True)]).save(
        tmp_path / "a.las"
    )
    for _ in range(2):
        label(path, path)
        assert records_of(path.read_bytes())[:2] == ([extra_bytes(*names, OURS), superseded], [])


@pytest.mark.parametrize(("data_type", "size"), [(1, 1), (6, 4), (8, 8), (10, 8)])
def test_someone_elses_cluster_id_is_kept_under_another_name(tmp_path, data_type, size):
    points = random_points(40, 6, size)
    path = Parts(4, 6, points, [extra_bytes(descriptor(b"ClusterID", data_type))]).save(tmp_path / "a.las")
    label(path, path)
    labels, cloud = label(path, path, first=5), laspy.read(path)
    assert list(cloud.point_format.extra_dimension_names) == ["ClusterID_original", "ClusterID"]
    assert cloud.ClusterID_original.tobytes() == points[:, 30:].tobytes()
    assert np.array_equal(cloud.ClusterID, labels)


def test_an_earlier_label_is_replaced_where_it_stands(tmp_path):
    points = random_points(40, 6, 6)
    path = Parts(4, 6, points, [extra_bytes(OURS, descriptor(b"later", 3))]).save(tmp_path / "a.las")
    points[:, 30:34] = label(path, path)[:, None].view(np.uint8)
    assert np.array_equal(points_of(path), points)


def test_a_point_with_no_room_for_a_label_is_refused_beforehand(tmp_path):
    source = Parts(4, 6, random_points(1, 6, 65533 - POINT_BYTES[6])).save(tmp_path / "in.las")
    with pytest.raises(FileError, match="no room for another dimension"):
        check_output(tmp_path / "out.las", source, Additions())


def test_external_waveforms_follow_the_copy_and_overwrite_no_others(tmp_path):
    source = Parts(3, 4, random_points(40, 4), encoding=4).save(tmp_path / "in.las")
    (tmp_path / "in.wdp").write_bytes(WAVES)
    for name in ("out.laz", "out.laz", "in.las"):
        label(source, tmp_path / name)
    assert (tmp_path / "out.wdp").read_bytes() == (tmp_path / "in.wdp").read_bytes() == WAVES
    (tmp_path / "other.wdp").write_bytes(b"another flight")
    with pytest.raises(FileError, match=r"other\.wdp: holds other waveforms"):
        check_output(tmp_path / "other.las", source, Additions())


def test_an_index_that_lastools_appended_is_still_found(tmp_path):
    path, index = tmp_path / "a.laz", record(b"LAStools", 30, b"LASX", extended=True)
    label(Parts(2, 1, random_points(40, 1)).save(tmp_path / "a.las"), path)
    data = bytearray(path.read_bytes())
    pointer = data.index(b"laszip encoded") + 52 + 16
    struct.pack_into("<qq", data, pointer, 1, len(data))
    path.write_bytes(data + index)
    label(path, path, first=10**9)
    count, start = struct.unpack_from("<qq", path.read_bytes(), pointer)
    assert (count, path.read_bytes()[start:]) == (1, index)


def save_copc(path):
    """A root, and two children on a page of their own. Their blocks are not in the order of the entries."""
    cloud = laspy.create(point_format=6)
    cloud.x, cloud.y, cloud.z = np.random.default_rng(0).uniform(0, 4, (3, 40))
    cloud.write(path.with_name("plain.las"))
    header, points = (
        bytearray(path.with_name("plain.las").read_bytes()[:375]),
        points_of(path.with_name("plain.las")),
    )
    laz = lazrs.LazVlr.new_for_compression(6, 0, True)
    vlrs = record(b"copc", 1, bytes(160), description=b"") + record(
        b"laszip encoded", 22204, laz.record_data()
    )
    stream = BytesIO()
    start = stream.write(header + vlrs)
    compressor = lazrs.ParLasZipCompressor(stream, laz)
    compressor.compress_chunks([block.ravel() for block in np.split(points, [7, 20])])
    compressor.done()
    data = bytearray(stream.getvalue())
    stream.seek(start)
    sizes = [size for _, size in lazrs.read_chunk_table(stream, laz)]
    starts, page = start + 8 + np.cumsum([0, *sizes]), len(data) + 60
    entries = [
        (0, 0, 0, 0, starts[2], sizes[2], 20),
        (1, 0, 0, 0, page + 64, 64, -1),
        (1, 0, 0, 0, starts[0], sizes[0], 7),
        (2, 0, 0, 0, starts[1], sizes[1], 13),
    ]
    struct.pack_into("<IIB", data, 96, start, 2, 0x86)
    struct.pack_into("<QI", data, 235, len(data), 1)
    struct.pack_into("<5dQQ", data, 375 + 54, 8, 8, 8, 8, 1, page, 64)
    path.write_bytes(data + record(b"copc", 1000, b"".join(struct.pack("<4iQii", *e) for e in entries), True))


@pytest.mark.parametrize(("name", "color"), [("in.laz", False), ("out.copc.laz", True)])
def test_copc_keeps_a_working_index(tmp_path, monkeypatch, name, color):
    def levels(path, dimension):
        with laspy.CopcReader.open(path) as reader:
            return [np.asarray(reader.query(level=level)[dimension]).tolist() for level in range(3)]

    monkeypatch.setattr(_las_output, "CHUNK", 9)
    save_copc(tmp_path / "in.laz")
    before = levels(tmp_path / "in.laz", "X")
    labels = label(tmp_path / "in.laz", tmp_path / name, color=color).tolist()
    assert levels(tmp_path / name, "X") == before
    assert levels(tmp_path / name, "ClusterID") == [labels[20:], labels[:7], labels[7:20]]


@pytest.mark.parametrize("name", ["out.laz", "out.las"])
def test_copc_under_a_plain_name_is_plain(tmp_path, name):
    save_copc(tmp_path / "in.copc.laz")
    labels = label(tmp_path / "in.copc.laz", tmp_path / name)
    assert b"copc" not in (tmp_path / name).read_bytes()
    assert np.array_equal(laspy.read(tmp_path / name).ClusterID, labels)


def test_a_survey_keeps_waveforms_and_indexes(tmp_path):
    distributed = pytest.importorskip("distributed")
    from mmc_gpu.distributed import cluster_files

    save_copc(tmp_path / "a.copc.laz")
    (tmp_path / "plain.wdp").write_bytes(WAVES)
    sources, out = [tmp_path / "a.copc.laz", tmp_path / "plain.las"], tmp_path / "out"
    with distributed.Client(
        processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None
    ) as client:
        cluster_files(sources, out, client=client, device="cpu")
    assert (out / "plain.wdp").read_bytes() == WAVES
    with laspy.CopcReader.open(out / "a.copc.laz") as reader:
        assert len(reader.query().ClusterID) == 40
    (out / "plain.wdp").write_bytes(b"another flight")
    with pytest.raises(FileError, match="other waveforms"):
        cluster_files(sources, out)
