import struct

import numpy as np
import pytest

from mmc_gpu.io import FileError, read_points, write_labels
from mmc_gpu.io._las_output import Additions
from mmc_gpu.io._table import Request
from tests.io.las_files import Parts, record

laspy = pytest.importorskip("laspy")
pyproj = pytest.importorskip("pyproj")

US_FOOT, FOOT = 1200 / 3937, 0.3048
POINTS = np.array([[10.0, 63.0, 0.0], [10.5, 63.5, 1.07]])
OREGON = {  # EPSG:2994, spelled out
    **{1024: 1, 2048: 32767, 2050: 6152, 3072: 32767, 3074: 32767, 3075: 8, 3076: 9002},
    **{3078: 45.5, 3079: 43.0, 3084: -120.5, 3085: 41.75, 3086: 1312335.958005249, 3087: 0.0},
}
UTM = {1024: 1, 2048: 4326, 3072: 32767, 3076: 9001}
MERCATOR = {3075: 1, 3080: 9.0, 3081: 0.0, 3082: 500_000.0, 3083: 0.0, 3092: 0.9996}
UNNAMED = {1024: 1, 3072: 32767, 3075: 3, 3076: 9002, 3088: 7.0}  # too little for pyproj


def wkt(code, version="WKT1_GDAL"):
    return pyproj.CRS(code).to_wkt(version)


def bound(code):
    return wkt(code).replace('AUTHORITY["EPSG","6269"]', 'TOWGS84[1,2,3,0,0,0,0],AUTHORITY["EPSG","6269"]')


def nested(unit):
    return f'{wkt(2227)[:-1]},VERTCS["NAVD88",VERT_DATUM["NAVD88",2005],UNIT[{unit}],AXIS["Up",UP]]]'


def save(path, *statements, extended=False, wkt_rules=True, points=POINTS):
    """Each statement is WKT, or a dict of GeoTIFF keys."""
    contents = {}
    for stated in statements:
        if isinstance(stated, str):
            contents[2112] = stated.encode("latin-1") + b"\0"
        else:
            numbers = [value for value in stated.values() if isinstance(value, float)]
            entries = [(1, 1, 0, len(stated))] + [
                (key, 34736, 1, numbers.index(value)) if isinstance(value, float) else (key, 0, 1, value)
                for key, value in sorted(stated.items())
            ]
            contents |= {34735: np.array(entries, "<u2").tobytes(), 34736: np.array(numbers, "<f8").tobytes()}
    records = [record(b"LASF_Projection", number, data, extended) for number, data in contents.items()]
    rows = np.array([list(struct.pack("<3i18x", *np.round(p * 100).astype(int))) for p in points], np.uint8)
    parts = Parts(4, 6, rows, encoding=16 * (wkt_rules and 2112 in contents))
    (parts.evlrs if extended else parts.vlrs).extend(records)
    return parts.save(path)


@pytest.fixture
def inputs():
    pytest.importorskip("distributed")
    from mmc_gpu.distributed import _inputs

    return _inputs


DEGREES = {
    "WKT1": wkt(4326),
    "GEOGCRS": wkt(4979, "WKT2_2019"),
    "GEODCRS": wkt(4326, "WKT2_2015"),
    "compound": wkt("EPSG:4269+6360", "WKT2_2015"),
    "bound": bound(4269),
    "unparsable": 'GEOGCS["WGS 84"]',
    "keys": {1024: 2, 2048: 4326, 4099: 9002},
    "keys without a model": {2048: 4326},
    "user-defined keys": {1024: 2, 2048: 32767},
}


@pytest.mark.parametrize("extended", [False, True], ids=["VLR", "EVLR"])
@pytest.mark.parametrize("name", DEGREES)
def test_degrees_are_refused_however_they_are_stated(tmp_path, name, extended):
    path = save(tmp_path / "in.las", DEGREES[name], extended=extended)
    with pytest.raises(FileError, match=r"are degrees.*EPSG:32632"):
        read_points(path)
    assert np.allclose(read_points(path, cartesian=True), POINTS)


