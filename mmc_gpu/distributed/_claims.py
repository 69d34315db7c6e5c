"""Jobs that share an output folder: each holds a lock on its own work, and clears only what is abandoned.

The system drops a lock when its process ends, so a crash leaves nothing to clean by hand.
"""

from __future__ import annotations

import errno
import json
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

import locket

LOCK, OUTPUTS = "lock", "outputs"
KEEP_SECONDS = 7 * 24 * 3600  # for an interrupted job to be resumed
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # as on Lustre mounted without flock


@contextmanager
def claim(folder: Path, outputs: Collection[str]) -> Iterator[None]:
    """Hold a job's work folder, and the output names that no other job may write meanwhile."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    if not _has_locks(folder.parent):  # nothing tells a running job from an abandoned one, so all are kept
        folder.mkdir(exist_ok=True)
        yield
        return
    with ExitStack() as held:
        with _turn(folder.parent):
            _make_way(folder, set(outputs))
            folder.mkdir(exist_ok=True)
            held.enter_context(locket.lock_file(folder / LOCK, timeout=0))
            (folder / OUTPUTS).write_text(json.dumps(sorted(outputs)))
        yield


def _turn(parent: Path) -> AbstractContextManager[None]:
    """Jobs look at each other one at a time."""
    return locket.lock_file(parent / LOCK)


def _has_locks(parent: Path) -> bool:
    try:
        with _turn(parent):
            return True
    except OSError as error:
        if error.errno in _NO_LOCKS:
            return False
        raise


def _make_way(folder: Path, outputs: set[str]) -> None:
    for other in folder.parent.glob("*/"):
        theirs, idle_seconds = _outputs_of(other), time.time() - other.stat().st_mtime
        if _is_running(other):
            if other == folder or outputs & theirs:
                what = f"writing {min(outputs & theirs)}" if outputs & theirs else "doing the same work"
                raise RuntimeError(
                    f"{folder.parents[1]}: another job is {what} here. Wait for it, or choose another folder."
                )
        elif other != folder and (outputs & theirs or outputs == theirs or idle_seconds > KEEP_SECONDS):
            shutil.rmtree(other, ignore_errors=True)


def _outputs_of(folder: Path) -> set[str]:
    try:
        return set(json.loads((folder / OUTPUTS).read_text()))
    except (OSError, ValueError):
        return set()


def _is_running(folder: Path) -> bool:
    try:
        with locket.lock_file(folder / LOCK, timeout=0):
            return False
    except (locket.LockError, PermissionError):  # another user's work is not ours to judge
        return True
