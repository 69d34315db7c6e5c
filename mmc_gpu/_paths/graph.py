"""The paper's graph: annulus pairs that a straight path joins.

Both forms come down to three squared radii per point: of its hops, and of the annulus's inner and outer
edges. In the neighbour form they are the distances to neighbours kappa, k_minus and k_plus.

Ties. Lengths or angles that agree to one part in a million are equal. A point as far away as the k-th
nearest is among the k nearest, unless the tie would take a neighbourhood past `MAX_NEIGHBORS`, in which
case all the tied points are left out of it. The comparisons with alpha and with given radii are strict.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from mmc_gpu._arrays.batches import batches
from mmc_gpu._arrays.phases import accumulate
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.path_rule import MAX_NEIGHBORS, PathRule
from mmc_gpu._search.neighbors import build_index, put_first
from mmc_gpu._search.ordering import MAX_SPATIAL_DIM
from mmc_gpu.kernels.paths import straight_paths
from mmc_gpu.kernels.programs import Team, items, mark, program, threads, width

__all__ = ["MAX_NEIGHBORS", "PathRule", "Paths", "annular_edges", "straight_paths_of"]

TIE = 1e-6  # well above the rounding of float32 distances, and of UTM coordinates a centimetre apart
_TIED = (1 + TIE) ** 2  # the same, as a ratio of squared lengths
_WIDEST = MAX_NEIGHBORS + 2  # a list holds the point itself, its neighbourhood and one point outside it
_FIRST_WIDTH = 32  # of the lists in the radius form; those that prove too short are doubled
_CACHED = 2**17  # offsets that a CPU's core tests at a time, so that they stay in its cache
_LARGEST_SQUARE = 1e38  # fits float32 and exceeds any squared distance in a prepared cloud


HOP, INNER, OUTER = range(3)  # the columns of a point's squared radii

Query = Callable[[Array, int], tuple[Array, Array]]


class _Lists(NamedTuple):
    """Some points' sorted neighbours, each point itself first."""

    rows: Array
    ids: Array
    squared: Array
    is_short: Array  # the list ends within the outer radius, so a wider one takes its place
    is_whole: bool = False  # they are all the points' lists, and none is short


class Paths(NamedTuple):
    rows: Array  # some points,
    ids: Array  # their neighbours,
    is_joined: Array  # and whether a path leads to each. A pair is marked only once.


def annular_edges(
    backend: Backend, points: Array, rule: PathRule, method: str = "auto"
) -> tuple[Array, Array]:
    """The graph on distinct (m, d) points as int32 `(heads, tails)`, each edge once, with heads < tails."""
    query = build_index(backend, points, method).query
    parts = [_edges(backend, paths) for paths in straight_paths_of(backend, points, query, rule)]
    heads, tails = (parts[0] if len(parts) == 1 else backend.xp.concatenate(parts)).T
    return heads, tails


def straight_paths_of(
    backend: Backend, points: Array, query: Query, rule: PathRule, is_stacked: bool = False
) -> Iterator[Paths]:
    """The same in batches, by a given search.

    If the cloud `is_stacked`, its last axis only keeps several apart, and k_plus ends a list even in a tie.

    Lists are made and dropped. A pair's test needs the radii of both its ends, so the neighbour form
    searches twice unless one batch holds all.
    """
    xp, n = backend.xp, len(points)
    radii, width = xp.empty((n, 3), xp.float32), _FIRST_WIDTH if rule.k_plus is None else rule.k_plus + 2
    lists_of = partial(_lists, backend, query, points, radii, not is_stacked or rule.k_plus is None)
    every: Iterable[_Lists] = lists_of(width, (-1, -1, -1))
    if rule.k_plus is None:
        radii[:] = xp.asarray(_given_radii(rule))
    else:
        assert rule.kappa is not None and rule.k_minus is not None
        ranks = int(rule.kappa), int(rule.k_minus), int(rule.k_plus)
        for lists in lists_of(max(ranks) + 2, ranks):
            if lists.is_whole:
                every = [lists]
    backend.libraries["paths"] = "numba" if xp.__name__ == "numpy" else "cupy"
    return (_tested(backend, points, points.shape[1] - is_stacked, lists, radii, rule) for lists in every)


def _given_radii(rule: PathRule) -> list[float]:
    assert rule.r is not None and rule.eps_minus is not None and rule.eps_plus is not None
    lengths = float(rule.r) / (1 + TIE), float(rule.eps_minus) * (1 + TIE), float(rule.eps_plus) / (1 + TIE)
    return [min(length * length, _LARGEST_SQUARE) for length in lengths]