@pytest.mark.parametrize("mark", [-9999, -3.4e38, np.inf])
def test_a_no_data_mark_neither_suggests_degrees_nor_hides_them(tmp_path, mark):
    np.save(tmp_path / "scan.npy", np.r_[POINTS, [[10, 63, mark]]])
    assert len(read_points(tmp_path / "scan.npy")) == 3
    np.save(tmp_path / "degrees.npy", np.r_[POINTS * [1, 1, 1000], [[mark] * 3]])
    with pytest.raises(FileError, match="look like degrees"):
        read_points(tmp_path / "degrees.npy")


FACTORS = {
    "WKT1": ([wkt("EPSG:2227+5703")], 1 / US_FOOT),
    "WKT2": ([wkt("EPSG:26910+6360", "WKT2_2019")], US_FOOT),
    "ESRI": ([wkt("EPSG:2227+5703", "WKT1_ESRI")], 1 / US_FOOT),
    "bound": ([bound("EPSG:2227+5703")], 1 / US_FOOT),
    "not UTF-8": ([wkt("EPSG:2227+5703").replace("zone", "z\xf4ne")], 1 / US_FOOT),
    "three axes": ([pyproj.CRS(2227).to_3d().to_wkt()], 1 / US_FOOT),
    "unclosed": ([wkt("EPSG:2227+5703")[:-1]], 1 / US_FOOT),
    "nested": ([nested('"metre",1.0')], 1 / US_FOOT),
    "nested, with a wrong factor": ([nested('"US survey foot",1.0')], 1),
    "feet throughout": ([wkt("EPSG:2227+6360")], 1),
    "no vertical system": ([wkt(2227)], 1),
    "geocentric": ([wkt(4978, "WKT2_2015")], 1),
    "geocentric keys": ([{1024: 3, 2048: 4326}], 1),
    "unparsable": (['PROJCS["UTM 32N",GEOGCS["WGS 84"]]'], 1),
    "unparsable, with keys": (["unknown", {3072: 2227, 4096: 5703}], 1 / US_FOOT),
    "vertical system key": ([{1024: 1, 3072: 2227, 4096: 5703}], 1 / US_FOOT),
    "vertical unit key": ([{1024: 1, 3072: 26910, 4099: 9002}], FOOT),
    "vertical unit key overrides": ([{1024: 1, 3072: 2227, 4096: 5703, 4099: 9003}], 1),
    "linear unit key overrides": ([{1024: 1, 3072: 26943, 3076: 9003, 4099: 9001}], 1 / US_FOOT),
    "a datum for a vertical system": ([{1024: 1, 3072: 2227, 4096: 5105}], 1),
    "user-defined": ([OREGON | {4099: 9001}], 1 / FOOT),
    "user-defined unit": ([UNNAMED | {3076: 32767, 3077: 0.5, 4099: 9001}], 2),
    "heights only in the keys": ([wkt(2227), {3072: 2227, 4099: 9001}], 1 / US_FOOT),
}


@pytest.mark.parametrize("name", FACTORS)
def test_heights_come_in_the_unit_of_x_and_y(tmp_path, name):
    statements, factor = FACTORS[name]
    tall = POINTS * [1, 1, 1000]  # which would pass for degrees if nothing were stated
    path = save(tmp_path / "in.las", *statements, points=tall)
    assert np.allclose(read_points(path), tall * [1, 1, factor], rtol=1e-9)
    assert np.allclose(read_points(path, columns="z,x"), tall[:, [2, 0]] * [factor, 1], rtol=1e-9)


@pytest.mark.parametrize(("wkt_rules", "factor"), [(True, 1), (False, 1 / US_FOOT)])
def test_the_header_settles_a_conflict_of_wkt_and_keys(tmp_path, wkt_rules, factor):
    path = save(tmp_path / "in.las", wkt(26910), {3072: 2227, 4099: 9001}, wkt_rules=wkt_rules)
    assert np.allclose(read_points(path), POINTS * [1, 1, factor])


