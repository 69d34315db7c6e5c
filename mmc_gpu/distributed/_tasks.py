"""The work done on workers, in the order it happens. A task whose result is in the store skips the work.

A chunk is a run of consecutive input rows; a piece is a box of space. What a piece lends to others is
stored as one more chunk, whose number follows those of the input's.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

import mmc_gpu
from mmc_gpu.distributed import _objects, _pieces, _shapes, _sparse
from mmc_gpu.distributed._store import Store
from mmc_gpu.distributed._workers import whole_worker

FLAT = 1e-4  # thickness over width; no canopy is as thin
FLATNESS_SAMPLE = 10_000


def is_stashed(store: Store, chunks: range) -> bool:
    return store.has(f"read-{chunks.start}")


def stash(store: Store, chunks: range, blocks: Iterable[np.ndarray], piece_size: int) -> None:
    """Keep the points of each chunk, and a sample of them. Rows that are not finite take no part."""
    if is_stashed(store, chunks):
        return
    # To the end of the blocks, whatever their number: only there is their source known not to have changed.
    for chunk, points in enumerate(blocks, chunks.start):
        if chunk in chunks:
            store.save(f"points-{chunk}", points)
            sample = _pieces.draw_sample(points, piece_size, seed=chunk)
            store.save(f"sample-{chunk}", sample[np.isfinite(sample).all(axis=1)])
    store.save(f"read-{chunks.start}", np.empty(0))


def plan(store: Store, chunks: int, piece_size: int) -> int:
    """Choose the pieces, and return their number."""
    if not store.has("boxes"):
        sample = np.concatenate([store.load(f"sample-{chunk}") for chunk in range(chunks)])
        store.save("boxes", np.array(_pieces.plan(sample, piece_size)))
    return store.load("boxes").shape[1]


def route(store: Store, chunk: int) -> np.ndarray:
    """Sort a chunk by piece, copying points into halos. Returns its (piece, start, stop) runs."""
    if not store.has(f"runs-{chunk}"):
        points, (cores, halos) = store.load(f"points-{chunk}"), store.load("boxes")
        usable = np.isfinite(points).all(axis=1)
        found = {piece: rows[usable[rows]] for piece, rows in _pieces.rows_in_boxes(points, halos)}
        rows = np.concatenate([np.empty(0, np.int32), *found.values()], dtype=np.int32)
        bounds = np.cumsum([0, *map(len, found.values())])
        runs = np.column_stack([list(found), bounds[:-1], bounds[1:]]).astype(np.int64)
        points = points.take(rows, axis=0)
        for piece, start, stop in runs:
            owned = _pieces.inside(points[start:stop], cores[piece])
            rows[start:stop] = np.where(owned, rows[start:stop], ~rows[start:stop])  # a halo copy is negative
        store.save(f"routed-{chunk}", points)
        store.save(f"rows-{chunk}", rows)
        store.save(f"runs-{chunk}", runs)
    store.path(f"points-{chunk}").unlink(missing_ok=True)
    return store.load(f"runs-{chunk}")


def lend(store: Store, piece: int, runs: np.ndarray, chunks: int, piece_size: int) -> np.ndarray:
    """Copy a piece's sparse points to the pieces that need them. Returns (piece, start, stop) runs."""
    loan = chunks + piece
    if not store.has(f"runs-{loan}"):
        points, rows, borrowers = np.empty((0, 0)), np.empty(0, np.int32), np.empty(0, np.int64)
        if len(runs):
            points, is_own = store.gather("routed", runs), store.gather("rows", runs) >= 0
            rows, borrowers = _sparse.loans(points, is_own, piece, store.load("boxes"), piece_size)
        pieces, starts, counts = np.unique(borrowers, return_index=True, return_counts=True)
        store.save(f"routed-{loan}", points[rows])
        store.save(f"rows-{loan}", ~rows)
        store.save(f"runs-{loan}", np.column_stack([pieces, starts, starts + counts]))
    return store.load(f"runs-{loan}")


def cluster(
    store: Store, piece: int, runs: np.ndarray, options: dict[str, Any], has_shapes: bool, has_ground: bool
) -> np.ndarray:
    """Run the ordinary pipeline on a piece's (chunk, start, stop) runs. Returns which segments are thin."""
    if not store.has(f"thin-{piece}"):
        lengths = runs[:, 2] - runs[:, 1]
        labels, thin = np.empty(0, np.int32), np.empty(0, bool)
        if lengths.any():
            with whole_worker():
                points = store.gather("routed", runs)
                model = mmc_gpu.MultiManifoldClustering(**options).fit(points)
                labels, thin = model.labels_, _thin_segments(model._dimensions, points)
                if has_shapes:
                    _shapes.keep_texture(store, piece, *model._clusters_on_host())
                if has_ground:
                    _objects.keep_scan(store, piece, model, points, store.gather("rows", runs) >= 0)
        store.save(f"labels-{piece}", labels)
        store.save(f"ends-{piece}", np.column_stack([runs[:, 0], lengths.cumsum()]))
        store.save(f"thin-{piece}", thin)
    return store.load(f"thin-{piece}")


def _thin_segments(dimensions: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Those of lower dimension than space. If the whole piece is flat, as a lake is, they all are."""
    variances = np.linalg.eigvalsh(np.cov(points[:: 1 + len(points) // FLATNESS_SAMPLE].T, bias=True))
    return ((dimensions > 0) & (dimensions < points.shape[1])) | (variances[0] <= FLAT**2 * variances[-1])
