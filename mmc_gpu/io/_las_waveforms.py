"""Waveforms kept beside a LAS file. Only its name links them to it, so a copy needs its own."""

from __future__ import annotations

import filecmp
import shutil
from pathlib import Path

from mmc_gpu.io._safety import FileError, reading, replacing

SUFFIXES = (".wdp", ".wdz", ".WDP", ".WDZ")  # .wdz is LASzip's compressed form


def check_waveforms(source: Path, output: Path) -> None:
    for original, copy in _pairs(source, output):
        with reading(original):
            original.open("rb").close()
            differs = copy.exists() and not filecmp.cmp(original, copy, shallow=False)
        if differs:
            raise FileError(
                f"{copy}: holds other waveforms than {original}. Remove it, or choose another output."
            )


def copy_waveforms(source: Path, output: Path, scratch: Path | None = None) -> None:
    """Call `check_waveforms` first: a file that is already there is taken to be the same."""
    for original, copy in _pairs(source, output):
        if not copy.exists():
            with replacing(copy, scratch) as stream, original.open("rb") as waveforms:
                shutil.copyfileobj(waveforms, stream)


def _pairs(source: Path, output: Path) -> list[tuple[Path, Path]]:
    pairs = [(source.with_suffix(suffix), output.with_suffix(suffix)) for suffix in SUFFIXES]
    return [(original, copy) for original, copy in pairs if original.is_file() and original != copy]
