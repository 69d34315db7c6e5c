"""Join strips and lengths of one pipe, which no chart reaches far enough round to compare."""

from __future__ import annotations

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._atlas.charts import principal_axes
from mmc_gpu._atlas.merging import Forest, Offers
from mmc_gpu._atlas.prices import neighbouring_surfaces
from mmc_gpu._backends import Array, Backend

SAMPLE = 48  # points of each piece
BENT = 2.0  # variance across a piece over its noise, from which it is no flat
ROUND = 2.0  # variance about the shared cylinder that is allowed, over that of the noisier piece


def pipe_price(backend: Backend, points: Array, samples: Array, normals: Array, forest: Forest) -> Offers:
    """Offers 3-D surfaces that one cylinder explains, given points and the normal of each patch."""
    xp, pieces = backend.xp, forest.pieces
    variances, frames = principal_axes(backend, pieces.covariances)
    pairs = neighbouring_surfaces(backend, pieces)[0]
    larger = xp.where(pieces.sizes[pairs[:, 0]] >= pieces.sizes[pairs[:, 1]], pairs[:, 0], pairs[:, 1])
    asked = xp.flatnonzero((variances[:, 2] > BENT * pieces.bent_noises)[larger])
    pairs, larger = pairs[asked], larger[asked]

    owners = xp.where(samples >= 0, forest.labels[:, None], -1).ravel()
    slots = Groups(backend, owners, len(pieces)).sample(SAMPLE)
    members = samples.ravel()[xp.where(slots >= 0, slots, slots[:, :1])]
    spots = points[members[pairs].reshape(len(pairs), 2 * SAMPLE)]
    # A long pipe lies along its longest axis, and a short one where none of its normals points.
    spreads = Groups(backend, forest.labels, len(pieces)).sum(normals[:, :, None] * normals[:, None, :])
    guesses = frames[larger][:, ::-1], principal_axes(backend, spreads[pairs].sum(axis=1))[1]
    misses = xp.stack([_cylinder_misses(backend, spots @ guess.transpose(0, 2, 1)) for guess in guesses])
    worse = misses.reshape(2, len(pairs), 2, SAMPLE).mean(axis=3).max(axis=2)
    misfits = worse.min(axis=0) / (ROUND * pieces.bent_noises[pairs].max(axis=1))
    fit = xp.flatnonzero(misfits <= 1)
    return Offers(pairs[fit], misfits[fit])


def _cylinder_misses(backend: Backend, spots: Array) -> Array:
    """The squared distances of each row of spots (p, k, 3) from a cylinder about along their last axis.

    It is Kåsa's linear fit of a circle, with a centre that may drift along that axis.
    """
    xp = backend.xp
    spots = spots - spots.mean(axis=1, keepdims=True)
    scales = xp.sqrt(xp.square(spots).mean(axis=1, keepdims=True)) + 1e-100
    scales[:, :, 0] = scales[:, :, 1] = scales[:, :, :2].max(axis=2)
    u, v, w = (spots / scales).transpose(2, 0, 1)
    terms = xp.stack([u, v, u * w, v * w, xp.ones_like(w), w, w * w], axis=1)
    products = terms @ terms.transpose(0, 2, 1) + 1e-9 * xp.eye(terms.shape[1])
    a, b, drift_a, drift_b = xp.linalg.solve(products, terms @ (u * u + v * v)[:, :, None] / 2).transpose(
        1, 0, 2
    )[:4]
    radii = xp.hypot(u - a - drift_a * w, v - b - drift_b * w) * scales[:, :, 0]
    return xp.square(radii - radii.mean(axis=1, keepdims=True))
