"""`tolerance`, `max_gap`, `dimensions` and `cut`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fclusterdata
from sklearn.datasets import load_digits

import mmc_gpu
from benchmarks import scans
from mmc_gpu import MultiManifoldClustering, datasets
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._cloud.gaps import part_at_gaps
from mmc_gpu.cli import main
from mmc_gpu.datasets import accuracy
from tests.atlas.test_cluster import flat, scene


def count(X, device="cpu", **options):
    return int(mmc_gpu.cluster(X, device=device, **options).max()) + 1


KERB = scene(*(flat(1200, [x, 0, x / 100], [5, 0, 0], [0, 5, 0], seed=x) for x in (0, 10)), noise=0.003)[0]
DASHES = scene(*(flat(400, [x, 0, 0], [5, 0, 0], seed=x) for x in (0, 11)), noise=0.01)[0]


def test_steps_below_the_tolerance_are_noise(device):
    assert [count(KERB, device, tolerance=length) for length in (None, 0.02, 0.15)] == [2, 2, 1]


def test_a_tolerance_does_not_fuse_faces_further_apart():
    panels = [flat(1200, [5 * at, 0, 0], [1.4, 0, 0.7], [0, 14, 0], seed=at) for at in range(14)]
    assert count(scene(*panels, noise=0.02)[0], tolerance=0.1) == 14


def test_dimensions_find_a_lone_flat_and_nothing_in_a_blob():
    assert count(flat(2000, [0, 0, 0], [1, 0, 0], [0, 1, 1]), dimensions=(2,)) == 1
    assert count(np.random.default_rng(0).normal(size=(2000, 3)), dimensions=(1,)) == 0


def test_no_cluster_spans_more_than_max_gap(device):
    assert [count(DASHES, device, max_gap=length) for length in (None, 2, 0.8)] == [1, 1, 2]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(0.02, 0.5))
def test_parts_never_reach_beyond_single_linkage(seed, widest):
    rng = np.random.default_rng(seed)
    X, labels = rng.normal(size=(300, 2)), rng.integers(-1, 2, 300)
    parts = part_at_gaps(CpuBackend(), X, labels, widest)
    assert np.array_equal(parts < 0, labels < 0)
    for label in (0, 1):
        linked = fclusterdata(X[labels == label], widest * (1 + 1e-6), "distance")
        assert len(set(zip(parts[labels == label], linked, strict=True))) == len(set(parts[labels == label]))
        assert accuracy(linked, parts[labels == label]) > 0.9


def test_dimensions_settle_whether_lines_are_wires_or_a_surface():
    many, truth = scans.conductors(0, count=12, each=500)
    assert count(many, dimensions=(2,)) == 1
    assert accuracy(truth, mmc_gpu.cluster(many, dimensions=(1,), device="cpu")) > 0.98
    few = scans.conductors(0, count=5)[0]
    assert (count(few), count(few, dimensions=[2])) == (5, 1)


@pytest.mark.parametrize(("dimensions", "kept"), [((1,), 1), ((2,), 0)])
def test_other_dimensions_are_clutter(device, dimensions, kept):
    X, truth = datasets.make("sphere_line", 2500)
    assert np.mean((mmc_gpu.cluster(X, dimensions=dimensions, device=device) == 0) == (truth == kept)) > 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": 0}, "tolerance must be a positive length"),
        ({"max_gap": np.nan}, "max_gap must be a positive length"),
        ({"dimensions": 1}, r"such as \(1,\)"),
        ({"dimensions": (4,)}, "some of 1, 2 and 3"),
        ({"tolerance": 1, "affinity": "path"}, "need affinity='tangent'"),
    ],
)
def test_bad_controls_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        mmc_gpu.cluster(DASHES, **options)


@pytest.mark.parametrize("tiled", [False, True])
def test_the_command_takes_the_controls(tmp_path, tiled):
    laspy = pytest.importorskip("laspy")
    X = np.r_[KERB, DASHES + np.array([0, 0, 9])]
    mmc_gpu.io.write_labels(tmp_path / "in.laz", X, np.zeros(len(X)))
    output = tmp_path / "out"
    where = [str(output), "--tiled", "--workers", "1"] if tiled else [str(output / "in.laz")]
    output.mkdir()

    def clusters(*options):
        assert main(["cluster", str(tmp_path / "in.laz"), "--device", "cpu", *options, "-o", *where]) == 0
        return laspy.read(output / "in.laz").ClusterID.max() + 1

    assert clusters("--dimensions", "1", "--max-gap", "0.8") == 2
    assert clusters("--dimensions", "2", "--tolerance", "0.15") == 1


def test_a_cut_is_the_fit_with_that_count(device):
    X = datasets.make("three_planes", 1500)[0]
    model = MultiManifoldClustering(device=device).fit(X)
    for clusters in (2, 3):
        np.testing.assert_array_equal(model.cut(clusters), mmc_gpu.cluster(X, clusters, device=device))
    np.testing.assert_array_equal(model.cut(None), model.labels_)


def test_cuts_are_nested_and_any_count_is_delivered():
    model = MultiManifoldClustering(device="cpu").fit(datasets.town(8000)[0])
    cuts = [model.cut(clusters) for clusters in (1, 3, 6, 900)]
    assert [len(set(labels)) for labels in cuts] == [1, 3, 6, 900]
    assert len(set(zip(cuts[1], cuts[2], strict=True))) == 6
    with pytest.raises(ValueError, match="positive integer"):
        model.cut(0)


def test_the_papers_parameters_do_not_change_the_route():
    X = load_digits().data[:600]
    model = MultiManifoldClustering(10, alpha=25, device="cpu").fit(X)
    np.testing.assert_array_equal(model.labels_, mmc_gpu.cluster(X, 10, device="cpu"))
    assert len(set(model.cut(4))) == 4
