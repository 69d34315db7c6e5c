"""From each piece's own labels to global ones. `kind` is empty for clusters, and else prefixes files.

A segment is a label of one piece, and is numbered across all by adding its piece's entry in "first-segment".
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mmc_gpu.distributed import _joining
from mmc_gpu.distributed._store import Store


def vote(store: Store, chunk: int, length: int, kind: str) -> int:
    """Give each row its owner's segment, and record how halos saw it. Returns the number of rows used."""
    rows = store.load(f"rows-{chunk}")
    owned = rows >= 0
    if not store.has(f"{kind}votes-{chunk}"):
        segments, own = of_runs(store, chunk, partial(_segments, store, kind)), np.full(length, -1, np.int32)
        own[rows[owned]] = segments[owned]
        store.save(f"{kind}segments-{chunk}", own)
        store.save(f"{kind}sizes-{chunk}", np.array(np.unique(own[own >= 0], return_counts=True)))
        store.save(f"{kind}votes-{chunk}", _votes(segments[~owned], own[~rows[~owned]]))
    return int(owned.sum())


def vote_on_loan(store: Store, piece: int, chunks: int, kind: str) -> None:
    loan, segments = chunks + piece, partial(_segments, store, kind)
    if not store.has(f"{kind}votes-{loan}"):
        own = segments(piece, ~store.load(f"rows-{loan}"))
        store.save(f"{kind}votes-{loan}", _votes(of_runs(store, loan, segments), own))


def _votes(visitor: np.ndarray, host: np.ndarray) -> np.ndarray:
    labelled = (visitor >= 0) & (host >= 0)
    return _joining.tally(visitor[labelled], host[labelled])


def of_runs(
    store: Store, chunk: int, read: Callable[[int, slice], np.ndarray], dtype: Any = "i4"
) -> np.ndarray:
    """What the pieces say of a chunk's routed rows. `read` is given a piece, and their place in it."""
    parts = [np.empty(0, dtype)]
    for piece, start, stop in store.load(f"runs-{chunk}"):
        chunks, ends = store.load(f"ends-{piece}").T
        end = ends[np.searchsorted(chunks, chunk)]
        parts.append(read(piece, slice(end - (stop - start), end)))
    return np.concatenate(parts)


def _segments(store: Store, kind: str, piece: int, rows: slice | np.ndarray) -> np.ndarray:
    first, stop = store.load(f"{kind}first-segment", slice(piece, piece + 2))
    labels = store.load(f"{kind}labels-{piece}", rows)
    return np.where((labels >= 0) & (labels < stop - first), labels + first, -1).astype(np.int32)


def join(store: Store, chunks: int, smallest: int, kind: str) -> tuple[int, int]:
    """Give each segment its global id. Returns the number of ids, and of the points that have one."""
    segments_per_piece = np.diff(store.load(f"{kind}first-segment"))
    piece_of = np.repeat(np.arange(len(segments_per_piece)), segments_per_piece)
    sizes = np.zeros(len(piece_of), np.int64)
    for chunk in range(chunks):
        segments, counts = store.load(f"{kind}sizes-{chunk}")
        sizes[segments] += counts
    voters = range(chunks + len(segments_per_piece))
    votes = np.concatenate([store.load(f"{kind}votes-{chunk}") for chunk in voters])
    ids = _joining.global_ids(sizes, *_joining.matches(votes, piece_of), smallest)
    store.save(f"{kind}ids", np.append(ids, -1).astype(np.int32))  # so that segment -1 has id -1
    store.save(f"{kind}cluster-sizes", np.bincount(ids[ids >= 0], sizes[ids >= 0]))
    return int(ids.max(initial=-1)) + 1, int(sizes[ids >= 0].sum())


def global_labels(store: Store, piece: int, kind: str = "") -> np.ndarray:
    """Of a piece's rows."""
    return store.load(f"{kind}ids", _segments(store, kind, piece, slice(None)))


def final_labels(store: Store, chunk: int, kind: str = "") -> np.ndarray:
    return store.load(f"{kind}ids", store.load(f"{kind}segments-{chunk}"))
