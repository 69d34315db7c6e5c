"""Tell the user why the first job on a fresh install is slow."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager

from numba.core import event

NOT_KEPT = "to keep them for later runs, set NUMBA_CACHE_DIR to a folder that can be written"


class _Notice(event.Listener):
    shown = False

    def on_start(self, started: event.Event) -> None:
        kernel = started.data["dispatcher"]
        if not self.shown and kernel.py_func.__module__.startswith("mmc_gpu."):
            self.shown = True
            kept = "later runs will reuse them" if kernel.stats.cache_path else NOT_KEPT
            print(f"mmc_gpu: compiling the CPU kernels; {kept}.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        """Only the start is announced."""


_NOTICE = _Notice()


def announce_compiling() -> AbstractContextManager[None]:
    """Print one line per process if a kernel compiles. Numba sends no event when it loads its cache."""
    return event.install_listener("numba:compile", _NOTICE)
