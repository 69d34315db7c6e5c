import struct
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmc_gpu.io import FileError, read_points, write_labels

laspy = pytest.importorskip("laspy")
pypcd4 = pytest.importorskip("pypcd4")

POINTS = np.array(
    [[431000.25, 5412000.5, 250.125], [431001.75, 5412002.25, -3.5], [431002.5, 5412001.75, 7.25]]
)
CLOUD = np.random.default_rng(0).normal(size=(500, 3)) + POINTS[0]


def lines(template, points=POINTS, end="\n"):
    return "".join(template.format(x=x, y=y, z=z, i=i) + end for i, (x, y, z) in enumerate(points.tolist()))


def saved(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


CLEAN = lines("{x},{y},{z}")
TEXTS = {
    "clean.csv": "x,y,z\n" + CLEAN,
    "headerless.csv": CLEAN,
    "windows.csv": "\ufeffX,Y,Z\r\n" + lines("{x},{y},{z}", end="\r\n"),
    "european.csv": "x;y;z\n" + lines("{x};{y};{z}").replace(".", ","),
    "quoted_commas.csv": "x,y,z\n" + lines('"{x}"|"{y}"|"{z}"').replace(".", ",").replace("|", ","),
    "spaced_commas.txt": lines("{x} {y} {z}").replace(".", ","),
    "titled.csv": "Survey of 12 May,,\n\nx,y,z\n" + lines("{x},{y},{z}", end="\n,,\n\n"),
    "units.csv": "Easting (m),Northing (m),Elevation [m]\nm,m,m\n" + CLEAN,
    "reordered.csv": "intensity,z,name,y,x\n" + lines('{i},{z},"wall, north",{y},{x}'),
    "latin1.csv": ("x,y,z,name\n" + lines("{x},{y},{z},Tårn")).encode("latin-1"),
    "pandas.csv": "0,1,2\n" + CLEAN,
    "indexed.csv": ",x,y,z\n" + lines("{i},{x},{y},{z}"),
    "savetxt.txt": "# i x y z\n" + lines("{i} {x:.18e} {y:.18e} {z:.18e}"),
    "cloudcompare.asc": "//X Y Z R G B\n3\n" + lines("{x} {y} {z} 1 2 3"),
    "aligned.txt": lines("  {x}   {y}\t{z} "),
    "coloured.txt": lines("{x} {y} {z} 255 0 {i}"),
    "normals.xyz": lines("{x} {y} {z} 0.6 0.8 0.5"),
    "two_scans.pts": "2\n" + lines("{x} {y} {z} -5", POINTS[:2]) + "1\n" + lines("{x} {y} {z} 9", POINTS[2:]),
    "UPPER.TSV": "X\tY\tZ\t\n" + lines("{x}\t{y}\t{z}\t"),
}
REFUSED = {
    "id_first.txt": (lines("{i} {x} {y} {z}"), "--columns"),
    "normals.txt": (lines("{x} {y} {z} 0.6 0.8 0.5"), "--columns"),
    "unnamed.csv": ("a,b,intensity\n" + CLEAN, "not named x, y, z"),
    "third_axis.csv": ("x,y,hoehe\n" + CLEAN, "not named x, y, z"),
    "twice.csv": ("x,y,z,Z\n" + lines("{x},{y},{z},0.5"), "two columns are named z"),
    "word.csv": ("x,y,z\n" + CLEAN + "1.5,oops,2.5\n", "line 5: 'oops'"),
    "formula.csv": ("x,y,z\n#DIV/0!,1.5,2.5\n" + CLEAN, "line 2: '#DIV/0!'"),
    "thousands.csv": ("x;y;z\n1,234;2.5;3.5\n", "line 2: '1,234'"),
    "shifted.csv": ("x,y,z\n" + CLEAN + "1,234.5,2.5,3.5\n", "line 5 has 4 columns"),
    "cut.csv": ("x,y,z,intensity\n" + lines("{x},{y},{z},7") + "1.5,2.5,2", "line 5 has 3 columns"),
    "short.pts": ("5\n" + lines("{x} {y} {z}"), "claims 5 points and holds 3"),
    "wide.csv": (CLEAN.encode("utf-16"), "UTF-8"),
    "empty.csv": ("", "no rows"),
    "named.csv": ("lon,lat,alt\n10.5,63.4,5.5\n10.6,63.5,5.6\n", "are degrees.*EPSG:32632"),
    "unnamed.xyz": ("151.201 -33.861 5\n151.203 -33.862 40\n", "look like degrees.*EPSG:32756"),
    "cloud.e57": ("", "unknown kind"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(tmp_path, name):
    assert np.array_equal(read_points(saved(tmp_path / name, TEXTS[name])), POINTS)


@pytest.mark.parametrize("name", REFUSED)
def test_ambiguous_or_damaged_text_is_refused_with_its_cause(tmp_path, name):
    text, cause = REFUSED[name]
    with pytest.raises(FileError, match=f"{name}.*{cause}"):
        read_points(saved(tmp_path / name, text))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    rows=st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 3), min_size=1, max_size=6),
    style=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
    header=st.booleans(),
)
def test_any_numbers_survive_any_style_of_text(rows, style, header):
    delimiter, mark = style
    text = "x/y/z\n" * header + lines("{x}/{y}/{z}", np.array(rows))
    with tempfile.TemporaryDirectory() as folder:
        path = saved(Path(folder) / "in.txt", text.replace(".", mark).replace("/", delimiter))
        assert np.array_equal(read_points(path, cartesian=True), rows)