def _lists(
    backend: Backend,
    query: Query,
    points: Array,
    radii: Array,
    may_widen: bool,
    width: int,
    ranks: tuple[int, int, int],
    pending: Array | None = None,
) -> Iterator[_Lists]:
    """Yield every point's list, and set its radii from these `ranks` unless they are -1."""
    xp, width = backend.xp, min(width, _WIDEST, len(points))
    if pending is None:
        pending = xp.arange(len(points), dtype=xp.int32)
    for batch in batches(backend, len(pending), 32 * width):
        rows = pending[batch]
        lists = _Lists(
            rows,
            *query(points if len(rows) == len(points) else points.take(rows, axis=0), width),
            xp.zeros(len(rows) + 1, xp.int32),
        )
        backend.run(_measure, lists, *ranks, may_widen, radii)
        if has_short := may_widen and bool(lists.is_short[len(rows)]):
            if width == _WIDEST:
                raise ValueError(
                    f"A point has more than {MAX_NEIGHBORS} neighbours within eps_plus, which is the limit. "
                    "Lower eps_plus, thin the points, or use k_plus, k_minus and kappa."
                )
            yield from _lists(
                backend, query, points, radii, True, 2 * width, ranks, rows[lists.is_short[:-1] > 0]
            )
        yield lists._replace(is_whole=len(rows) == len(points) and not has_short)


@program
def _measure(
    team: Team, lists: _Lists, hop: int, inner: int, outer: int, may_widen: bool, radii: Array
) -> None:
    """One more entry of `is_short` says whether any list is."""
    last = width(lists.ids) - 1
    for row in items(team, len(lists.rows)):
        ids, squared, own = lists.ids[row], lists.squared[row], radii[lists.rows[row]]
        if ids[0] < 0:
            continue
        put_first(lists.rows[row], ids, squared)
        filled = last
        while ids[filled] < 0:
            filled -= 1
        if outer >= 0:
            own[HOP], own[INNER] = squared[min(hop, filled)] * _TIED, squared[min(inner, filled)] * _TIED
            own[OUTER] = squared[min(outer, filled)] * _TIED
            if last + 1 == _WIDEST and squared[last] <= own[OUTER]:
                own[OUTER] = squared[outer] / _TIED
        if may_widen and squared[last] <= own[OUTER] and (last + 1 < len(radii) or last + 1 == _WIDEST):
            lists.is_short[row] = 1
            mark(lists.is_short, len(lists.rows), 1)


def _tested(backend: Backend, points: Array, dim: int, lists: _Lists, radii: Array, rule: PathRule) -> Paths:
    xp, (count, width) = backend.xp, lists.ids.shape
    is_gram = dim > MAX_SPATIAL_DIM
    depth, pairs = width if is_gram else dim, xp.empty((count, width), bool)
    squared_cosine = math.cos(math.radians(rule.alpha) / (1 + TIE)) ** 2

    def test(rows: slice) -> None:
        for part in batches(backend, rows.stop - rows.start, 8 * width * (depth + 2 * dim)):
            batch = slice(rows.start + part.start, rows.start + part.stop)
            some = _Lists._make([*(column[batch] for column in lists[:-1]), False])
            around, hops = xp.empty((len(some.rows), dim, width)), xp.empty(some.ids.shape, xp.float32)
            backend.run(_propose, points, some, radii, around, hops, pairs[batch])
            tables = around.transpose(0, 2, 1) @ around if is_gram else around
            arguments = tables, depth, width, int(is_gram), hops, squared_cosine, pairs[batch]
            backend.launch(straight_paths, len(tables), *arguments)

    backend.share_rows(test, count, _CACHED // (width * dim) + 1)
    return Paths(lists.rows, lists.ids, pairs)


def _edges(backend: Backend, paths: Paths) -> Array:
    offsets = backend.xp.zeros(len(paths.rows) + 1, "int32")
    backend.run(_list_pairs, paths, offsets, paths.ids[:0])
    edges = backend.xp.empty((int(offsets[len(paths.rows)]), 2), "int32")
    if len(edges):
        backend.run(_list_pairs, paths, offsets, edges)
    return edges


@program
def _propose(
    team: Team, points: Array, lists: _Lists, radii: Array, around: Array, hops: Array, pairs: Array
) -> None:
    """Mark the pairs to test. One that is in the lists of both its ends is left to the lower id."""
    lanes = 1 if threads() == 1 else width(pairs)
    for item in items(team, len(pairs) * lanes):
        row = item // lanes
        for rank in range(item % lanes, width(pairs), lanes):
            pairs[row, rank] = False
            if lists.ids[row, 0] >= 0:  # the test reads nothing of a point with no pairs
                point, other = lists.rows[row], lists.ids[row, rank]
                for axis in range(width(around)):
                    around[row, axis, rank] = points[other, axis] - points[point, axis] if other >= 0 else 0.0
                hops[row, rank] = 0.0
                if other >= 0 and not lists.is_short[row]:
                    hops[row, rank], squared = radii[other, HOP], lists.squared[row, rank]
                    if max(radii[point, INNER], radii[other, INNER]) < squared <= radii[point, OUTER]:
                        pairs[row, rank] = other > point or squared > radii[other, OUTER]


@program
def _list_pairs(team: Team, paths: Paths, offsets: Array, edges: Array) -> None:
    """With no room in `edges`, only count them."""
    pairs = paths.is_joined
    for row in items(team, len(pairs)):
        count = 0
        for rank in range(width(pairs)):
            if pairs[row, rank] and len(edges) > 0:
                point, other = paths.rows[row], paths.ids[row, rank]
                edges[offsets[row] + count, 0] = min(point, other)
                edges[offsets[row] + count, 1] = max(point, other)
            count += pairs[row, rank]
        if not len(edges):
            offsets[row + 1] = count
    if not len(edges):
        accumulate(team, offsets)
