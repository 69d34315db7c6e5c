import csv
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmc_gpu.io import FileError, read_points
from tests.io.samples import CLOUD, POINTS, lines, saved

_rows = pytest.importorskip("mmc_gpu.io._rows")
pytest.importorskip("mmc_gpu.io._text")  # now, or it might first be imported while BLOCK is patched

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
    "open_quote.csv": "x,y,z,note\n" + lines("{x},{y},{z},ok").replace("ok", '"old kerb', 1),
    "ditto.csv": "x,y,z,note\n" + lines('{x},{y},{z},"'),
    "ditto_first.txt": "code x y z\n" + lines('" {x} {y} {z}'),
    "inches.csv": "name,x,y,z\n" + lines('12" pipe,{x},{y},{z}'),
    "long_notes.csv": "a,x,y,z,b\n" + lines('"one\ntwo",{x},{y},{z},"see ""B"", 1, 2\n\nthen C"'),
    "quoted_names.txt": '"name" "x" "y" "z"\n' + lines('"kerb {i}" {x} {y} {z}'),
    "hash_ids.csv": "id,x,y,z\n" + lines("#{i},{x},{y},{z}") + "# P9,1.5,2.5,3.5\n#end\n",
    "commented_out.csv": "x,y,z\n#1.5,2.5,3.5\n" + CLEAN + "//1.5,2.5,3.5\n",
    "names_first.csv": lines("P{i},{x},{y},{z}"),
    "names_with_spaces.tsv": "point name\tx\ty\tz\n" + lines("kerb {i} of 3\t{x}\t{y}\t{z}"),
    "dashed_units.csv": "id,x,y,z\n,-,-,-\n" + lines("{i},{x},{y},{z}"),
    "spaced_units.txt": "X (m) Y (m) Z (m)\n" + lines("{x} {y} {z}"),
    "arcgis.csv": "OBJECTID,POINT_Z,POINT_X,POINT_Y,normal_x\n" + lines("{i},{z},{x},{y},0.5"),
    "thousands.csv": "x,y,z\n" + lines('"{x:,}","{y:,}",{z}'),
    "thousands_points.csv": lines("{x:_};{y:_};{z}").replace(".", ",").replace("_", "."),
    "thousands_spaces.csv": lines("{x:_};{y:_};{z}").replace(".", ",").replace("_", " "),
    "signs.csv": lines("+{x}, {y} ,{z}").replace("-", "−"),
    "totals.csv": "id,x,y,z\n" + lines("{i},{x},{y},{z}") + "Total,{},{},{}\n".format(*POINTS.sum(0)),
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
    "mixed_marks.csv": ("x;y;z\n1,234;2.5;3.5\n", "line 2: '1,234'"),
    "shifted.csv": ("x,y,z\n" + CLEAN + "1,234.5,2.5,3.5\n", "line 5 has 4 columns"),
    "cut.csv": ("x,y,z,intensity\n" + lines("{x},{y},{z},7") + "1.5,2.5,2", "line 5 has 3 columns"),
    "short.pts": ("5\n" + lines("{x} {y} {z}"), "claims 5 points and holds 3"),
    "wide.csv": (CLEAN.encode("utf-16"), "UTF-8"),
    "empty.csv": ("", "no rows"),
    "named.csv": ("lon,lat,alt\n10.5,63.4,5.5\n10.6,63.5,5.6\n", "are degrees.*EPSG:32632"),
    "unnamed.xyz": ("151.201 -33.861 5\n151.203 -33.862 40\n", "look like degrees.*EPSG:32756"),
    "cloud.rcp": ("", "unknown kind"),
    "either_mark.csv": ('x,y,z\n"1,610","1,234",16\n', "'1,610' may have decimals or thousands.*--decimal"),
    "either_mark.tsv": ("1,610\t1,234\n950\t2,000\n", "--decimal"),
    "either_point.csv": ("1.610;42\n950;17\n", "'1.610' may have"),
    "subtotal.csv": ("id,x,y,z\nRoof total,1.5,2.5,3.5\n" + lines("{i},{x},{y},{z}"), "line 2 is named like"),
    "average.csv": ("id,x,y,z\n" + lines("{i},{x},{y},{z}") + "Average:,1.5,2.5,3.5", "line 5 is named like"),
    "id_and_plan.csv": (lines("{i},{x},{y}"), "column 1 looks like an id.*--columns"),
    "shuffled_ids.csv": (lines("{x},{y},{i}0", CLOUD), "column 3 looks like an id"),
    "id_first.xyz": (lines("{i} {x} {y} {z}"), "--columns"),
    "id_and_millimetres.xyz": (lines("{i} {x:.0f} {y:.0f} {z:.0f}"), "looks like an id"),
    "row_and_column.xyz": (lines("0 {i} {x} {y} {z} 90 90 90"), "--columns"),
}


