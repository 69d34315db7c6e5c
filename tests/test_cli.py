import csv
import re
import subprocess
import sys

import numpy as np
import pytest

import mmc_gpu
from mmc_gpu import datasets
from mmc_gpu._spectral.eigen import ConvergenceError
from mmc_gpu.cli import main
from mmc_gpu.io import write_labels

laspy = pytest.importorskip("laspy")
pytest.importorskip("matplotlib")

PLANES, TRUTH = datasets.crossing_planes(4000, 70)
PLANES = PLANES * 10 + [431_000, 5_412_000, 250]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds in.laz. Returns the status, the summary and stderr."""
    monkeypatch.chdir(tmp_path)
    write_labels("in.laz", PLANES, np.zeros(len(PLANES)))

    def run(command):
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return status, dict(re.split(r"\s\s+", line, maxsplit=1) for line in out.splitlines()), err

    return run


def test_a_tile_becomes_labels_segments_and_a_picture(run, tmp_path):
    status, summary, err = run("cluster in.laz -k 2 -o out.laz --segments s.csv --plot p.png --device cpu")
    assert (status, err) == (0, "")
    assert datasets.accuracy(TRUTH, laspy.read("out.laz").ClusterID) > 0.98
    assert summary.items() >= {"points": "4,000 in 3 dimensions", "clusters": "2", "device": "cpu"}.items()
    assert summary["settings"] and summary["clutter"] == "0"
    segments = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert sum(int(segment["size"]) for segment in segments) == 4000
    assert float(segments[0]["centroid_y"]) == pytest.approx(5_412_000, abs=1)
    assert max(abs(float(segment["normal_z"])) for segment in segments) > 0.999
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_rows_left_out_get_minus_one_and_are_counted(run):
    table = np.column_stack([PLANES, np.where(TRUTH == 0, 6, 2)])
    table[np.flatnonzero(TRUTH == 0)[:5], 2] = np.nan
    np.savetxt("in.csv", table, delimiter=",", header="x,y,z,Classification", comments="")
    _, summary, _ = run("cluster in.csv -k 1 --classes 6 -o out.npy")
    assert np.array_equal(np.load("out.npy"), np.where((TRUTH == 0) & np.isfinite(table[:, 2]), 0, -1))
    assert (summary["no coordinates"], summary["left out"], summary["clutter"]) == ("5", "2,000", "0")


def test_classes_and_the_withheld_flag_select_las_points(run):
    cloud = laspy.read("in.laz")
    cloud.classification, cloud.withheld = np.where(TRUTH == 0, 6, 2), np.arange(4000) < 10
    cloud.write("in.laz")
    run("cluster in.laz -k 1 --classes 6,9 -o in.laz")
    assert np.array_equal(laspy.read("in.laz").ClusterID == 0, (TRUTH == 0) & (np.arange(4000) >= 10))


def test_options_reach_the_estimator(run):
    run(
        "cluster in.laz -k 3 -o out.npy --affinity path --k-plus 40 --k-minus 0 --kappa 9 --alpha 25 --seed 4"
    )
    options = {"affinity": "path", "k_plus": 40, "k_minus": 0, "kappa": 9, "alpha": 25, "random_state": 4}
    assert np.array_equal(np.load("out.npy"), mmc_gpu.cluster(laspy.read("in.laz").xyz, 3, **options))


def test_progress_names_each_stage(run):
    stages = run("cluster in.laz -k 2 -o out.npy --progress")[2].splitlines()
    assert stages[0].startswith("read") and stages[-1].startswith("write") and len(stages) > 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.laz -o out.laz", "absent.laz: cannot be read"),
        ("in.laz -o absent/out.laz", "does not exist"),
        ("in.laz -o out.e57", "cannot write this kind"),
        ("in.laz -o out.laz --plot absent/p.png", "does not exist"),
        ("in.laz -o out.csv --segments out.csv", "already the input or the output"),
        ("in.laz -o in.laz --color", "is the input"),
        ("wide.npy -o wide.npy", "is the input"),
        ("wide.npy -o out.laz", "12 dimensions"),
        ("wide.npy -o out.npy --classes 6", "classification"),
        ("in.laz -o out.npy --color", "no colour"),
        ("in.laz -o out.npy --outlines absent/a.gpkg", "does not exist"),
        ("in.laz -o out --tiled --tolerance -1", "positive length"),
        ("in.laz -o out.laz --classes 6", "no point is left"),
        ("in.laz wide.npy -o out.laz", "--tiled"),
        ("in.laz -o out.laz --piece-size 2e6", "--tiled"),
        ("in.laz -o out --tiled --plot p.png", "--plot"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(run, tmp_path, monkeypatch, arguments, cause):
    np.save("wide.npy", np.random.default_rng(0).random((30, 12)))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(mmc_gpu.MultiManifoldClustering, "fit", lambda *_: pytest.fail("clustered"))
    status, summary, err = run(f"cluster {arguments}")
    assert status and not summary
    assert cause in err and err.count("\n") == 1
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_the_estimators_errors_and_ctrl_c_get_one_line(run, monkeypatch):
    status, _, err = run("cluster in.laz -k 5000 -o out.laz")
    assert status == 1 and err.startswith("mmc-gpu: ") and err.count("\n") == 1

    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(mmc_gpu.MultiManifoldClustering, "fit", interrupt)
    assert run("cluster in.laz -o out.laz") == (130, {}, "mmc-gpu: interrupted\n")


def test_an_eigensolver_that_does_not_converge_gets_one_line(run, monkeypatch):
    def stall(*arguments, **options):
        raise ConvergenceError("The eigensolver did not converge.")

    monkeypatch.setattr(mmc_gpu.MultiManifoldClustering, "fit", stall)
    assert run("cluster in.laz -o out.laz") == (1, {}, "mmc-gpu: The eigensolver did not converge.\n")


def test_demo(run, tmp_path):
    status, summary, _ = run("demo --points 8000")
    assert status == 0 and float(summary["accuracy"].rstrip("%")) > 98
    assert (tmp_path / summary["wrote"]).stat().st_size > 10_000
    assert "compile" in summary["start-up"]


def test_a_missing_extra_is_named_before_any_work(run, tmp_path, monkeypatch):
    for library in ("matplotlib", "pye57"):
        monkeypatch.setitem(sys.modules, library, None)
    assert "no picture" in run("demo --points 3000")[1]["wrote"]
    monkeypatch.setattr(mmc_gpu.MultiManifoldClustering, "fit", lambda *_: pytest.fail("clustered"))
    assert "'plot' extra" in run("cluster in.laz -o out.laz --plot p.png")[2]
    assert "'e57' extra" in run("cluster in.e57 -o out.laz")[2]
    assert [path.name for path in tmp_path.iterdir()] == ["in.laz"]


def test_info_runs_as_a_module():
    result = subprocess.run(
        [sys.executable, "-m", "mmc_gpu", "info"], capture_output=True, text=True, check=True
    )
    assert re.search(rf"^numpy +{np.__version__}$", result.stdout, re.MULTILINE)


@pytest.mark.parametrize("tiled", [False, True], ids=["single", "tiled"])
def test_noise_is_left_out_unless_its_class_is_named(run, tiled):
    if tiled:
        pytest.importorskip("distributed")
    cloud = laspy.read("in.laz")
    cloud.classification = np.r_[[7] * 30, [18] * 20, [1] * 3950]
    cloud.write("in.laz")
    output, options = (
        ("out/in.laz", "-o out --tiled --workers 1") if tiled else ("out.laz", "-o out.laz -k 2")
    )
    assert run(f"cluster in.laz {options}")[1]["left out"] == "50"
    assert set(laspy.read(output).ClusterID[:50]) == {-1}
    assert run(f"cluster in.laz {options} --classes 1,7")[1]["left out"] == "20"
    assert laspy.read(output).ClusterID[:30].max() >= 0


def test_angles_are_true_and_outputs_keep_the_files_own_heights(run, tmp_path):
    pyproj = pytest.importorskip("pyproj")
    x, y = np.random.default_rng(0).uniform(0, 60, (2, 2000))
    cloud = laspy.create(point_format=6)
    cloud.header.add_crs(pyproj.CRS("EPSG:2227+5703"))
    cloud.x, cloud.y, cloud.z = x, y, 100 + x * np.tan(np.radians(30)) * 0.3048006
    cloud.write("in.laz")
    _, summary, _ = run("cluster in.laz -k 1 -o out.csv --segments s.csv")
    assert summary["heights"] == "converted from metre to US survey foot"
    (roof,) = csv.DictReader((tmp_path / "s.csv").read_text().splitlines())
    assert np.degrees(np.arccos(abs(float(roof["normal_z"])))) == pytest.approx(30, abs=0.1)
    assert float(roof["centroid_z"]) == pytest.approx(np.mean(cloud.z), abs=1e-3)
    assert np.array_equal(np.loadtxt("out.csv", delimiter=",", skiprows=1)[:, :3], cloud.xyz)


def test_points_that_a_new_las_cannot_hold_are_counted(run):
    np.save("in.npy", np.r_[PLANES, [[0, 0, 0]]])
    assert run("cluster in.npy -o out.laz")[1]["withheld"].startswith("1 too far")
