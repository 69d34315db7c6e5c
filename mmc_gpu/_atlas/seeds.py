"""Find neighbourhoods that look like a curve or a surface, each at the finest scale where it does."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.groups import tally
from mmc_gpu._atlas.charts import MAX_DIMENSION, Table, fit_flats
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import build_index

THIN = 0.22  # thickness over width below which a neighbourhood is a flat; random blobs rarely get there
STRIDE = 4  # neighbourhoods overlap so much that trying every fourth one misses nothing
FEW = 4000  # below this many points every neighbourhood is tried: a face may have only one good one
MIN_SUPPORT = 0.25  # share of the overlapping neighbourhoods that must be thin too, to rule out luck
MAX_COVERED = 0.3  # above this share of explained points, a coarse neighbourhood is a thin scene, not a face
EXACT = 0.003  # thickness over width below which fits count as equally good
SMOOTH = 0.08  # thickness over width below which a neighbourhood is clear of any crease
PICKING_ROUNDS = 4


@dataclass
class Seeds(Table):
    members: Array  # (s, k) point ids
    dimensions: Array  # (s,)
    sizes: Array  # (s,) how many points of the whole cloud the members stand for

    @property
    def dimension(self) -> int:
        """The highest dimension that more than a tenth of the seeds have. There must be some."""
        return max(m for m in range(1, MAX_DIMENSION + 1) if float((self.dimensions >= m).mean()) > 0.1)


def find_seeds(backend: Backend, points: Array, size: int, most: int, limit: float, method: str) -> Seeds:
    """Seeds of `size` points and at most `most` dimensions. `points` must be in space-filling order.

    Where noise exceeds the spacing, no neighbourhood is thin. Halving the cloud widens them until they are.
    """
    xp = backend.xp
    covered, stride = xp.zeros(len(points), bool), 1
    found = [Seeds(xp.empty((0, size), xp.int32), xp.empty(0, xp.int32), xp.empty(0, xp.int64))]
    while most > 0 and len(points) >= size * stride and not bool(covered[::stride].all()):
        cloud = xp.ascontiguousarray(points[::stride])
        tried = xp.flatnonzero(~covered[::stride])
        tried = tried[:: min(STRIDE, 1 + len(cloud) // FEW)]
        members = build_index(backend, cloud, method).query(cloud[tried], size)[0]
        dimensions, thickness = _thinness(backend, cloud, members, most, limit)
        thin = (thickness < limit) & (covered[::stride][members].mean(axis=1) <= MAX_COVERED)
        thin &= _support(backend, members, thin, len(cloud)) >= MIN_SUPPORT
        members, dimensions = members[thin] * stride, dimensions[thin]
        covered[members.ravel()] = True
        picked = spread_out(backend, members, thickness[thin], len(points))
        found.append(Seeds(members[picked], dimensions[picked], xp.full(len(picked), stride * size)))
        stride *= 2
    return Seeds.concatenate(backend, found)


def _thinness(
    backend: Backend, points: Array, members: Array, most: int, limit: float
) -> tuple[Array, Array]:
    """The lowest dimension in which each neighbourhood is thin, and its thickness over its width there."""
    xp = backend.xp
    variances = fit_flats(backend, points, members).variances
    ratios = xp.sqrt(variances[:, 1 : most + 1] / xp.maximum(variances[:, :most], 1e-300))
    lowest = xp.argmax(ratios < limit, axis=1)
    return (lowest + 1).astype(xp.int32), ratios[xp.arange(len(ratios)), lowest]


def _support(backend: Backend, members: Array, thin: Array, count: int) -> Array:
    votes, ayes = tally(backend, members.ravel(), count), tally(backend, members[thin].ravel(), count)
    return ayes[members].sum(axis=1) / votes[members].sum(axis=1)


def spread_out(backend: Backend, members: Array, thickness: Array, count: int) -> Array:
    """Pick neighbourhoods, thinnest first, whose inner points lie in no other that was picked."""
    xp = backend.xp
    order = xp.arange(len(members))
    grade = xp.floor(8 * xp.log2(xp.maximum(thickness, EXACT) / EXACT)).astype(xp.int64)
    ranks = xp.empty(len(members), xp.int32)
    ranks[xp.argsort(grade << 32 | (order * 2654435761 & 0xFFFFFFFF))] = order
    size = members.shape[1]
    # Very thin neighbourhoods lie well inside a smooth surface, where fewer and larger patches do.
    is_inner = (xp.arange(size) < max(size // 4, 3)) | ((thickness < SMOOTH) & (len(members) > FEW))[:, None]
    inner = xp.where(is_inner, members, members[:, :1])
    taken, picked = xp.zeros(count, bool), [order[:0]]
    for _ in range(PICKING_ROUNDS):
        best = xp.full(count, len(members), xp.int32)
        xp.minimum.at(best, members[order].ravel(), xp.repeat(ranks[order], members.shape[1]))
        picked.append(order[best[inner[order]].min(axis=1) == ranks[order]])
        taken[members[picked[-1]].ravel()] = True
        order = order[~taken[inner[order]].any(axis=1)]
    return xp.sort(xp.concatenate(picked))
