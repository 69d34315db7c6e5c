"""The two other path rules of the paper's section 4.2.3, on the same annulus and hops as its own."""

from __future__ import annotations

import heapq
import math

import numpy as np
from numba import njit
from scipy import sparse

from benchmarks.rivals.graphs import annulus, nearest, symmetric

ANY_ANGLE = -2.0  # below every cosine


def hop_to_hop_graph(X: np.ndarray, k_plus: int, k_minus: int, kappa: int, alpha: float) -> sparse.csr_matrix:
    """Each hop turns by less than `alpha` degrees from the hop before (Babaeian et al., 2015)."""
    return _graph(X, k_plus, k_minus, kappa, math.cos(math.radians(alpha)), ANY_ANGLE)


def geodesic_graph(X: np.ndarray, k_plus: int, k_minus: int, kappa: int, alpha: float) -> sparse.csr_matrix:
    """The shortest path alone is tried, and each of its hops must be within `alpha` degrees of the chord."""
    return _graph(X, k_plus, k_minus, kappa, ANY_ANGLE, math.cos(math.radians(alpha)))


def _graph(
    X: np.ndarray, k_plus: int, k_minus: int, kappa: int, turn_cosine: float, chord_cosine: float
) -> sparse.csr_matrix:
    ids = nearest(X, k_plus)[1]
    hops = symmetric(ids[:, :kappa]).tocoo()
    steps = X[hops.col] - X[hops.row]
    lengths = np.linalg.norm(steps, axis=1)
    offsets = np.searchsorted(hops.row, np.arange(len(X) + 1))
    network = offsets, hops.row, hops.col, lengths, steps / lengths[:, None]
    return annulus(ids, k_minus, _joined(X, ids, network, turn_cosine, chord_cosine))


@njit(cache=True)
def _joined(
    X: np.ndarray, ids: np.ndarray, network: tuple, turn_cosine: float, chord_cosine: float
) -> np.ndarray:
    _, starts, _, _, directions = network
    joined = np.zeros(ids.shape, np.bool_)
    distance, last_hop = np.zeros(len(X)), np.full(len(X), -1)
    for source in range(len(X)):
        distance[ids[source]], last_hop[source] = np.inf, -1  # a distance of 0 keeps the search off the rest
        _shortest_paths(source, network, turn_cosine, distance, last_hop)
        for slot, target in enumerate(ids[source]):
            if distance[target] < np.inf:
                chord, hop = X[target] - X[source], last_hop[target]
                least = chord_cosine * math.sqrt(_dot(chord, chord))
                while hop >= 0 and _dot(directions[hop], chord) > least:
                    hop = last_hop[starts[hop]]
                joined[source, slot] = hop < 0
        distance[ids[source]] = 0.0
    return joined


@njit(cache=True)
def _shortest_paths(
    source: int, network: tuple, turn_cosine: float, distance: np.ndarray, last_hop: np.ndarray
) -> None:
    """Dijkstra's search, which refuses a hop that turns too far from the one its start was reached by."""
    offsets, _, ends, lengths, directions = network
    queue = [(0.0, source)]
    while queue:
        so_far, here = heapq.heappop(queue)
        if so_far > distance[here]:
            continue
        for hop in range(offsets[here], offsets[here + 1]):
            there, further = ends[hop], so_far + lengths[hop]
            if further < distance[there] and (
                here == source or _dot(directions[hop], directions[last_hop[here]]) > turn_cosine
            ):
                distance[there], last_hop[there] = further, hop
                heapq.heappush(queue, (further, np.int64(there)))  # type: ignore[misc]


@njit(cache=True, inline="always")
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for axis in range(len(a)):
        total += a[axis] * b[axis]
    return total