@pytest.mark.parametrize("gap", ["NA,NA,NA", "nan,nan,nan", "#N/A,1.5,2.5", "1.5,,2.5"])
@pytest.mark.parametrize("header", ["", "x,y,z\n"])
def test_a_row_without_coordinates_keeps_its_place(tmp_path, header, gap):
    points = read_points(saved(tmp_path / "in.csv", f"{header}{gap}\n{CLEAN}"))
    assert np.isnan(points[0]).any() and np.array_equal(points[1:], POINTS)


def test_columns_choose_by_name_number_or_range(tmp_path):
    path = saved(tmp_path / "in.csv", "id,A,b,c\n" + lines("{i},{x},{y},{z}"))
    for columns in ("a,B,c", "2,3,4", "2-4"):
        assert np.array_equal(read_points(path, columns=columns), POINTS)
    assert read_points(path, columns="all").shape == (3, 4)
    for columns in ("a,d", "0,1", "2-5"):
        with pytest.raises(FileError, match="no column"):
            read_points(path, columns=columns)


def test_intensity_is_not_a_third_axis(tmp_path):
    path = saved(tmp_path / "in.csv", "x,y,intensity\n" + CLEAN)
    assert np.array_equal(read_points(path), POINTS[:, :2])
    np.save(tmp_path / "in.npy", np.column_stack([POINTS, [7, 8, 9]]))
    with pytest.raises(FileError, match="--columns"):
        read_points(tmp_path / "in.npy")


def test_embeddings_keep_every_column(tmp_path):
    X = np.random.default_rng(0).normal(size=(20, 32))
    np.savetxt(tmp_path / "in.csv", X, delimiter=",")
    np.save(tmp_path / "in.npy", X)
    np.savez(tmp_path / "in.npz", vectors=X, y=np.arange(20))
    for name in ("in.csv", "in.npy", "in.npz"):
        assert np.array_equal(read_points(tmp_path / name), X)


def test_named_arrays(tmp_path):
    x, y, z = POINTS.T
    np.savez(tmp_path / "axes.npz", z=z, y=y, x=x)
    np.savez(tmp_path / "several.npz", normals=-POINTS, points=POINTS)
    np.save(tmp_path / "records.npy", np.rec.fromarrays([x * 0, x, y, z], names="intensity,X,Y,Z"))
    for name in ("axes.npz", "several.npz", "records.npy"):
        assert np.array_equal(read_points(tmp_path / name), POINTS)
    np.savez(tmp_path / "unclear.npz", a=POINTS, b=POINTS)
    with pytest.raises(FileError, match="unclear which"):
        read_points(tmp_path / "unclear.npz")


