"""A Dask array of points in, a Dask array of global labels out."""

from __future__ import annotations

import hashlib
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
from distributed import Client

from mmc_gpu.distributed._run import Job, check_options, not_spatial, run
from mmc_gpu.distributed._stages import Stages
from mmc_gpu.distributed._store import Store, fingerprint
from mmc_gpu.distributed._votes import final_labels
from mmc_gpu.distributed._workers import LocalWorkers, connect, default_piece_size
from mmc_gpu.io._las import CHUNK
from mmc_gpu.io._safety import replacing


def cluster_array(
    X: dask.array.Array,
    folder: str | PathLike[str],
    *,
    client: Client | LocalWorkers | str | None = None,
    piece_size: int | None = None,
    verbose: bool = False,
    **options: Any,
) -> dask.array.Array:
    """Cluster a Dask array of points (n, 2) or (n, 3), and return int32 labels (n,) chunked like its rows.

    Rows that are not finite get -1. The labels are read lazily from files in `folder`, which every worker
    must reach, and stay there, whatever other jobs use it, until you delete them. The other parameters are
    those of `cluster_files`.

    >>> labels = cluster_array(dask.array.from_zarr("points.zarr"), "work")  # doctest: +SKIP
    """
    check_options(piece_size, options)
    _check_array(X)
    with connect(client, options.get("device", "auto")) as connected:
        piece_size = piece_size or default_piece_size(connected)
        rows = _at_most(X.chunks[0], min(CHUNK, piece_size))
        blocks = X.astype(np.float64).rechunk((rows, X.shape[1])).to_delayed().ravel().tolist()
        # A Dask name stays the same when the file behind it changes, so the contents identify the job.
        stages = Stages(connected, verbose)
        digests = stages("check", _digest, blocks)
        identity = [digests, rows, piece_size, options]
        results = Path(folder).resolve() / f"labels-{fingerprint(identity)}"
        outputs = [results / f"{chunk}.npy" for chunk in range(len(rows))]
        with Store.for_job(Path(folder), identity) as store:
            if not all(output.exists() for output in outputs):  # else an earlier result may be reading them
                run(stages, store, _job(blocks, digests, rows, outputs), piece_size, options)
    parts = [
        dask.array.from_delayed(dask.delayed(np.load)(output), (length,), np.int32)
        for output, length in zip(outputs, rows, strict=True)
    ]
    return dask.array.concatenate(parts).rechunk(X.chunks[:1])


def _job(blocks: list[Any], digests: list[str], rows: tuple[int, ...], outputs: list[Path]) -> Job:
    sources: dict[range, Any] = {
        range(chunk, chunk + 1): [dask.delayed(_unchanged)(block, digests[chunk])]
        for chunk, block in enumerate(blocks)
    }
    writers = [partial(_write_labels, chunk, output) for chunk, output in enumerate(outputs)]
    return Job(sources, rows, outputs, writers)


def _check_array(X: Any) -> None:
    if not isinstance(X, dask.array.Array):
        raise TypeError(f"Expected a Dask array, got {type(X).__name__}. Wrap it with dask.array.from_array.")
    if X.ndim != 2 or X.shape[1] not in (2, 3):
        raise not_spatial(f"the array has shape {X.shape}")
    if np.isnan(X.shape[0]):
        raise ValueError("The array's chunk sizes are unknown. Call X.compute_chunk_sizes() first.")
    if not X.shape[0] or X.dtype.kind not in "iuf":
        raise ValueError(f"Expected at least one point of real numbers, got {X.dtype} of shape {X.shape}.")


def _at_most(lengths: tuple[int, ...], limit: int) -> tuple[int, ...]:
    return tuple(min(limit, length - start) for length in lengths for start in range(0, length, limit))


def _digest(block: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(block).data).hexdigest()


def _unchanged(block: np.ndarray, expected: str) -> np.ndarray:
    block = np.array(block)  # it may be a view of a mapped file, which could change after the check
    if _digest(block) != expected:
        raise ValueError(
            "The array changed during the run. Repeat the call once nothing is writing to it, "
            "or persist it first if it gives other values each time it is computed."
        )
    return block


def _write_labels(chunk: int, output: Path, store: Store) -> None:
    output.parent.mkdir(exist_ok=True)
    with replacing(output, scratch=store.folder) as stream:
        np.save(stream, final_labels(store, chunk))
