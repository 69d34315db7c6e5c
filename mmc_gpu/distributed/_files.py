"""A survey of LAS and LAZ files in, the same files with global labels out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from distributed import Client

from mmc_gpu.distributed._run import Job, Summary, check_options, not_spatial, run
from mmc_gpu.distributed._store import Store, stamp
from mmc_gpu.distributed._tasks import final_labels
from mmc_gpu.distributed._workers import LocalWorkers, connect, default_piece_size
from mmc_gpu.io._columns import Request
from mmc_gpu.io._las import CHUNK, LAS_SUFFIXES, declares_degrees, las_table, open_las, projection_records
from mmc_gpu.io._las_output import copy_las
from mmc_gpu.io._read import refuse_degrees
from mmc_gpu.io._safety import FileError, check_writable, reading, replacing
from mmc_gpu.io._write import same_file

if TYPE_CHECKING:
    import laspy


def cluster_files(
    inputs: Iterable[str | PathLike[str]],
    folder: str | PathLike[str],
    *,
    client: Client | LocalWorkers | str | None = None,
    piece_size: int | None = None,
    classes: Sequence[int] | None = None,
    color: bool = False,
    cartesian: bool = False,
    verbose: bool = False,
    **options: Any,
) -> Summary:
    """Cluster LAS or LAZ files as one cloud, and write each to `folder` with a global `ClusterID`.

    Calling it again after an interruption resumes the work.

    Parameters
    ----------
    inputs, folder : paths that every worker can reach. `folder` is created, and also holds the work files.
    client : a Dask client, a scheduler's address, or `LocalWorkers`, which is the default.
    piece_size : points to a piece, without its halo. By default from the workers' memory.
    classes : cluster only these LAS classes; other points get -1.
    color : also paint each cluster in RGB.
    cartesian : accept coordinates that seem to be in degrees.
    options : passed to `mmc_gpu.cluster` for each piece.

    Examples
    --------
    >>> cluster_files(Path("tiles").glob("*.laz"), "out").clusters  # doctest: +SKIP
    """
    check_options(piece_size, options)
    paths = [inputs] if isinstance(inputs, str | PathLike) else inputs
    sources = sorted((Path(path).absolute() for path in paths), key=lambda path: path.name)
    _check_names(sources, Path(folder))
    counts = _check_headers(sources, cartesian)
    Path(folder).mkdir(parents=True, exist_ok=True)
    outputs = [Path(folder).resolve() / source.name for source in sources]
    for output in outputs:
        check_writable(output, LAS_SUFFIXES)
    request = Request(classes=None if classes is None else sorted(map(int, classes)))
    with connect(client, options.get("device", "auto")) as connected:
        piece_size = piece_size or default_piece_size(connected)
        files = [(source.resolve(), source.name, stamp(source)) for source in sources]
        store = Store.for_job(Path(folder), [files, piece_size, request.classes, color, options])
        job = _job(sources, counts, outputs, min(CHUNK, piece_size), request, color)
        return run(connected, store, job, piece_size, options, verbose)


def _check_names(sources: list[Path], folder: Path) -> None:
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


def _check_headers(sources: list[Path], cartesian: bool) -> list[int]:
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


def _job(
    sources: list[Path], counts: list[int], outputs: list[Path], step: int, request: Request, color: bool
) -> Job:
    readers: dict[range, Iterable[np.ndarray]] = {}
    lengths: list[int] = []
    writers = []
    for source, count, output in zip(sources, counts, outputs, strict=True):
        first = len(lengths)
        lengths += [min(step, count - start) for start in range(0, count, step)]
        if count:
            readers[range(first, len(lengths))] = _Chunks(source, step, request)
        writers.append(partial(_write_file, source, output, first, step, color))
    return Job(readers, lengths, outputs, writers)


class _Chunks:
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


def _write_file(source: Path, output: Path, first_chunk: int, step: int, color: bool, store: Store) -> None:
    marker = f"wrote-{output.name}"
    if store.has(marker) and store.load(marker).tolist() == stamp(output):
        return
    # The temporary file is in the store, so a killed worker leaves nothing among the outputs.
    with replacing(output, scratch=store.folder) as stream:
        compress = output.suffix.lower() == ".laz"
        copy_las(
            source,
            stream,
            lambda row: final_labels(store, first_chunk + row // step),
            compress=compress,
            color=color,
        )
    store.save(marker, np.array(stamp(output)))
