"""Turn the user's array into distinct points of unit size around the origin."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmc_gpu._arrays.batches import batches, require_memory
from mmc_gpu._arrays.groups import Groups, tally
from mmc_gpu._arrays.phases import accumulate
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.validation import checked_points, checked_weights
from mmc_gpu._search.neighbors import build_index
from mmc_gpu._search.ordering import MAX_SPATIAL_DIM, order_with_duplicates
from mmc_gpu.kernels.programs import Team, items, program, threads, width

METRICS = ("euclidean", "cosine")
_BYTES_PER_POINT, _BYTES_PER_COORDINATE = 350, 8  # the least that a whole job takes
SAMPLE = 2048  # rows that give the centre, the scale and the axes
# Coordinates are clipped here, in units of the cloud's size, so that squared distances fit float32.
# From so far away the whole cloud is a single point even to float64.
_FARTHEST = 1e15


@dataclass(frozen=True)
class Cloud:
    """Distinct points, with `points[inverse] * scale + centre` equal to the input.

    Under the cosine metric the input's rows are first scaled to unit length. A row of weight 0 has the
    point nearest to it, and so does a near-copy once those are merged.
    """

    points: Array  # (m, d): float64 in space-filling order for d <= 16, otherwise float32
    inverse: Array  # (n,) int32
    rows: Array  # (m,) a row of the input that is each point
    centre: Array  # (d,) float64
    scale: float
    metric: str
    weights: Array = None  # (n,) of the rows, if they were given
    has_near_copies: bool = True  # for all that is known
    sample: Array = None  # evenly spaced points, on the host, where small steps cost less than launches

    @classmethod
    def of_nodes(cls, backend: Backend, n: int, weights: Array) -> Cloud:
        """The nodes of a graph, as points with no coordinates."""
        xp, nodes = backend.xp, backend.xp.arange(n, dtype="int32")
        return cls(xp.empty((n, 0)), nodes, nodes, xp.empty(0), 1.0, "euclidean", weights, False)

    def copies(self, backend: Backend) -> Array:
        """How many rows of the input each point stands for, or their weight."""
        if self.weights is None and len(self.inverse) == len(self.points):
            return backend.xp.ones(len(self.points))
        if self.weights is None:
            return tally(backend, self.inverse, len(self.points))
        return Groups(backend, self.inverse, len(self.points)).sum(self.weights)

    def with_points(self, backend: Backend, is_kept: Array, hosts: Array) -> Cloud:
        """Only these points. `hosts` has the one among them that each old point becomes."""
        points, rows = self.points[is_kept], self.rows[is_kept]
        return replace(
            self,
            points=points,
            inverse=hosts[self.inverse],
            rows=rows,
            sample=backend.to_host(_sample(points)),
        )

    def transform(self, backend: Backend, X: Any) -> Array:
        """Validate new points and put them in the coordinates of `points`."""
        X = checked_points(backend, X, self.metric)
        if X.shape[1] != len(self.centre):
            raise ValueError(
                f"X has {X.shape[1]} features, but MultiManifoldClustering is expecting "
                f"{len(self.centre)} features as input."
            )
        return _normalized(backend, X, self.metric, self.centre, self.scale)


def prepare(backend: Backend, X: Any, metric: str = "euclidean") -> Cloud:
    """Validate, merge duplicates, centre and rescale. Medians keep outliers from costing precision."""
    if metric not in METRICS:
        raise ValueError(f"metric must be one of {METRICS}, not {metric!r}.")
    X = checked_points(backend, X, metric)
    require_memory(backend, len(X), _BYTES_PER_POINT + _BYTES_PER_COORDINATE * X.shape[1])
    xp = backend.xp
    if X.shape[1] <= MAX_SPATIAL_DIM:
        order, is_new, count = order_with_duplicates(backend, _coordinates(backend, X, metric))
    else:
        order, is_new, count = _order_by_projection(backend, X, metric)
    (inverse, distinct), places = xp.empty((2, len(X)), xp.int32), xp.empty(len(X), xp.int32)
    backend.run(_number, order, is_new, places, inverse, distinct)
    distinct = distinct[:count]
    centre, scale, sample = _centre_and_scale(backend, _gather(X, _sample(distinct)), metric)
    points = _normalized(backend, X, metric, centre, scale, distinct)
    return Cloud(points, inverse, distinct, centre, scale, metric, sample=sample.astype(points.dtype))


def prepare_weighted(backend: Backend, X: Any, metric: str, sample_weight: Any) -> Cloud:
    """The same for rows with weights, or with None. Those of weight 0 have no say."""
    if sample_weight is None:
        return prepare(backend, X, metric)
    xp, X = backend.xp, checked_points(backend, X, metric)
    weights = checked_weights(backend, sample_weight, len(X))
    counted, others = (xp.flatnonzero(mask).astype(xp.int32) for mask in (weights > 0, weights == 0))
    if not len(others):
        return replace(prepare(backend, X, metric), weights=weights)
    cloud, inverse = prepare(backend, X[counted], metric), xp.empty(len(X), xp.int32)
    nearest = build_index(backend, cloud.points).query(cloud.transform(backend, X[others]), 1)[0]
    inverse[counted], inverse[others] = cloud.inverse, nearest[:, 0]
    return replace(cloud, inverse=inverse, rows=counted[cloud.rows], weights=weights)


@program
def _number(team: Team, order: Array, is_new: Array, places: Array, inverse: Array, distinct: Array) -> None:
    for at in items(team, len(order)):
        places[at] = is_new[at]
    accumulate(team, places)
    for at in items(team, len(order)):
        inverse[order[at]] = places[at] - 1
        if is_new[at]:
            distinct[places[at] - 1] = order[at]


def _sample(rows: Array) -> Array:
    return rows[:: -(-len(rows) // SAMPLE)]


def _coordinates(backend: Backend, rows: Array, metric: str) -> Array:
    """Rows as float64, between which Euclidean distance ranks as the metric does."""
    xp = backend.xp
    if metric == "cosine":
        return _moved(backend, rows, None, metric, xp.zeros(rows.shape[1]), 1.0, xp.empty(rows.shape))
    return xp.ascontiguousarray(rows, dtype=xp.float64)


def _centre_and_scale(backend: Backend, rows: Array, metric: str) -> tuple[Array, float, np.ndarray]:
    """Also the rows in those coordinates."""
    sample = backend.to_host(_coordinates(backend, rows, metric))
    middle = (len(sample) - 1) // 2
    centre = np.partition(sample.T.copy(), middle)[:, middle].copy()  # far quicker than `quantile`
    with np.errstate(over="ignore"):
        offsets = sample - centre
        reaches = np.minimum(np.abs(offsets).max(axis=1), sys.float_info.max)
        scale = np.quantile(reaches[reaches > 0], 0.5, method="lower") if reaches.any() else 1.0
        return backend.xp.asarray(centre), float(scale), np.clip(offsets / scale, -_FARTHEST, _FARTHEST)


def _normalized(
    backend: Backend, X: Array, metric: str, centre: Array, scale: float, rows: Array | None = None
) -> Array:
    """The given rows of X, or all, in the cloud's coordinates."""
    count, dim = len(X if rows is None else rows), X.shape[1]
    points = backend.xp.empty((count, dim), "float64" if dim <= MAX_SPATIAL_DIM else "float32")
    return _moved(backend, X, rows, metric, centre, scale, points)