@pytest.mark.parametrize("block", [30, 2**16])
@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(tmp_path, monkeypatch, name, block):
    monkeypatch.setattr(_rows, "BLOCK", block)
    assert np.array_equal(read_points(saved(tmp_path / name, TEXTS[name])), POINTS)


@pytest.mark.parametrize("block", [10, 2**16])
@pytest.mark.parametrize("name", REFUSED)
def test_ambiguous_or_damaged_text_is_refused_with_its_cause(tmp_path, monkeypatch, name, block):
    monkeypatch.setattr(_rows, "BLOCK", block)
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


def test_an_organised_scan_may_begin_with_many_gaps(tmp_path):
    points = read_points(saved(tmp_path / "in.xyz", "nan nan nan 0\n" * 300 + lines("{x} {y} {z} 7")))
    assert np.isnan(points[:300]).all() and np.array_equal(points[300:], POINTS)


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


@pytest.mark.parametrize(("decimal", "expected"), [("point", [1610, 1234]), ("comma", [1.61, 1.234])])
def test_the_decimal_mark_can_be_named(tmp_path, decimal, expected):
    path = saved(tmp_path / "in.csv", 'x,y\n"1,610","1,234"\n')
    assert read_points(path, decimal=decimal).tolist() == [expected]


def test_three_decimals_between_semicolons_are_decimals(tmp_path):
    assert read_points(saved(tmp_path / "in.csv", "1,610;1,234\n")).tolist() == [[1.61, 1.234]]


def test_ids_and_names_beside_a_plan_are_left_out(tmp_path):
    path = saved(tmp_path / "in.csv", "OBJECTID,remark,POINT_X,POINT_Y\n" + lines("{i},kerb,{x},{y}"))
    assert np.array_equal(read_points(path), POINTS[:, :2])


def test_a_grid_of_whole_numbers_is_not_an_id(tmp_path):
    grid = np.c_[np.arange(600) % 300, np.arange(600) // 300, np.linspace(0, 1, 600)]
    assert np.array_equal(read_points(saved(tmp_path / "in.xyz", lines("{x:.0f} {y:.0f} {z}", grid))), grid)


def test_a_sum_is_dropped_whatever_it_is_called_but_the_origin_is_not(tmp_path):
    text = lines("P{i},{x},{y},{z}", CLOUD) + "Yhteensä,{:.2f},{:.2f},{:.2f}\n".format(*CLOUD.sum(0))
    assert np.array_equal(read_points(saved(tmp_path / "in.csv", text)), CLOUD)
    star = np.vstack([POINTS, -POINTS, [0, 0, 0]])
    assert np.array_equal(read_points(saved(tmp_path / "in.csv", lines("{x},{y},{z}", star))), star)


def test_word_vectors_keep_every_word(tmp_path):
    words, X = ["the", '"', "#", "total", "//", '"a'], np.random.default_rng(0).normal(size=(6, 12))
    text = "".join(" ".join([word, *map(str, row)]) + "\n" for word, row in zip(words, X, strict=True))
    assert np.array_equal(read_points(saved(tmp_path / "in.txt", text)), X)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(notes=st.lists(st.text('ab ,;"#\n', max_size=8), min_size=6, max_size=6), block=st.integers(1, 200))
def test_no_note_and_no_block_size_changes_the_points(notes, block):
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(_rows, "BLOCK", block):
        with (path := Path(folder) / "in.csv").open("w", newline="") as stream:
            rows = zip(*POINTS.T.tolist(), notes[:3], notes[3:], strict=True)
            csv.writer(stream).writerows([["x", "y", "z", "a", "b"], *rows])
        assert np.array_equal(read_points(path), POINTS)


def test_a_line_far_down_is_named_by_its_number(tmp_path, monkeypatch):
    monkeypatch.setattr(_rows, "BLOCK", 1000)
    path = saved(tmp_path / "in.csv", "x,y,z\n\n" + lines("{x},{y},{z}", CLOUD) + "1.5,2.5,oops\n")
    with pytest.raises(FileError, match="line 503: 'oops'"):
        read_points(path)
