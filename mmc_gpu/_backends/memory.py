"""The host memory that this process may use: the machine's, or less inside a container or a batch job."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

PROCESS = Path("/proc/self")


class Memory(NamedTuple):
    total: int
    free: int


class _Names(NamedTuple):
    """What a version of control groups calls things."""

    limit: str
    usage: str
    file_cache: tuple[str, ...]  # in memory.stat; counted as usage, but given up on demand


_NAMES = {
    "cgroup": _Names(
        "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
    ),
    "cgroup2": _Names("memory.max", "memory.current", ("active_file", "inactive_file")),
}


def host_memory() -> Memory:
    machine = psutil.virtual_memory()
    total, free = machine.total, machine.available
    for folder, names in _groups(PROCESS):
        try:
            limit = int((folder / names.limit).read_text())
            if limit < machine.total:
                total = min(total, limit)
                free = min(free, limit - _held(folder, names))
        except (OSError, ValueError):  # no file, or "max": this group sets no limit
            continue
    return Memory(total, max(0, min(total, free)))


def _held(folder: Path, names: _Names) -> int:
    counts = dict(line.split() for line in _lines(folder / "memory.stat"))
    return int((folder / names.usage).read_text()) - sum(int(counts.get(key, 0)) for key in names.file_cache)


@functools.cache
def _groups(process: Path) -> list[tuple[Path, _Names]]:
    """The process's control group and those above it, any of which may set the limit."""
    memberships = [line.split(":", 2) for line in _lines(process / "cgroup")]
    paths = {
        "cgroup" if controllers else "cgroup2": Path(path)
        for _, controllers, path in memberships
        if not controllers or "memory" in controllers.split(",")
    }
    groups = []
    for kind, root, mount in _mounts(process):
        if kind in paths:
            inside = paths[kind].relative_to(root) if paths[kind].is_relative_to(root) else Path()
            groups += [(mount / each, _NAMES[kind]) for each in (inside, *inside.parents)]
    return groups


def _mounts(process: Path) -> Iterator[tuple[str, Path, Path]]:
    """The kind of each file system that may account for memory, the part of it mounted, and where."""
    for line in _lines(process / "mountinfo"):
        fields = line.split(" ")
        kind, options = fields[-3], fields[-1].split(",")
        if kind == "cgroup2" or (kind == "cgroup" and "memory" in options):
            yield kind, Path(fields[3]), Path(fields[4])


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:  # not Linux
        return []
