"""Turn the user's array into distinct points of unit size around the origin."""

from __future__ import annotations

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
from mmc_gpu.kernels.programs import Team, items, program

METRICS = ("euclidean", "cosine")
_BYTES_PER_POINT, _BYTES_PER_COORDINATE = 350, 8  # the least that a whole job takes
_SAMPLE = 2048  # rows whose medians give the centre and the scale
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

    def with_points(self, is_kept: Array, hosts: Array) -> Cloud:
        """Only these points. `hosts` has the one among them that each old point becomes."""
        return replace(
            self, points=self.points[is_kept], inverse=hosts[self.inverse], rows=self.rows[is_kept]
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
        order, is_new = order_with_duplicates(backend, _coordinates(backend, X, metric))
    else:
        order, is_new = _order_by_projection(backend, X, metric)
    inverse, distinct, places = (xp.empty(len(X), dtype=xp.int32) for _ in range(3))
    backend.run(_number, order, is_new, places, inverse, distinct)
    distinct = distinct[: int(places[len(X) - 1])]
    centre, scale = _centre_and_scale(backend, _gather(X, _sample(distinct)), metric)
    points = _normalized(backend, X, metric, centre, scale, distinct)
    return Cloud(points, inverse, distinct, centre, scale, metric)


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
    return rows[:: -(-len(rows) // _SAMPLE)]


def _coordinates(backend: Backend, rows: Array, metric: str) -> Array:
    """Rows as float64, between which Euclidean distance ranks as the metric does."""
    xp = backend.xp
    rows = xp.ascontiguousarray(rows, dtype=xp.float64)
    if metric == "cosine":
        rows = rows / xp.abs(rows).max(axis=1, keepdims=True)  # or the squares could overflow
        rows /= xp.sqrt((rows * rows).sum(axis=1, keepdims=True))
    return rows


def _centre_and_scale(backend: Backend, rows: Array, metric: str) -> tuple[Array, float]:
    sample = backend.to_host(_coordinates(backend, rows, metric))
    centre = np.quantile(sample, 0.5, axis=0, method="lower")
    with np.errstate(over="ignore"):
        reaches = np.minimum(np.abs(sample - centre).max(axis=1), sys.float_info.max)
    scale = np.quantile(reaches[reaches > 0], 0.5, method="lower") if reaches.any() else 1.0
    return backend.xp.asarray(centre), float(scale)


def _normalized(
    backend: Backend, X: Array, metric: str, centre: Array, scale: float, rows: Array | None = None
) -> Array:
    """The given rows of X, or all, in the cloud's coordinates. Batches keep float64 copies small."""
    xp = backend.xp
    count, dim = len(X if rows is None else rows), X.shape[1]
    points = xp.empty((count, dim), dtype=xp.float64 if dim <= MAX_SPATIAL_DIM else xp.float32)
    for batch in batches(backend, count, 64 * dim):
        with np.errstate(over="ignore"):  # clipped below
            block = (
                _coordinates(backend, X[batch] if rows is None else _gather(X, rows[batch]), metric) - centre
            )
            block /= scale
        points[batch] = xp.clip(block, -_FARTHEST, _FARTHEST, out=block)
    return points


def _gather(X: Array, rows: Array) -> Array:
    return X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]  # `take` is faster, but copies a view


def _order_by_projection(backend: Backend, X: Array, metric: str) -> tuple[Array, Array]:
    """Sort rows along a fixed generic direction, which brings duplicates together, and mark the new ones."""
    xp = backend.xp
    n, dim = X.shape
    frame = _centre_and_scale(backend, _sample(X), metric)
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
    return order, is_new