class TouchesWhenUnpickled:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize(("name", "save"), [("in.npy", np.save), ("in.npz", np.savez)])
def test_nothing_is_unpickled(tmp_path, name, save):
    save(tmp_path / name, np.array([[TouchesWhenUnpickled(tmp_path / "touched")]]))
    with pytest.raises(FileError):
        read_points(tmp_path / name)
    assert not (tmp_path / "touched").exists()


def save_pcd(path, points, encoding):
    fields = np.column_stack([np.arange(len(points)), points])
    cloud = pypcd4.PointCloud.from_points(fields, ("intensity", "x", "y", "z"), [np.float64] * 4)
    cloud.metadata = cloud.metadata.derive(width=len(points) // 2, height=2)
    cloud.save(path, encoding=pypcd4.Encoding(encoding))


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_organised_pcd(tmp_path, encoding):
    points = np.tile(np.vstack([POINTS, [np.nan] * 3]), (20, 1))
    save_pcd(tmp_path / "in.pcd", points, encoding)
    assert np.array_equal(read_points(tmp_path / "in.pcd"), points, equal_nan=True)


def ascii_mesh(vertices):
    axes = "".join(f"property double {axis}\n" for axis in "xyz")
    face = "element face 1\nproperty list uchar int vertex_indices\n"
    header = f"ply\nformat ascii 1.0\nelement vertex {vertices}\n{axes}{face}end_header\n"
    return header + lines("{x} {y} {z}") + "3 0 1 2\n"


def test_a_mesh_gives_its_vertices_and_never_its_faces(tmp_path):
    assert np.array_equal(read_points(saved(tmp_path / "in.ply", ascii_mesh(3))), POINTS)
    with pytest.raises(FileError, match="truncated"):
        read_points(saved(tmp_path / "in.ply", ascii_mesh(4)))


def test_kitti_reflectance_is_left_out(tmp_path):
    scan = np.random.default_rng(0).random((50, 4), np.float32)
    scan.tofile(tmp_path / "000001.bin")
    assert np.array_equal(read_points(tmp_path / "000001.bin"), scan[:, :3])


def sample_file(path):
    save = {
        ".pcd": lambda: save_pcd(path, CLOUD, "binary"),
        ".bin": lambda: np.ones((500, 4), np.float32).tofile(path),
        ".npy": lambda: np.save(path, CLOUD),
        ".npz": lambda: np.savez(path, CLOUD),
    }
    save.get(path.suffix, lambda: write_labels(path, CLOUD, np.zeros(len(CLOUD))))()
    return bytearray(path.read_bytes())


@pytest.mark.parametrize("suffix", [".las", ".laz", ".ply", ".pcd", ".bin", ".npy", ".npz"])
@pytest.mark.parametrize("kept", [0, 50, 1001, -1])
def test_a_truncated_file_gets_one_line(tmp_path, suffix, kept):
    path = tmp_path / f"in{suffix}"
    with pytest.raises(FileError, match=rf"^[^\n]*in\{suffix}: [^\n]*\Z"):
        read_points(saved(path, bytes(sample_file(path)[: kept if kept > -1 else -9])))


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(
    ("position", "value"),
    [(247, 501), (247, 2**32 - 1), (100, 2**32 - 1), (243, 2**32 - 1), (96, 2**31)],
    ids=["one more point", "points", "VLRs", "EVLRs", "offset"],
)
def test_a_las_header_that_claims_too_much(tmp_path, suffix, position, value):
    data = sample_file(tmp_path / f"in{suffix}")
    struct.pack_into("<I", data, position, value)
    with pytest.raises(FileError, match=r"truncated|corrupt"):
        read_points(saved(tmp_path / f"in{suffix}", bytes(data)))


def test_damaged_laz_blocks_do_not_abort_the_process(tmp_path):
    data = sample_file(tmp_path / "in.laz")
    (table,) = struct.unpack_from("<Q", data, struct.unpack_from("<I", data, 96)[0])
    block_size = data.index(b"laszip encoded") + 64
    for position in (table + 4, block_size):
        damaged = data.copy()
        struct.pack_into("<I", damaged, position, 4_000_000_000)
        with pytest.raises(FileError, match="blocks"):
            read_points(saved(tmp_path / "in.laz", bytes(damaged)))
