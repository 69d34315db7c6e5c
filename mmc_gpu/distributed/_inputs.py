"""The files of a survey: whether they belong together, and their points."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mmc_gpu.distributed._run import not_spatial
from mmc_gpu.io._las import LAS_SUFFIXES, declares_degrees, las_table, open_las, projection_records
from mmc_gpu.io._read import refuse_degrees
from mmc_gpu.io._safety import FileError, reading
from mmc_gpu.io._table import Request
from mmc_gpu.io._write import same_file

if TYPE_CHECKING:
    import laspy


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


def check_headers(sources: list[Path], cartesian: bool) -> list[int]:
    """Each file's number of points, once all are known to be in one coordinate system."""
    counts, stated = [], {}
    for source in sources:
        with reading(source), open_las(source) as reader:
            header = reader.header
            if not cartesian:
                refuse_degrees(header.mins, header.maxs, declares_degrees(header))
            counts.append(header.point_count)
            text = b"".join(record.record_data_bytes() for record in projection_records(header))
            if text and text not in stated:
                stated[text] = source, _coordinate_system(header)
    systems = list(stated.values())
    for source, system in systems[1:]:
        if system != systems[0][1]:
            raise FileError(f"{systems[0][0]} and {source} have different coordinate systems. Reproject one.")
    if not any(counts):
        raise FileError(f"{sources[0]}: holds no points, and neither does any other input.")
    return counts


def _coordinate_system(header: laspy.LasHeader) -> object:
    """Something equal for equal systems: pyproj's reading, or the raw GeoTIFF keys of a user-defined one."""
    system = header.parse_crs()
    if system is not None and not system.is_geographic:
        return system
    return [record.record_data_bytes() for record in projection_records(header)]


class Chunks:
    """A file's points from start to end, with NaN for those left out.

    It never seeks: in lazrs 0.8 a seek lands on the wrong point of a COPC file, and hides a damaged block.
    """

    def __init__(self, source: Path, step: int, request: Request) -> None:
        self.source, self.step, self.request = source, step, request

    def __iter__(self) -> Iterator[np.ndarray]:
        with reading(self.source), open_las(self.source, geometry_only=True) as reader:
            for records in reader.chunk_iterator(self.step):
                table = las_table(records, self.request)
                table.points[~table.wanted] = np.nan
                yield table.points
