"""Memory limits, read from the files that Linux would show in a container."""

from types import SimpleNamespace

import numpy as np
import pytest

import mmc_gpu
from mmc_gpu._backends import memory
from mmc_gpu._backends.select import describe

GIB = 2**30


@pytest.fixture
def container(tmp_path, monkeypatch):
    """On a machine of 64 GiB, with 32 free."""
    machine = SimpleNamespace(total=64 * GIB, available=32 * GIB)
    monkeypatch.setattr("psutil.virtual_memory", lambda: machine)
    monkeypatch.setattr(memory, "PROCESS", tmp_path)

    def enter(version, member_of, mounted, groups):
        """`groups` gives each folder's limit, usage and file cache, in bytes."""
        controller, kind = ("4:memory", "cgroup") if version == 1 else ("0:", "cgroup2")
        (tmp_path / "cgroup").write_text(f"1:cpu,cpuacct:/other\n{controller}:{member_of}\n")
        (tmp_path / "mountinfo").write_text(f"4 3 0:3 {mounted} {tmp_path}/fs rw - {kind} none rw,memory\n")
        for name, (limit, usage, cache) in groups.items():
            folder = tmp_path / "fs" / name
            folder.mkdir(parents=True, exist_ok=True)
            unlimited, prefix = (2**63 - 4096, "total_") if version == 1 else ("max", "")
            (folder / ("memory.limit_in_bytes", "memory.max")[version - 1]).write_text(
                f"{limit or unlimited}\n"
            )
            (folder / ("memory.usage_in_bytes", "memory.current")[version - 1]).write_text(f"{usage}\n")
            halves = f"{prefix}active_file {cache // 2}\n{prefix}inactive_file {cache // 2}\n"
            (folder / "memory.stat").write_text(f"shmem 4096\n{halves}")

    return enter


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("member_of", "mounted", "groups", "expected"),
    [
        ("/", "/", {"": (4, 3, 2)}, (4, 3)),
        ("/docker/abc", "/docker/abc", {"": (4, 1, 0)}, (4, 3)),
        ("/job/step", "/", {"job": (8, 6, 0), "job/step": (0, 1, 0)}, (8, 2)),
        ("/job/step", "/", {"job": (8, 7, 0), "job/step": (4, 1, 0)}, (4, 1)),
        ("/", "/", {"": (48, 1, 0)}, (48, 32)),
        ("/", "/", {"": (0, 1, 0)}, (64, 32)),
    ],
    ids=["file cache", "no namespace", "limit above", "busy sibling", "busy machine", "no limit"],
)
def test_the_tightest_limit_counts(container, version, member_of, mounted, groups, expected):
    in_bytes = {name: [size * GIB for size in sizes] for name, sizes in groups.items()}
    container(version, member_of, mounted, in_bytes)
    assert memory.host_memory() == (expected[0] * GIB, expected[1] * GIB)


def test_without_control_groups_the_machine_counts(container):
    assert memory.host_memory() == (64 * GIB, 32 * GIB)


def test_a_fit_that_the_container_cannot_hold_is_refused(container):
    container(2, "/", "/", {"": (GIB, GIB - 2**20, 0)})
    assert describe()["cpu"].endswith(" 1.0 GiB")
    with pytest.raises(MemoryError, match="container's limit"):
        mmc_gpu.cluster(np.random.default_rng(0).random((100_000, 3)), device="cpu")
