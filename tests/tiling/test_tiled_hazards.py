"""Tiled runs whose inputs change, whose folder is shared, or whose workers pause."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest

from mmc_gpu import datasets
from mmc_gpu.io import FileError, write_labels

tiled = pytest.importorskip("mmc_gpu.distributed", exc_type=ImportError)

import dask.array  # noqa: E402
import distributed  # noqa: E402

from mmc_gpu.distributed import _changes, _claims, _pauses  # noqa: E402
from mmc_gpu.distributed._stages import Stages  # noqa: E402

POINTS = datasets.town(6000)[0]
LIMIT = 2**36


@pytest.fixture
def client():
    """A user's own cluster, with Dask's usual pausing, inside this process."""
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            memory_limit=LIMIT,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def tiles(tmp_path):
    for name, half in zip(("a.las", "b.las"), np.split(POINTS, 2), strict=True):
        write_labels(tmp_path / name, half, np.zeros(len(half)))
    return [tmp_path / "a.las", tmp_path / "b.las"]


@pytest.fixture
def once_after(monkeypatch):
    """Arrange for something to happen when a stage has ended."""

    def arrange(stage, action):
        original, actions = Stages.__call__, [action]

        def call(self, name, *arguments, **shared):
            results = original(self, name, *arguments, **shared)
            if name == stage and actions:
                actions.pop()()
            return results

        monkeypatch.setattr(Stages, "__call__", call)

    return arrange


def run(client, inputs, **options):
    return tiled.cluster_files(inputs, inputs[0].parent / "out", client=client, device="cpu", **options)


def labels_of(client, X, folder):
    return tiled.cluster_array(dask.array.from_array(X), folder, client=client, device="cpu")


def overwrite(path):
    """Swap the last two runs of 100 bytes, and leave the size and the modification time."""
    before, content = path.stat(), path.read_bytes()
    path.write_bytes(content[:-200] + content[-100:] + content[-200:-100])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def rename_over(path):
    other = path.with_name("other.las")
    write_labels(other, POINTS[:4000], np.zeros(4000))
    other.replace(path)


@pytest.mark.parametrize(
    ("stage", "change"),
    [
        ("check", overwrite),
        ("read", rename_over),
        ("cluster", os.unlink),
        ("join", overwrite),
        ("write", overwrite),
    ],
)
def test_a_tile_that_changes_stops_the_run(client, tiles, tmp_path, once_after, stage, change):
    once_after(stage, lambda: change(tiles[1]))
    with pytest.raises(FileError, match=r"b\.las: changed during the run"):
        run(client, tiles)
    assert (tmp_path / "out" / "b.las").exists() == (stage == "write")


@pytest.mark.parametrize("change", [overwrite, rename_over])
@pytest.mark.parametrize("stage", ["check", "join"])
def test_workers_see_a_change_that_the_client_misses(
    client, tiles, tmp_path, once_after, monkeypatch, stage, change
):
    original = tiles[1].read_bytes()
    monkeypatch.setattr(_changes.Watch, "check", lambda *_: None)
    once_after(stage, lambda: change(tiles[1]))
    with pytest.raises(FileError, match=r"b\.las: changed during the run"):
        run(client, tiles)
    assert not (tmp_path / "out" / "b.las").exists()

    tiles[1].write_bytes(original)  # the same job again, which must keep nothing of the other contents
    run(client, tiles)
    tiled.cluster_files(tiles, tmp_path / "fresh", client=client, device="cpu")
    assert (tmp_path / "out" / "b.las").read_bytes() == (tmp_path / "fresh" / "b.las").read_bytes()


def test_a_change_that_is_undone_during_a_read_is_seen(tiles):
    with pytest.raises(FileError, match="changed"), _changes.unchanged(tiles[0], _changes.digest(tiles[0])):
        before = tiles[0].stat().st_ctime_ns
        while tiles[0].stat().st_ctime_ns == before:  # the clock of files is coarse
            overwrite(tiles[0])
            overwrite(tiles[0])


def test_contents_identify_a_job_and_file_times_do_not(client, tiles, once_after):
    once_after("read", tiles[0].touch)
    assert run(client, tiles).timings and not run(client, tiles).timings
    overwrite(tiles[0])
    assert run(client, tiles).timings


def test_an_array_that_changes_stops_the_run(client, tmp_path, once_after):
    np.save(tmp_path / "X.npy", POINTS)
    X = dask.array.from_delayed(dask.delayed(np.load)(tmp_path / "X.npy"), POINTS.shape, POINTS.dtype)
    once_after("check", lambda: np.save(tmp_path / "X.npy", POINTS[::-1]))
    with pytest.raises(ValueError, match="array changed during the run"):
        tiled.cluster_array(X, tmp_path, client=client, device="cpu")


def test_a_lazy_result_outlasts_later_jobs(client, tiles, tmp_path):
    first = labels_of(client, POINTS, tmp_path / "out")
    expected = first.compute(scheduler="sync")
    assert not np.array_equal(
        labels_of(client, POINTS[::-1], tmp_path / "out").compute(scheduler="sync"), expected
    )
    run(client, tiles)
    written = {path: path.stat().st_ino for path in tmp_path.glob("out/labels-*/*")}
    labels_of(client, POINTS, tmp_path / "out")
    assert written == {path: path.stat().st_ino for path in written}
    assert np.array_equal(first.compute(scheduler="sync"), expected)


def test_a_second_job_runs_beside_the_first_unless_they_share_an_output(client, tiles, tmp_path, once_after):
    def others():
        assert run(client, tiles[1:]).points == 3000
        labels_of(client, POINTS, tmp_path / "out")
        for options in ({}, {"color": True}):
            with pytest.raises(RuntimeError, match=r"another job is writing a\.las"):
                run(client, tiles[:1], **options)

    once_after("route", others)
    assert run(client, tiles[:1]).points == 3000


def test_the_work_of_another_process_is_kept_until_it_is_dead_and_old(tmp_path):
    def next_job(is_old):
        os.utime(tmp_path / "theirs", (0, 0) if is_old else None)
        with _claims.claim(tmp_path / "ours", ["b.las"]):
            return (tmp_path / "theirs").exists()

    script = (
        "import pathlib, sys; from mmc_gpu.distributed._claims import claim\n"
        "with claim(pathlib.Path(sys.argv[1]), ['a.las']): print(flush=True); input()"
    )
    command = [sys.executable, "-c", script, tmp_path / "theirs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert next_job(is_old=True)
        other.kill()
    assert next_job(is_old=False)
    assert not next_job(is_old=True)


def test_storage_without_locks_keeps_all_work(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", refuse)
    with _claims.claim(tmp_path / "first", []), _claims.claim(tmp_path / "second", []):
        assert (tmp_path / "first").is_dir() and (tmp_path / "second").is_dir()


def fill_memory(dask_worker):
    used = int(0.85 * dask_worker.memory_manager.memory_limit)
    dask_worker.monitor.get_process_memory = lambda: used
    dask_worker.memory_manager._maybe_pause_or_unpause(dask_worker, used)


def test_a_cluster_that_stays_paused_is_an_error(client, tiles, once_after, monkeypatch):
    monkeypatch.setattr(_pauses, "PATIENCE_SECONDS", 0)
    once_after("route", lambda: client.run(fill_memory))
    for _ in ("in mid-run", "from the start"):
        with pytest.raises(RuntimeError, match=r"Dask has paused worker .* more memory"):
            run(client, tiles)


def test_tasks_held_by_a_paused_worker_move_to_another(client):
    class PauseOnArrival(distributed.WorkerPlugin):
        def setup(self, worker):
            self.worker = worker

        def transition(self, key, start, finish, **_):
            if self.worker.name == 0 and finish == "executing":
                self.worker.loop.add_callback(fill_memory, self.worker)

    client.register_plugin(PauseOnArrival())
    assert Stages(client, verbose=False)("test", abs, range(0, -8, -1)) == list(range(8))


def test_local_workers_are_never_paused_even_after_a_restart():
    with (
        tiled.LocalWorkers(1, "3GiB").start("cpu") as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        client.restart(timeout=120)
        fractions = client.run(lambda dask_worker: dask_worker.memory_manager.memory_pause_fraction)
    assert list(fractions.values()) == [False]
