"""The paper's graph: annulus pairs that a straight path joins.

Both forms come down to three squared radii per point: of its hops, and of the annulus's inner and outer
edges. In the neighbour form they are the distances to neighbours kappa, k_minus and k_plus.

Ties. Lengths or angles that agree to one part in a million are equal. A point as far away as the k-th
nearest is among the k nearest, unless the tie would take a neighbourhood past `MAX_NEIGHBORS`, in which
case all the tied points are left out of it. The comparisons with alpha and with given radii are strict.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mmc_gpu._arrays.batches import batches
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.path_rule import MAX_NEIGHBORS, PathRule
from mmc_gpu._search.neighbors import Index, build_index, self_first
from mmc_gpu._search.ordering import MAX_SPATIAL_DIM
from mmc_gpu.kernels.paths import straight_paths

__all__ = ["MAX_NEIGHBORS", "PathRule", "annular_edges"]

TIE = 1e-6  # well above the rounding of float32 distances, and of UTM coordinates a centimetre apart
_TIED = (1 + TIE) ** 2  # the same, as a ratio of squared lengths
_WIDEST = MAX_NEIGHBORS + 2  # a list holds the point itself, its neighbourhood and one point outside it
_FIRST_WIDTH = 32  # of the lists in the radius form; those that prove too short are doubled
_LARGEST_SQUARE = 1e38  # fits float32 and exceeds any squared distance in a prepared cloud


class _Radii(NamedTuple):
    hop: Array
    inner: Array
    outer: Array


def annular_edges(
    backend: Backend, points: Array, rule: PathRule, method: str = "auto"
) -> tuple[Array, Array]:
    """The graph on distinct (m, d) points as int32 `(heads, tails)`, each edge once, with heads < tails.

    Neighbour lists are made in batches and dropped. The neighbour form searches twice, since a pair's test
    needs the radii of points in other batches.
    """
    xp = backend.xp
    index = build_index(backend, points, method)
    if rule.k_plus is None:
        radii, width = _given_radii(backend, len(points), rule), _FIRST_WIDTH
    else:
        radii, width = _radii_from_counts(backend, index, points, rule), rule.k_plus + 2
    heads, tails = [], []
    for rows, ids, squared in _lists(backend, index, points, width, lambda rows, _: radii.outer[rows]):
        if rule.k_plus is None:
            _refuse_full_balls(squared, radii.outer[rows])
        pairs = _annulus_pairs(rows, ids, squared, radii)
        _keep_straight(backend, points, ids, radii.hop, rule.alpha, pairs)
        slots = xp.flatnonzero(pairs)
        starts, ends = rows[slots // ids.shape[1]], ids.take(slots)
        heads.append(xp.minimum(starts, ends))
        tails.append(xp.maximum(starts, ends))
    backend.libraries["paths"] = "numba" if xp.__name__ == "numpy" else "cupy"
    return xp.concatenate(heads), xp.concatenate(tails)


def _given_radii(backend: Backend, n: int, rule: PathRule) -> _Radii:
    assert rule.r is not None and rule.eps_minus is not None and rule.eps_plus is not None
    lengths = float(rule.r) / (1 + TIE), float(rule.eps_minus) * (1 + TIE), float(rule.eps_plus) / (1 + TIE)
    squares = (min(length * length, _LARGEST_SQUARE) for length in lengths)
    return _Radii(*(backend.xp.full(n, square, dtype=backend.xp.float32) for square in squares))


def _radii_from_counts(backend: Backend, index: Index, points: Array, rule: PathRule) -> _Radii:
    assert rule.kappa is not None and rule.k_minus is not None and rule.k_plus is not None
    xp = backend.xp
    ranks = [min(rank, len(points) - 1) for rank in (rule.kappa, rule.k_minus, rule.k_plus)]
    radii = _Radii(*xp.empty((3, len(points)), dtype=xp.float32))
    lists = _lists(backend, index, points, max(ranks) + 2, lambda _, squared: squared[:, ranks[2]] * _TIED)
    for rows, _, squared in lists:
        for radius, rank in zip(radii, ranks, strict=True):
            radius[rows] = squared[:, rank] * _TIED
        if squared.shape[1] == _WIDEST:
            crowded = squared[:, -1] <= radii.outer[rows]
            radii.outer[rows[crowded]] = squared[crowded][:, ranks[2]] / _TIED
    return radii


def _lists(
    backend: Backend,
    index: Index,
    points: Array,
    width: int,
    reach: Callable[[Array, Array], Array],
    pending: Array | None = None,
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield batches of `(rows, ids, squared)`: every point once, with its sorted neighbours, itself first.

    A list runs past the squared distance `reach(rows, squared)`, unless it is as wide as lists can be.
    """
    xp = backend.xp
    widest = min(_WIDEST, len(points))
    width = min(width, widest)
    if pending is None:
        pending = xp.arange(len(points), dtype=xp.int32)
    for batch in batches(backend, len(pending), 32 * width):
        rows = pending[batch]
        ids, squared = self_first(backend, rows, *index.query(points.take(rows, axis=0), width))
        short = squared[:, -1] <= reach(rows, squared)
        if width < widest and short.any():
            yield from _lists(backend, index, points, 2 * width, reach, rows[short])
            rows, ids, squared = rows[~short], ids[~short], squared[~short]
        yield rows, ids, squared


def _refuse_full_balls(squared: Array, outer: Array) -> None:
    if squared.shape[1] == _WIDEST and (squared[:, -1] <= outer).any():
        raise ValueError(
            f"A point has more than {MAX_NEIGHBORS} neighbours within eps_plus, which is the limit. "
            "Lower eps_plus, thin the points, or use k_plus, k_minus and kappa."
        )


def _annulus_pairs(rows: Array, ids: Array, squared: Array, radii: _Radii) -> Array:
    """Mark the pairs to test. One that is in the lists of both its ends is left to the lower id."""
    pairs = (squared <= radii.outer[rows, None]) & (squared > radii.inner[rows, None])
    pairs &= squared > radii.inner.take(ids)
    pairs &= (ids > rows[:, None]) | (squared > radii.outer.take(ids))
    return pairs


def _keep_straight(
    backend: Backend, points: Array, ids: Array, hop: Array, alpha: float, pairs: Array
) -> None:
    """Clear the pairs that no straight path joins."""
    xp = backend.xp
    width, dim = ids.shape[1], points.shape[1]
    is_gram = dim > MAX_SPATIAL_DIM
    depth = width if is_gram else dim
    squared_cosine = math.cos(math.radians(alpha) / (1 + TIE)) ** 2
    for batch in batches(backend, len(ids), 8 * width * (depth + 2 * dim)):
        around = points.take(ids[batch], axis=0).transpose(0, 2, 1).astype(xp.float64, order="C")
        around -= around[:, :, :1].copy()
        tables = around.transpose(0, 2, 1) @ around if is_gram else around
        arguments = tables, depth, width, int(is_gram), hop.take(ids[batch]), squared_cosine, pairs[batch]
        backend.launch(straight_paths, len(tables), *arguments)
