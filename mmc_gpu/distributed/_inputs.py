"""The files of a survey: whether they belong together, and their points."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import Path

import numpy as np

from mmc_gpu.distributed._run import not_spatial
from mmc_gpu.io._crs import System
from mmc_gpu.io._las import LAS_SUFFIXES, las_tables
from mmc_gpu.io._las_crs import coordinate_system
from mmc_gpu.io._las_file import open_las
from mmc_gpu.io._las_output import Additions, check_copy
from mmc_gpu.io._las_waveforms import check_waveforms
from mmc_gpu.io._read import refuse_degrees
from mmc_gpu.io._safety import FileError, reading
from mmc_gpu.io._source import system_of
from mmc_gpu.io._table import Request
from mmc_gpu.io._write import same_file


def check_names(sources: list[Path], folder: Path) -> None:
    if not sources:
        raise ValueError("There are no input files.")
    if folder.is_file() or folder.suffix.lower() in LAS_SUFFIXES:
        raise FileError(f"{folder}: the output of a tiled run is a folder, not a file.")
    seen: dict[str, Path] = {}
    for source in sources:
        if source.is_dir():
            raise FileError(f"{source}: is a folder. Name the files in it, as in tiles/*.laz.")
        if source.suffix.lower() not in LAS_SUFFIXES:
            raise not_spatial(f"{source} is not a LAS or LAZ survey (for other points, use cluster_array)")
        if (twin := seen.setdefault(source.stem.lower(), source)) is not source:
            raise FileError(f"{twin} and {source} have the same base name. Rename one, or leave it out.")
        if same_file(source, folder / source.name):
            raise FileError(f"{source}: would be overwritten. Choose another output folder.")
        check_waveforms(source, folder / source.name)


def check_headers(sources: list[Path], cartesian: bool, additions: Additions) -> list[int]:
    """Each file's number of points, once all are known to be in one coordinate system and fit to copy."""
    counts = []
    systems: dict[System, Path] = {}
    for source in sources:
        with reading(source), open_las(source) as las:
            system = coordinate_system(las)
            if not cartesian:
                refuse_degrees(las.header.mins, las.header.maxs, system.in_degrees)
        check_copy(source, additions)
        counts.append(las.header.point_count)
        systems.setdefault(system, source)
    for (ours, first), (theirs, second) in combinations(systems.items(), 2):
        if conflict := ours.conflict(theirs):
            raise FileError(f"{first} and {second} have different {conflict}. Reproject one.")
    if not any(counts):
        raise FileError(f"{sources[0]}: holds no points, and neither does any other input.")
    return counts


def survey_system(sources: Iterable[Path]) -> System:
    """The fullest statement among files that agree, of which some may state nothing."""
    return max(
        map(system_of, sources),
        key=lambda each: (bool(each.horizontal), bool(each.unit), bool(each.vertical)),
    )


class Chunks:
    """A file's points from start to end, with NaN for those left out.

    It never seeks: in lazrs 0.8 a seek lands on the wrong point of a COPC file, and hides a damaged block.
    """

    def __init__(self, source: Path, step: int, request: Request) -> None:
        self.source, self.step, self.request = source, step, request

    def __iter__(self) -> Iterator[np.ndarray]:
        with reading(self.source), open_las(self.source) as las:
            for table in las_tables(las, self.request, self.step):
                table.points[~table.wanted] = np.nan
                yield table.points
