"""From `cluster` to the labels on the CUDA back end."""

import pickle
import sys

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import mmc_gpu
from benchmarks import gpu_check
from mmc_gpu import datasets


def scan_rings():
    radius, turn = np.meshgrid(np.linspace(4, 9, 12), np.linspace(0, 1, 300))
    ground = np.stack([radius * np.cos(turn), radius * np.sin(turn), 0 * turn], axis=-1).reshape(-1, 3)
    return ground + np.random.default_rng(0).normal(0, 0.003, ground.shape)


JOBS = {
    "default": (datasets.make("two_spheres", 1500)[0], {"n_clusters": 2}),
    "path": (datasets.make("three_lines", 600)[0], {"n_clusters": 3, "affinity": "path"}),
    "no count": (datasets.town(1500)[0], {}),
    "split": (datasets.make("three_planes", 1500)[0], {"n_clusters": 5}),
    "scan rings": (scan_rings(), {"n_clusters": 2}),
    "embedding": (make_blobs(600, 20, random_state=0)[0], {"n_clusters": 3}),
    "overlapping": (make_blobs(1000, 20, centers=2, cluster_std=7, random_state=0)[0], {"n_clusters": 2}),
    "topics": (make_blobs(600, 17, centers=4, random_state=0)[0], {}),
    "flats": (datasets.crossing_flats(600, 3, 4, 2, 12)[0], {}),
}


@pytest.mark.parametrize("job", JOBS)
def test_labels_repeat_and_agree_with_the_cpu(cupy, job):
    X, options = JOBS[job]
    from_device = mmc_gpu.cluster(cupy.asarray(X), device="cuda", **options)
    from_host = mmc_gpu.cluster(X, device="cuda", **options)
    assert (type(from_device), type(from_host), from_host.dtype) == (cupy.ndarray, np.ndarray, np.int32)
    np.testing.assert_array_equal(from_device.get(), from_host)
    on_cpu = mmc_gpu.cluster(X, device="cpu", **options)
    assert on_cpu.max() > 0
    assert datasets.accuracy(on_cpu + 1, from_host + 1) >= gpu_check.AGREEMENT


@pytest.mark.emulated
@pytest.mark.parametrize("job", JOBS)
def test_work_stays_on_the_arrays_device_and_the_callers_stream(emulator, monkeypatch, job):
    import cupy

    X, options = JOBS[job]
    monkeypatch.setattr("mmc_gpu._cloud.prepare.SAMPLE", 8)
    emulator.sanitized_launches = 0  # the test above has seen the same launches
    with cupy.cuda.Device(1), cupy.cuda.Stream(non_blocking=True) as stream:
        points = cupy.asarray(X)
        with cupy.cuda.Device(0):
            labels = mmc_gpu.cluster(points, **options)
    assert (labels.device.id, emulator.places) == (1, {(1, stream.ptr)})
    assert emulator.launches
    assert max(emulator.downloads) < 4 * len(X), "as much as a label per point went to the host"


@pytest.mark.emulated
def test_the_gpu_check_times_the_stages_and_the_kernels(emulator, capsys, tmp_path):
    emulator.sanitized_launches = 0
    np.save(tmp_path / "yard.npy", datasets.town(200)[0])
    assert gpu_check.time_scans(tmp_path)
    assert (
        gpu_check.time_first_call(300) and gpu_check.time_stages([200]) and gpu_check.time_embeddings([300])
    )
    printed = capsys.readouterr().out
    assert (printed.count("    prepare "), printed.count("busy in our kernels")) == (4, 4)
    assert "fit_parts" in printed and "first call" in printed and "yard, " in printed
    assert printed.count(" ms in phase ") == 4 * gpu_check.SHOWN_PHASES


@pytest.mark.parametrize(("cpu_count", "passes"), [(3, True), (2, False)])
def test_the_gpu_check_fails_when_labels_differ(monkeypatch, cpu_count, passes):
    def cluster(X, device, **_):
        return np.arange(len(X)) % (cpu_count if device == "cpu" else 3)

    monkeypatch.setattr(mmc_gpu, "cluster", cluster)
    assert gpu_check.compare_labels(400) == passes


@pytest.mark.parametrize("job", ["no count", "path", "topics", "flats"])
def test_a_pickle_from_a_gpu_works_with_one_and_without(cupy, monkeypatch, job):
    X, options = JOBS[job]
    model, new = mmc_gpu.MultiManifoldClustering(device="cuda", **options).fit(X), X[:50] + 1e-4
    expected = model.predict(new), model.cut(2), model.segments_["size"]
    saved = pickle.dumps(model)
    assert isinstance(pickle.loads(saved)._labels, cupy.ndarray)
    monkeypatch.setattr("mmc_gpu._backends.cuda.obstacle", lambda: "there is no GPU")
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert b"emulator" not in saved and b"cupy." not in saved
    loaded = pickle.loads(saved)
    for found, wanted in zip(
        (loaded.predict(new), loaded.cut(2), loaded.segments_["size"]), expected, strict=True
    ):
        np.testing.assert_array_equal(found, wanted)
    assert loaded.probabilities_.shape == loaded.labels_.shape
