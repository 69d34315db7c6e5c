"""Where compiled code is kept when the install and the home folder are read-only."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba


def cached_jit(function: Callable[..., None]) -> Any:
    """Compile on first use, keeping the code where Numba would, else in `spare_folder`, else in memory."""
    options: Any = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # Numba finds no folder that it can write
        compiled.enable_caching()
        return compiled
    if folder := spare_folder():
        settings: Any = numba.config
        usual, settings.CACHE_DIR = settings.CACHE_DIR, str(folder)
        try:
            compiled.enable_caching()
        finally:
            settings.CACHE_DIR = usual
    return compiled


def spare_folder() -> Path | None:
    """A temporary folder that outlasts the process. Its code gets run, so nobody else may write to it."""
    try:
        folder = Path(tempfile.gettempdir()) / f"mmc-gpu-{os.getuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except (OSError, AttributeError):  # Windows has no user ids
        return None
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
    return folder if is_private and can_write(folder) else None


def can_write(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