def _moved(
    backend: Backend, X: Array, rows: Array, metric: str, centre: Array, scale: float, points: Array
) -> Array:
    """Fills `points`. Unless a program can read X as it is, batches keep its copies small."""
    xp = backend.xp
    if X.flags.c_contiguous and X.dtype in (np.float32, np.float64):
        lengths = xp.empty((len(points) * (metric == "cosine"), 2))
        backend.run(_move, X, xp.empty(0, xp.int32) if rows is None else rows, lengths, centre, scale, points)
        return points
    for batch in batches(backend, len(points), 64 * X.shape[1]):
        block = xp.ascontiguousarray(X[batch] if rows is None else _gather(X, rows[batch]), dtype=xp.float64)
        _moved(backend, block, None, metric, centre, scale, points[batch])
    return points


@program
def _move(
    team: Team, X: Array, rows: Array, lengths: Array, centre: Array, scale: float, points: Array
) -> None:
    """With room for `lengths`, rows first become unit vectors. A length in one factor could overflow."""
    for point in items(team, len(lengths)):
        given, largest, squares = X[rows[point] if len(rows) else point], 0.0, 0.0
        for axis in range(width(X)):
            largest = max(largest, abs(given[axis]))
        for axis in range(width(X)):
            squares += (given[axis] / largest) ** 2
        lengths[point, 0], lengths[point, 1] = largest, math.sqrt(squares)
    lanes = 1 if threads() == 1 else width(X)
    for item in items(team, len(points) * lanes):
        point = item // lanes
        given = X[rows[point] if len(rows) else point]
        for axis in range(item % lanes, width(X), lanes):
            value = given[axis] / lengths[point, 0] / lengths[point, 1] if len(lengths) else given[axis]
            points[point, axis] = min(max((value - centre[axis]) / scale, -_FARTHEST), _FARTHEST)


def _gather(X: Array, rows: Array) -> Array:
    return X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]  # `take` is faster, but copies a view


def _order_by_projection(backend: Backend, X: Array, metric: str) -> tuple[Array, Array, int]:
    """Sort rows along a generic direction, which brings duplicates together. Mark and count the new ones."""
    xp = backend.xp
    n, dim = X.shape
    frame = _centre_and_scale(backend, _sample(X), metric)[:2]
    direction = xp.asarray(np.random.default_rng(0).standard_normal(dim))
    heights = xp.empty(n)
    for batch in batches(backend, n, 64 * dim):
        # Not a matrix product, which may round equal rows differently.
        heights[batch] = (_normalized(backend, X[batch], metric, *frame) * direction).sum(axis=1)
    order = xp.argsort(heights).astype(xp.int32)
    heights = heights[order]
    is_new = xp.ones(n, dtype=bool)
    tied = xp.flatnonzero(heights[1:] == heights[:-1]) + 1
    for batch in batches(backend, len(tied), 64 * dim):
        this, last = (_normalized(backend, X, metric, *frame, order[tied[batch] - back]) for back in (0, 1))
        is_new[tied[batch]] = (this != last).any(axis=1)
    return order, is_new, int(is_new.sum()) if len(tied) else n
