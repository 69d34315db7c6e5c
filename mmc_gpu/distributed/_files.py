"""A survey of LAS and LAZ files in, the same files with global labels out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client

from mmc_gpu.distributed._changes import UnchangedChunks, Watch, digest, unchanged
from mmc_gpu.distributed._inputs import Chunks, check_headers, check_names, survey_system
from mmc_gpu.distributed._objects import KIND
from mmc_gpu.distributed._reports import report_writers
from mmc_gpu.distributed._run import Job, Summary, check_options, check_shared, run
from mmc_gpu.distributed._stages import Stages
from mmc_gpu.distributed._store import Store, stamp
from mmc_gpu.distributed._votes import final_labels
from mmc_gpu.distributed._workers import LocalWorkers, connect, default_piece_size
from mmc_gpu.io._columns import GROUND, HEIGHT, LABEL, OBJECT
from mmc_gpu.io._las import CHUNK, LAS_SUFFIXES
from mmc_gpu.io._las_output import Additions, copy_las
from mmc_gpu.io._las_waveforms import copy_waveforms
from mmc_gpu.io._safety import check_writable, replacing
from mmc_gpu.io._source import system_of
from mmc_gpu.io._table import Request
from mmc_gpu.io._write import scene_dimensions


def cluster_files(
    inputs: Iterable[str | PathLike[str]],
    folder: str | PathLike[str],
    *,
    client: Client | LocalWorkers | str | None = None,
    piece_size: int | None = None,
    classes: Sequence[int] | None = None,
    color: bool = False,
    cartesian: bool = False,
    segments: str | PathLike[str] | None = None,
    outlines: str | PathLike[str] | None = None,
    ground: bool = False,
    classify: bool = False,
    objects: bool = False,
    object_table: str | PathLike[str] | None = None,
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
    segments, outlines : a CSV and a GeoPackage to write too, with one row for each cluster of the survey.
    ground : also write `Ground` and `HeightAboveGround`.
    classify : that, and give the ground the class 2.
    objects, object_table : that, and write a global `ObjectID`; and a CSV with one row for each object.
    options : passed to `mmc_gpu.cluster` for each piece.

    Examples
    --------
    >>> cluster_files(Path("tiles").glob("*.laz"), "out").clusters  # doctest: +SKIP
    """
    check_options(piece_size, options)
    paths = [inputs] if isinstance(inputs, str | PathLike) else inputs
    sources = sorted((Path(path).absolute() for path in paths), key=lambda path: path.name)
    check_names(sources, Path(folder))
    watch = Watch(sources)
    objects = objects or object_table is not None
    additions = Additions(scene_dimensions(ground or classify or objects, objects), color, classify)
    counts = check_headers(sources, cartesian, additions)
    Path(folder).mkdir(parents=True, exist_ok=True)
    outputs = [Path(folder).resolve() / source.name for source in sources]
    for output in outputs:
        check_writable(output, LAS_SUFFIXES)
    reports = report_writers(segments, outlines, object_table, objects, survey_system(sources))
    request = Request(classes=None if classes is None else sorted(map(int, classes)))
    with connect(client, options.get("device", "auto")) as connected:
        piece_size = piece_size or default_piece_size(connected)
        check_shared(connected, sources[0])
        stages = Stages(connected, verbose)
        digests = stages("check", digest, sources)
        watch.check()
        names = [source.name for source in sources]
        identity = [
            names,
            digests,
            piece_size,
            request,
            additions,
            options,
            segments,
            outlines,
            object_table,
            *reports,
        ]
        job = _job(sources, digests, counts, outputs, min(CHUNK, piece_size), request, additions)
        with Store.for_job(Path(folder), identity, names) as store:
            job = replace(
                job,
                outputs=[*outputs, *reports],
                writers=[*job.writers, *reports.values()],
                check_inputs=partial(watch.check, digests),
                has_shapes=segments is not None or outlines is not None,
                has_outlines=outlines is not None,
                has_ground=GROUND in additions.extras,
                has_objects=objects,
            )
            return run(stages, store, job, piece_size, options)


def _job(
    sources: list[Path],
    digests: list[str],
    counts: list[int],
    outputs: list[Path],
    step: int,
    request: Request,
    additions: Additions,
) -> Job:
    readers: dict[range, Iterable[np.ndarray]] = {}
    lengths: list[int] = []
    writers = []
    for source, expected, count, output in zip(sources, digests, counts, outputs, strict=True):
        first = len(lengths)
        lengths += [min(step, count - start) for start in range(0, count, step)]
        if count:
            chunks = Chunks(source, step, request)
            readers[range(first, len(lengths))] = UnchangedChunks(chunks, source, expected)
        writers.append(partial(_write_file, source, expected, output, first, step, additions))
    return Job(readers, lengths, outputs, writers)


def _write_file(
    source: Path, expected: str, output: Path, first_chunk: int, step: int, additions: Additions, store: Store
) -> None:
    marker = f"wrote-{output.name}"
    if store.has(marker) and store.load(marker).tolist() == stamp(output):
        return
    factor = system_of(source).height_factor

    def results(row: int) -> dict[str, np.ndarray]:
        chunk = first_chunk + row // step
        columns = {LABEL: final_labels(store, chunk)}
        if GROUND in additions.extras:
            standing = store.load(f"stands-{chunk}")
            columns |= {GROUND: standing["is_ground"], HEIGHT: standing["height"] / factor}
        return columns | ({OBJECT: final_labels(store, chunk, KIND)} if OBJECT in additions.extras else {})

    # The temporary file is in the store, so a killed worker leaves nothing among the outputs.
    with replacing(output, scratch=store.folder) as stream, unchanged(source, expected):
        compress = output.suffix.lower() == ".laz"
        copy_las(source, stream, results, additions, compress=compress)
        copy_waveforms(source, output, scratch=store.folder)
    store.save(marker, np.array(stamp(output)))
