"""Fits in forked children, on several threads, and where nothing can be written."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from mmc_gpu._backends.blas import _libraries
from mmc_gpu._backends.select import select_backend
from mmc_gpu.kernels import _cache, _kernel, _threads
from mmc_gpu.kernels.groups import group_sums

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and sets affinities")

FITS = """
import importlib.util, multiprocessing, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np, threadpoolctl, mmc_gpu
from mmc_gpu import datasets

blob = np.random.default_rng(0).normal(size=(1500, 32))
JOBS = [(datasets.town(20_000)[0], {}), (blob, {"n_clusters": 3})]
if importlib.util.find_spec("faiss"):
    JOBS.append((blob, {"n_clusters": 3, "neighbors": "faiss"}))

def fit_all(_=None):
    return [mmc_gpu.cluster(X, device="cpu", **options).tolist() for X, options in JOBS]

first = fit_all()
"""
KERNEL = """
import numpy as np, mmc_gpu
from mmc_gpu.kernels.groups import group_samples
samples = np.empty((1, 2), np.int64)
group_samples(1, np.array([0, 2]), np.array([7, 8]), 2, samples)
print(samples.tolist())
"""
NO_TEMPORARY_FOLDER = "import tempfile; tempfile.tempdir = '/dev/null/tmp'\n"


def python(script, folder=ROOT, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "CUPY"))}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_forked_children_fit_after_their_parent_has():
    python(
        FITS + "with multiprocessing.get_context('fork').Pool(2) as pool:\n"
        "    assert pool.map_async(fit_all, range(2)).get(300) == [first] * 2"
    )


def test_threads_fit_at_once_and_leave_the_process_as_it_was():
    python(
        FITS + "before = threadpoolctl.threadpool_info()\n"
        "assert list(ThreadPoolExecutor(2).map(fit_all, range(4))) == [first] * 4\n"
        "assert threadpoolctl.threadpool_info() == before\n"
        "assert ('ignore', None, UserWarning, None, 0) not in warnings.filters",
        NUMBA_THREADING_LAYER="workqueue",
    )


def test_a_thread_fits_after_the_main_one_has_ended():
    late = "threading.Thread(target=lambda: (threading.main_thread().join(), print(fit_all() == first)))"
    assert python(FITS + f"{late}.start()") == "True"


@pytest.mark.parametrize(
    ("setup", "environment"),
    [
        ("import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", {}),
        ("import numba; numba.set_num_threads(1)", {}),
        ("", {"NUMBA_NUM_THREADS": "1"}),
    ],
)
def test_the_thread_count_follows_the_users_limits(setup, environment):
    script = f"{setup}\nfrom mmc_gpu.kernels._threads import thread_count\nprint(thread_count())"
    assert python(script, **environment) == "1"


def test_a_thread_limit_ends_with_its_block(monkeypatch):
    monkeypatch.setattr(_threads, "_cores", lambda: 8)
    before = _threads.thread_count()
    with _threads.thread_limit(1):
        assert _threads.thread_count() == 1
    assert _threads.thread_count() == before


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_shares_that_end_inside_a_row_miss_nothing(monkeypatch, threads):
    monkeypatch.setattr(_kernel, "thread_count", lambda: threads)
    monkeypatch.setattr(_kernel, "WAKE_SECONDS", 1e-15)
    values, sums = np.random.default_rng(0).random((53, 5)), np.full((53, 5), np.nan)
    group_sums(sums.size, np.arange(54), np.arange(53), values, 5, sums)
    assert np.array_equal(sums, values)


def test_a_helpers_error_reaches_the_caller():
    caller, helped = threading.current_thread(), threading.Event()

    def work():
        if threading.current_thread() is not caller:
            helped.set()
            raise MemoryError
        helped.wait(60)

    with pytest.raises(MemoryError):
        _threads.work_together(work, 1)


@pytest.fixture
def locked_down(tmp_path):
    """Runs a script where no cache folder can be made, even by root: files stand in their places."""
    shutil.copytree(ROOT / "mmc_gpu", tmp_path / "mmc_gpu", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "mmc_gpu" / "kernels" / "__pycache__").touch()
    (tmp_path / "tmp").mkdir()
    places = {"HOME": "/dev/null/home", "XDG_CACHE_HOME": "/dev/null/cache", "TMPDIR": str(tmp_path / "tmp")}
    return lambda script: python(script, tmp_path, **places)


def test_a_read_only_install_keeps_its_kernels_in_the_temporary_folder(locked_down, tmp_path):
    assert locked_down(KERNEL) == "[[7, 8]]"
    assert list((tmp_path / "tmp").rglob("groups.group_samples*.nbc"))


def test_kernels_run_where_nothing_can_be_written(locked_down):
    assert locked_down(NO_TEMPORARY_FOLDER + KERNEL) == "[[7, 8]]"


@pytest.mark.emulated
@pytest.mark.parametrize(("setup", "on_disk"), [("", True), (NO_TEMPORARY_FOLDER, False)])
def test_real_cupy_imports_without_a_home(locked_down, setup, on_disk):
    script = (
        "import os\n"
        "from mmc_gpu._backends.select import select_backend\n"
        "with select_backend('auto'): from cupy.cuda import compiler\n"
        "if not os.environ.get('CUPY_CACHE_IN_MEMORY'): compiler._kernel_cache_backend.save('k', b'x', '')\n"
        "print(compiler._kernel_cache_backend.load('k') == b'x')"
    )
    assert locked_down(setup + script) == str(on_disk)


def test_a_spare_folder_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    _cache.spare_folder().chmod(0o777)
    assert _cache.spare_folder() is None


def test_a_change_to_a_helper_reaches_a_cached_kernel(tmp_path):
    shutil.copytree(ROOT / "mmc_gpu", tmp_path / "mmc_gpu", ignore=shutil.ignore_patterns("__pycache__"))
    script, helpers = KERNEL.replace("np.empty", "np.zeros"), tmp_path / "mmc_gpu" / "kernels" / "_kernel.py"
    assert python(script, tmp_path) == "[[7, 8]]"
    helpers.write_text(helpers.read_text().replace("range(max(count[0], 0), count[1])", "range(0)"))
    assert python(script, tmp_path) == "[[0, 0]]"


def test_kernels_compile_though_the_user_has_switched_numba_off(tmp_path):
    script = KERNEL + (
        "from mmc_gpu._backends.cpu import CpuBackend\n"
        "from mmc_gpu._cloud.prepare import prepare\n"
        "print(len(prepare(CpuBackend(), np.eye(3)[[0, 1, 0]]).points))\n"
        "import numba; print(type(numba.njit(lambda: 0)).__name__)"
    )
    printed = python(script, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path))
    assert printed.splitlines() == ["[[7, 8]]", "2", "function"]


def test_blas_has_one_thread_until_the_last_of_overlapping_jobs_ends():
    def counts():
        return {each["num_threads"] for each in _libraries().info()}

    with threadpool_limits(2, "blas"):
        first, second = select_backend("cpu"), select_backend("cpu")
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == {2}
