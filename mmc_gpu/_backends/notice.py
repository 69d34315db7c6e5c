"""Tell the user why the first job on a fresh install is slow."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager

from numba.core import event


class _Notice(event.Listener):
    shown = False

    def on_start(self, started: event.Event) -> None:
        if not self.shown and started.data["dispatcher"].py_func.__module__.startswith("mmc_gpu."):
            self.shown = True
            print("mmc_gpu: compiling the CPU kernels; later runs will reuse them.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        """Only the start is announced."""


_NOTICE = _Notice()


def announce_compiling() -> AbstractContextManager[None]:
    """Print one line per process if a kernel compiles. Numba sends no event when it loads its cache."""
    return event.install_listener("numba:compile", _NOTICE)
