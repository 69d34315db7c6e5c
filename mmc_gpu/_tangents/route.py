"""The route for manifolds of many dimensions, and the evidence for it."""

from __future__ import annotations

from mmc_gpu._arrays.groups import tally
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu._options import Options
from mmc_gpu._search.neighbors import build_index, nearest_others
from mmc_gpu._tangents.flats import CLEAR, FLOOR, MOST_AXES, Flats, find_drops, fit_flats
from mmc_gpu._tangents.mixture import NEIGHBORS, SAMPLE, Claims, claim, grow_mixture, neighbourhoods
from mmc_gpu._tangents.model import TangentModel

PROBES = 256
SPOTS, SPOT_SIZE = 16, 512
PROMISING = 0.01  # the share of thin neighbourhoods that is worth growing; near crossings none is thin
THIN, EXACT = 0.1, 0.005  # drops in variance: one that marks a dimension, and one that chance never gives
CLUMPED = 0.15  # the fourth neighbour's distance over the last's; a few tight clumps always span a flat
COVERED = 0.7  # the share of the points that thin flats must hold


def read_tangents(
    backend: Backend, cloud: Cloud, ids: Array, squared: Array, options: Options
) -> TangentModel | None:
    """The model, or None if the cloud is not made of manifolds thinner than itself.

    Curves are left to the atlas, which can splice them across a crossing.
    """
    xp = backend.xp
    if ids.shape[1] < NEIGHBORS:
        return None
    if float(xp.median(squared[:, 3] / (squared[:, -1] + 1e-30))) < CLUMPED**2:
        return None
    points, n = cloud.points.astype(xp.float32, copy=False), len(ids)
    # Real embeddings often drop a little after an axis or two, and near-duplicates drop at the very end.
    drops = find_drops(backend, points, neighbourhoods(backend, ids, PROBES))[:, : 2 * MOST_AXES]
    is_thin = (drops < xp.where(xp.arange(drops.shape[1]) < 3, THIN, CLEAR)).any(axis=1)
    if float(is_thin.mean()) < PROMISING:
        return None
    whole = fit_flats(backend, points, xp.arange(0, n, -(-n // (4 * SAMPLE)), dtype=xp.int32)[None])
    if n > 2 * SPOTS * SPOT_SIZE and not _is_thin_in_spots(backend, points, whole):
        return None
    flats, claims, sizes, dimensions = _grow(backend, points, ids, whole)
    if float(sizes @ (dimensions > 0)) < COVERED * n or float(sizes @ (dimensions == 1)) > n / 2:
        return None
    lost = xp.flatnonzero(claims.homes < 0)
    if len(lost):
        everyone = xp.arange(len(flats), dtype=xp.int32)
        nearest = build_index(backend, flats.centres, "exact").query(points[lost], 1)[0]
        claims[lost] = claim(backend, points[lost], nearest, everyone, nearest[:, 0].copy(), flats, sizes + 1)
    return TangentModel.of(
        backend,
        cloud.points,
        cloud.copies(backend),
        flats,
        claims,
        dimensions,
        (ids, squared),
        options,
    )


def _grow(backend: Backend, points: Array, ids: Array, whole: Flats) -> tuple[Flats, Claims, Array, Array]:
    """The mixture, and the size and dimension of each flat."""
    flats, claims = grow_mixture(backend, points, ids)
    sizes = tally(backend, claims.homes, len(flats))
    return flats, claims, sizes, _dimensions(backend, flats, whole, sizes)


def _is_thin_in_spots(backend: Backend, points: Array, whole: Flats) -> bool:
    """A trial on a large cloud. An even sample would not do: bent manifolds are thin only where dense."""
    centres = points[len(points) // (2 * SPOTS) :: len(points) // SPOTS]
    spots = points[backend.xp.unique(build_index(backend, points, "exact").query(centres, SPOT_SIZE)[0])]
    _, _, sizes, dimensions = _grow(
        backend, spots, nearest_others(backend, spots, NEIGHBORS, "exact")[0], whole
    )
    return float(sizes @ (dimensions > 0)) >= COVERED / 2 * len(spots)


def _dimensions(backend: Backend, flats: Flats, whole: Flats, sizes: Array) -> Array:
    """Each flat's dimension, or 0 if it is not thin, or no thinner than the `whole` cloud.

    A lumpy cloud, such as UMAP's output, is thin by chance, in one dimension here and another there. So only
    the commonest dimension counts, unless a flat is exact.
    """
    xp, width = backend.xp, min(MOST_AXES, flats.drops.shape[1], whole.drops.shape[1])
    beyond = flats.beyond[:, :width] + FLOOR * flats.variances[:, :1]
    drops = xp.where(beyond < THIN * whole.beyond[:, :width], flats.drops[:, :width], 1)
    usual = (sizes @ (drops < THIN)).argmax()
    exact = xp.where(drops.min(axis=1) < EXACT, drops.argmin(axis=1) + 1, 0)
    return xp.where(drops[:, usual] < THIN, usual + 1, exact).astype(xp.int32)
