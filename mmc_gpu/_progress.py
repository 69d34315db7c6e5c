"""A bar on the terminal for loops that turn out to be long."""

from __future__ import annotations

import multiprocessing
import sys
from collections.abc import Iterable
from typing import TypeVar

PATIENCE = 2.0  # seconds before a bar appears
Step = TypeVar("Step")


def track(steps: Iterable[Step], name: str) -> Iterable[Step]:
    """Workers stay quiet, since they share their parent's terminal."""
    if not (sys.stderr and sys.stderr.isatty()) or multiprocessing.parent_process():
        return steps
    from tqdm import tqdm

    return tqdm(list(steps), name, leave=False, delay=PATIENCE)
