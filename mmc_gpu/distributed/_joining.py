"""Joining the segments of neighbouring pieces through the points that both have labelled."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

FEWEST_SHARED = 6  # points; fewer are a few ambiguous ones on a ridge, not evidence


def tally(visitor: np.ndarray, host: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    """Distinct rows (visitor, host, count), sorted.

    A shared point lies in the core of one piece, in the `host` segment, and in the halo of another, in the
    `visitor` segment.
    """
    pairs, inverse = np.unique(_key(visitor, host), return_inverse=True)
    return np.column_stack([pairs >> 32, pairs & 0xFFFFFFFF, np.bincount(inverse, counts).astype(np.int64)])


def matches(votes: np.ndarray, piece_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of segments that are one surface.

    On each side of the border the two must share most of the smaller one's points. A segment that only
    grazes a halo, where its piece saw too little to judge, therefore joins nothing.
    """
    visitor, host, shared = tally(*votes.T).T
    visitor_total = _totals(_key(visitor, piece_of[host]), shared)
    host_total = _totals(_key(host, piece_of[visitor]), shared)
    agreed = 2 * shared > np.minimum(visitor_total, host_total)
    visitor, host, shared = visitor[agreed], host[agreed], shared[agreed]
    _, here, there = np.intersect1d(_key(visitor, host), _key(host, visitor), True, return_indices=True)
    enough = here[shared[here] + shared[there] >= FEWEST_SHARED]
    return visitor[enough], host[enough]


def global_ids(sizes: np.ndarray, heads: np.ndarray, tails: np.ndarray, smallest: int) -> np.ndarray:
    """Each segment's cluster, numbered by falling size; -1 if that has fewer than `smallest` points."""
    graph = sparse.coo_matrix((np.ones(len(heads), bool), (heads, tails)), shape=(len(sizes), len(sizes)))
    count, cluster = connected_components(graph, directed=False)
    totals = np.bincount(cluster, sizes, count)
    rank = np.empty(count, np.int32)
    rank[np.argsort(-totals, kind="stable")] = np.arange(count)
    return np.where(totals >= smallest, rank, -1)[cluster]


def _key(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    return major.astype(np.int64) << 32 | minor


def _totals(keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each row, the sum of the counts of all rows with its key."""
    inverse = np.unique(keys, return_inverse=True)[1]
    return np.bincount(inverse, counts)[inverse]