@pytest.mark.parametrize("suffix", [".csv", ".ply"])
def test_other_formats_get_the_files_own_heights(tmp_path, suffix):
    cloud = np.random.default_rng(0).uniform(0, 900, (200, 3))
    source, out = save(tmp_path / "in.las", wkt("EPSG:2227+5703"), points=cloud), tmp_path / f"out{suffix}"
    own = laspy.read(source).xyz
    for points, expected in [(read_points(source), own), (read_points(source)[::3], own[::3]), (own, own)]:
        write_labels(out, points, np.zeros(len(points)), source=source)
        assert np.array_equal(read_points(out), expected)


def test_a_tiled_run_reads_the_same_heights(tmp_path, inputs):
    path = save(tmp_path / "in.las", wkt("EPSG:2227+5703"))
    assert np.allclose(np.concatenate(list(inputs.Chunks(path, 1, Request()))), POINTS / [1, 1, US_FOOT])


SAME = {
    "plain": (wkt(32632), {1024: 1, 3072: 32632}),
    "compound": (wkt("EPSG:2227+5703"), {1024: 1, 3072: 2227, 4096: 5703}),
    "unit keys": (wkt("EPSG:2227+6360"), {1024: 1, 3072: 26943, 3076: 9003, 4096: 5703, 4099: 9003}),
    "north first": (wkt(2193, "WKT1_ESRI"), {3072: 2193}),
    "ESRI": (wkt("EPSG:2227+5703", "WKT1_ESRI"), wkt("EPSG:2227+5703", "WKT2_2019")),
    "bound": (bound(26910), {3072: 26910}),
    "heights unstated": (wkt("EPSG:26910+5703"), {3072: 26910}),
    "user-defined": (wkt(2994), OREGON),
    "by parameters": (wkt(32632), UTM | MERCATOR),
    "by projection code": (wkt(32632), UTM | {3074: 16032}),
    "unknown to pyproj": (UNNAMED, UNNAMED | {1025: 1}),
    "nothing stated": (wkt(2227), {}),
}
DIFFERENT = {
    "zones": (wkt(32632), {3072: 32633}, "coordinate systems"),
    "datums": (wkt(32610), wkt(26910), "coordinate systems"),
    "linear units": ({3072: 26943}, {3072: 26943, 3076: 9003}, "coordinate systems"),
    "parameters": (OREGON, OREGON | {3084: -121.5}, "coordinate systems"),
    "unknown to pyproj": (UNNAMED, UNNAMED | {3088: 8.0}, "coordinate systems"),
    "unparsable": ('PROJCS["a"]', 'PROJCS["b"]', "coordinate systems"),
    "unit keys": ({3072: 2227, 4099: 9001}, {3072: 2227, 4099: 9003}, r"vertical units \(metre and US"),
    "WKT": (wkt("EPSG:2227+5703"), wkt("EPSG:2227+6360"), "vertical units"),
    "heights unstated": (wkt("EPSG:2227+5703"), wkt(2227), "vertical units"),
    "nothing stated": (wkt("EPSG:2227+5703"), {}, "vertical units .* none stated"),
    "geoids": (wkt("EPSG:32632+5773"), {3072: 32632, 4096: 3855}, "vertical coordinate systems"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_survey_may_state_its_system_in_two_ways(tmp_path, inputs, name):
    tiles = [save(tmp_path / f"{i}.las", stated) for i, stated in enumerate(SAME[name])]
    assert inputs.check_headers(tiles, False, Additions()) == [2, 2]


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_survey_in_two_systems_is_refused(tmp_path, inputs, name):
    *statements, cause = DIFFERENT[name]
    tiles = [save(tmp_path / f"{i}.las", stated) for i, stated in enumerate(statements)]
    with pytest.raises(FileError, match=rf"0\.las and .*1\.las have different {cause}"):
        inputs.check_headers(tiles, False, Additions())
