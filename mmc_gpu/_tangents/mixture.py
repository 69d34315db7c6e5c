"""Flats that compete for the points. One that lies on a single manifold is thin, and so it wins them."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.draws import uniform
from mmc_gpu._arrays.groups import Groups, renumber, tally
from mmc_gpu._arrays.tables import Table
from mmc_gpu._backends import Array, Backend
from mmc_gpu._progress import track
from mmc_gpu._tangents.flats import MOST_AXES, Flats, fit_flats
from mmc_gpu.kernels.tangents import choose_flats

NEIGHBORS = 32  # enough to span ten dimensions
POINTS_PER_SEED, FEWEST_SEEDS = 16, 64
SAMPLE = 64  # the most points that a flat is fitted to
ROUNDS = 16
SETTLED = 0.01  # the share of the points that still move when the rounds may stop
# The noise counts as if there were only so many axes. Summed over hundreds, the least difference between two
# estimates of it would outweigh everything else.
COUNTED_AXES = MOST_AXES + 2


@dataclass
class Claims(Table):
    homes: Array  # the likeliest flat of each point
    rivals: Array  # the next likeliest, or -1
    margins: Array  # twice the log of the odds between them
    misfits: Array  # squared distance from the home over its variance, per axis: about 1 for its own points


def neighbourhoods(backend: Backend, ids: Array, count: int) -> Array:
    """`count` points at random, each with its neighbours."""
    xp = backend.xp
    seeds = xp.sort(xp.argsort(uniform(backend, len(ids), 0))[:count]).astype(xp.int32)
    return xp.concatenate([seeds[:, None], ids[seeds]], axis=1)


def grow_mixture(backend: Backend, points: Array, ids: Array) -> tuple[Flats, Claims]:
    """Start a flat on one neighbourhood in a few, then reassign and refit. Flats that starve are dropped."""
    xp, n = backend.xp, len(points)
    members = neighbourhoods(backend, ids, max(n // POINTS_PER_SEED, min(n // 2, FEWEST_SEEDS)))
    flats, homes = fit_flats(backend, points, members), xp.full(n, -1, xp.int32)
    xp.maximum.at(homes, members.ravel(), xp.repeat(xp.arange(len(flats), dtype=xp.int32), members.shape[1]))
    claims = claim(backend, points, ids, homes, homes, flats, xp.ones(len(flats)))
    for _ in track(range(ROUNDS), "tangents"):
        sizes = tally(backend, claims.homes, len(flats))
        kept = sizes >= xp.minimum(flats.ranks + 3, sizes.max())
        homes = xp.where(claims.homes < 0, -1, renumber(backend, kept)[claims.homes])
        flats = fit_flats(backend, points, Groups(backend, homes, int(kept.sum())).sample(SAMPLE))
        claims = claim(backend, points, ids, homes, homes, flats, sizes[kept])
        if float((claims.homes != homes).mean()) < SETTLED:
            break
    return flats, claims


def claim(
    backend: Backend, points: Array, ids: Array, homes: Array, own: Array, flats: Flats, sizes: Array
) -> Claims:
    """Each point's choice among the `homes` of its `ids`, and the flat that it helped to shape, `own`."""
    xp, (count, d) = backend.xp, points.shape
    axes, is_along = min(d, COUNTED_AXES), xp.arange(flats.variances.shape[1]) < flats.ranks[:, None]
    volumes = (xp.log(flats.variances) * is_along).sum(axis=1) + (axes - flats.ranks) * xp.log(flats.noises)
    claims = Claims(*xp.empty((2, count), xp.int32), *xp.empty((2, count)))
    backend.launch(
        choose_flats,
        count,
        *(points, d, ids, ids.shape[1], homes, own),
        *(flats.centres, flats.bases, flats.bases.shape[1], flats.ranks, flats.variances, flats.noises),
        *(flats.sizes, volumes - 2 * xp.log(sizes), axes),
        *(claims.homes, claims.rivals, claims.margins, claims.misfits),
    )
    return claims
