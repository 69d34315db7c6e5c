"""Failures that name the file, and writes that cannot damage one."""

from __future__ import annotations

import os
import stat
import tempfile
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO


class FileError(ValueError):
    """A file cannot be read or written. The message names it, the cause and any remedy."""


class UnusableError(Exception):
    """Raised by a reader with the cause; `reading` adds the name of the file."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises on a damaged file into one `FileError`."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit, GeneratorExit, ImportError):
        raise
    except UnusableError as error:
        raise FileError(f"{path}: {error}") from None
    except OSError as error:
        raise FileError(f"{path}: cannot be read: {error.strerror or error}.") from error
    except BaseException as error:  # a panic in the LAZ decoder is not an Exception
        detail = str(error).partition("\n")[0][:120] or type(error).__name__
        raise FileError(f"{path}: truncated, corrupt or not a {path.suffix} file ({detail}).") from error


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """Open a temporary file that takes the place of `path` only once it is complete and on disk.

    It is kept beside `path`, or in the folder `scratch` on the same file system.
    """
    path = path.resolve()
    temporary = (scratch or path.parent) / f".{uuid.uuid4().hex}.part"
    try:
        # Whoever opens it now can read all that follows, so it starts private if `path` might be.
        opener = partial(os.open, mode=0o600 if path.exists() else 0o666)
        with open(temporary, "x+b", opener=opener) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if path.exists():
            _copy_access(path, temporary)
        temporary.replace(path)
    except OSError as error:
        raise FileError(f"{path}: cannot be written: {error.strerror or error}.") from error
    finally:
        temporary.unlink(missing_ok=True)


def _copy_access(original: Path, temporary: Path) -> None:
    """The group's rights go only to the same group."""
    status = original.stat()
    mode = stat.S_IMODE(status.st_mode)
    if temporary.stat().st_gid != status.st_gid:
        try:
            os.chown(temporary, -1, status.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG
    temporary.chmod(mode)


def check_writable(path: Path, suffixes: Collection[str]) -> None:
    """Fail now, not after the long work, if `path` cannot be written."""
    if path.is_dir():
        raise FileError(f"{path}: is a folder. Name a file in it.")
    if path.suffix.lower() not in suffixes:
        raise FileError(f"{path}: cannot write this kind of file. End its name in {', '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise FileError(f"{path}: the folder {path.parent} does not exist. Create it first.")
    if path.exists() and not os.access(path, os.W_OK):
        raise FileError(f"{path}: is read-only. Choose another name.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise FileError(f"{path}: cannot be written: {error.strerror}.") from error
