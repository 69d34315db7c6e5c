"""Join strips and lengths of one pipe, which no chart reaches far enough round to compare."""

from __future__ import annotations

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._atlas.charts import principal_axes
from mmc_gpu._atlas.merging import Forest, Offers
from mmc_gpu._atlas.prices import neighbouring_surfaces
from mmc_gpu._backends import Array, Backend

SAMPLE = 48  # points of each piece
LONG = 0.5  # width over length below which a piece's longest axis is that of its pipe
BENT = 2.0  # variance across a piece over its noise, from which it is no flat
ROUND = 2.0  # variance about the shared cylinder that is allowed, over that of the noisier piece


def pipe_price(backend: Backend, points: Array, samples: Array, forest: Forest) -> Offers:
    """Offers 3-D surfaces that one cylinder explains. `samples` holds points of each patch."""
    xp, pieces = backend.xp, forest.pieces
    variances, frames = principal_axes(backend, pieces.covariances)
    is_pipe = (variances[:, 1] < LONG**2 * variances[:, 0]) & (variances[:, 2] > BENT * pieces.bent_noises)
    pairs = neighbouring_surfaces(backend, pieces)[0]
    larger = xp.where(pieces.sizes[pairs[:, 0]] >= pieces.sizes[pairs[:, 1]], pairs[:, 0], pairs[:, 1])
    asked = xp.flatnonzero(is_pipe[larger])
    pairs, larger = pairs[asked], larger[asked]

    owners = xp.where(samples >= 0, forest.labels[:, None], -1).ravel()
    slots = Groups(backend, owners, len(pieces)).sample(SAMPLE)
    members = samples.ravel()[xp.where(slots >= 0, slots, slots[:, :1])][pairs].reshape(
        len(pairs), 2 * SAMPLE
    )
    across = (points[members] - pieces.centres[larger][:, None]) @ frames[larger][:, 1:].transpose(0, 2, 1)
    misses = _circle_misses(backend, across).reshape(len(pairs), 2, SAMPLE).mean(axis=2)
    misfits = misses.max(axis=1) / (ROUND * pieces.bent_noises[pairs].max(axis=1))
    fit = xp.flatnonzero(misfits <= 1)
    return Offers(pairs[fit], misfits[fit])


def _circle_misses(backend: Backend, spots: Array) -> Array:
    """The squared distances of each row of spots (p, k, 2) from its circle, by Kåsa's linear fit."""
    xp = backend.xp
    u, v = (spots - spots.mean(axis=1, keepdims=True)).transpose(2, 0, 1)
    squares = (u * u + v * v) / 2
    uu, uv, vv, us, vs = (
        (a * b).sum(axis=1, keepdims=True) for a, b in ((u, u), (u, v), (v, v), (u, squares), (v, squares))
    )
    determinant = uu * vv - uv * uv + 1e-300
    radii = xp.sqrt(
        xp.square(u - (us * vv - vs * uv) / determinant) + xp.square(v - (vs * uu - us * uv) / determinant)
    )
    return xp.square(radii - radii.mean(axis=1, keepdims=True))
