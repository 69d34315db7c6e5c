"""Notice an input file that changes during a run, whose labels would belong to other points.

The contents decide. File times only say when to look, since they can be restored and differ between machines.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mmc_gpu.io._safety import FileError, reading


def digest(path: Path) -> str:
    with reading(path), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def unchanged(path: Path, expected: str) -> Iterator[None]:
    """Fail unless all that the block read from `path` was of the expected contents."""
    before = _status(path)
    try:
        yield
    except Exception:  # a change explains any other failure
        _require(path, before, expected)
        raise
    _require(path, before, expected)


class UnchangedChunks:
    """A file's chunks, which end in an error if it has changed."""

    def __init__(self, chunks: Iterable[np.ndarray], path: Path, expected: str) -> None:
        self.chunks, self.path, self.expected = chunks, path, expected

    def __iter__(self) -> Iterator[np.ndarray]:
        with unchanged(self.path, self.expected):
            yield from self.chunks


class Watch:
    """The client's cheap check on all inputs, from before their headers are read."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._seen = {path: _status(path) for path in paths}

    def check(self, digests: Sequence[str] | None = None) -> None:
        """Given the digests, a file that was only touched passes."""
        for index, (path, seen) in enumerate(self._seen.items()):
            if (status := _status(path)) != seen:
                if digests is None:
                    raise _changed(path)
                _require(path, status, digests[index])
                self._seen[path] = status


def _require(path: Path, status: tuple[int, ...], expected: str) -> None:
    if not status or _status(path) != status or digest(path) != expected or _status(path) != status:
        raise _changed(path) from None


def _status(path: Path) -> tuple[int, ...]:
    """A program can put back a file's size and modification time, but not its change time."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _changed(path: Path) -> FileError:
    return FileError(f"{path}: changed during the run. Repeat the command once nothing is writing to it.")
