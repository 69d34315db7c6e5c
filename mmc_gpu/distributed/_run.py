"""The stages of a tiled run, as the client drives them. It handles counts and offsets, never points."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client

import mmc_gpu
from mmc_gpu._atlas.constants import SMALLEST
from mmc_gpu.distributed import _joining, _objects, _shapes, _tasks, _votes
from mmc_gpu.distributed._stages import Stages
from mmc_gpu.distributed._store import Store
from mmc_gpu.distributed._workers import worker_devices

SMALLEST_PIECE = 5_000  # points; below this a piece is mostly halo


@dataclass(frozen=True)
class Summary:
    """The outcome of a tiled run. `timings` holds the seconds of each stage, and is empty if none ran."""

    points: int
    left_out: int
    clusters: int
    clutter: int
    pieces: int
    piece_size: int
    device: str
    timings: dict[str, float] = field(compare=False)
    ground: int | None = None  # points, if it was asked for
    objects: int | None = None


@dataclass(frozen=True)
class Job:
    """What differs between files and arrays."""

    sources: dict[range, Iterable[Any]]  # chunks that are read together, and their arrays, perhaps delayed
    lengths: Sequence[int]  # of each chunk
    outputs: Sequence[Path]
    writers: Sequence[Callable[[Store], None]]  # one for each output
    check_inputs: Callable[[], None] = lambda: None  # raises if they have changed
    has_shapes: bool = False  # some writer needs the table,
    has_outlines: bool = False  # and the outlines
    has_ground: bool = False
    has_objects: bool = False


def check_options(piece_size: int | None, options: dict[str, Any]) -> None:
    if options.get("n_clusters") is not None:
        raise ValueError(
            "Tiling finds the number of clusters by itself, since no piece can know its share of a given "
            "count. Leave out -k (n_clusters), or cluster in one piece."
        )
    if options.get("metric", "euclidean") != "euclidean":
        raise not_spatial("the metric is not Euclidean")
    if piece_size is not None and piece_size < SMALLEST_PIECE:
        raise ValueError(
            f"A piece size of {piece_size:,} is too small: use {SMALLEST_PIECE:,} points or more."
        )
    mmc_gpu.MultiManifoldClustering(**options)._checked_options()


def not_spatial(cause: str) -> ValueError:
    return ValueError(f"Tiling is for 2-D or 3-D spatial data, but {cause}. Cluster embeddings in one piece.")


def run(stages: Stages, store: Store, job: Job, piece_size: int, options: dict[str, Any]) -> Summary:
    if (earlier := store.finished(job.outputs)) is not None:
        return Summary(**earlier, timings={})
    check_shared(stages.client, store.folder)
    device = worker_devices(stages.client, options.get("device", "auto"))
    chunks = range(len(job.lengths))

    def stage(name: str, task: Callable[..., Any], *arguments: Sequence[Any], **shared: Any) -> list[Any]:
        results = stages(name, partial(task, store), *arguments, **shared)
        job.check_inputs()
        return results

    unread = [group for group in job.sources if not _tasks.is_stashed(store, group)]
    stage("read", _tasks.stash, unread, [job.sources[group] for group in unread], piece_size=piece_size)
    (pieces,) = stage("plan", _tasks.plan, [len(chunks)], piece_size=piece_size)
    routes = stage("route", _tasks.route, chunks)
    routes += stage(
        "lend",
        _tasks.lend,
        range(pieces),
        _by_piece(routes, pieces),
        chunks=len(chunks),
        piece_size=piece_size,
    )
    runs = _by_piece(routes, pieces)
    wanted = {"has_shapes": job.has_shapes, "has_ground": job.has_ground}
    thin = stage("cluster", _tasks.cluster, range(pieces), runs, options=options, **wanted)

    def join(kind: str, counts: list[int], smallest: int) -> tuple[int, int, int]:
        """The rows that were used, the global ids, and the rows that have one."""
        store.save(f"{kind}first-segment", np.cumsum([0, *counts]))
        used = sum(stage(f"{kind}compare", _votes.vote, chunks, job.lengths, kind=kind))
        stage(f"{kind}compare loans", _votes.vote_on_loan, range(pieces), chunks=len(chunks), kind=kind)
        smallest = options.get("min_cluster_size") or smallest
        ((count, named),) = stage(f"{kind}join", _votes.join, [len(chunks)], smallest=smallest, kind=kind)
        return used, count, named

    used, clusters, clustered = join("", _segment_counts(thin), _joining.FEWEST_SHARED)
    ground = objects = None
    if job.has_shapes:
        dealt = _shapes.deal(stage("thin", _shapes.thin, range(pieces), runs, piece_size=piece_size))
        bounds = stage("measure", _shapes.measure, range(pieces), dealt, has_outlines=job.has_outlines)
        if job.has_outlines:
            stage("ridges", _shapes.meet, range(pieces), _shapes.overlapping(bounds))
    if job.has_ground:
        asked = {"device": options.get("device", "auto"), "has_objects": job.has_objects}
        counts = stage("ground", _objects.find, range(pieces), runs, **asked)
        ground = sum(stage("heights", _objects.gather, chunks, job.lengths))
    if job.has_objects:
        objects = join(_objects.KIND, counts, SMALLEST)[1]
        stage("object-boxes", _objects.tally, range(pieces), runs)
    stage("write", _write, job.writers)

    points, sizes = sum(job.lengths), (pieces, piece_size)
    summary = Summary(
        points, points - used, clusters, used - clustered, *sizes, device, stages.timings, ground, objects
    )
    store.finish({name: value for name, value in asdict(summary).items() if name != "timings"}, job.outputs)
    return summary


def _write(store: Store, writer: Callable[[Store], None]) -> None:
    writer(store)


def _by_piece(routes: list[np.ndarray], pieces: int) -> list[np.ndarray]:
    """From each chunk's (piece, start, stop) rows to each piece's (chunk, start, stop) rows."""
    runs = np.concatenate(routes)
    piece = runs[:, 0].copy()
    runs[:, 0] = np.repeat(np.arange(len(routes)), [len(route) for route in routes])
    return np.split(
        runs[np.argsort(piece, kind="stable")], np.bincount(piece, minlength=pieces).cumsum()[:-1]
    )


def _segment_counts(thin: list[np.ndarray]) -> list[int]:
    """A piece of pure canopy is cut into blobs. In a survey with curves or surfaces, those are clutter."""
    has_thin = any(piece.any() for piece in thin)
    return [len(piece) if piece.any() or not has_thin else 0 for piece in thin]


def check_shared(client: Client, path: Path) -> None:
    blind = [worker for worker, sees in client.run(path.exists).items() if not sees]
    if blind:
        raise RuntimeError(
            f"Worker {blind[0]} cannot see {path}. "
            "Inputs and output must be on storage that every worker has at the same path."
        )
