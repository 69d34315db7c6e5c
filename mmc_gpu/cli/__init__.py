"""The `mmc-gpu` command."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from mmc_gpu.cli._arguments import parse

FAILED, INTERRUPTED = 1, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. What the user can put right is reported in one line."""
    arguments = parse(argv)
    try:
        arguments.run(arguments)
    except KeyboardInterrupt:
        print("mmc-gpu: interrupted", file=sys.stderr)
        return INTERRUPTED
    except (ValueError, RuntimeError, OSError, MemoryError, ImportError) as error:
        print(f"mmc-gpu: {' '.join(str(error).split()) or type(error).__name__}", file=sys.stderr)
        return FAILED
    return 0
