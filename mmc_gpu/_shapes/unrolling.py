"""The areas of round shapes. A tile can wrap round a thin pole, so they are rolled out flat first."""

from __future__ import annotations

import math

from mmc_gpu._backends import Array, Backend
from mmc_gpu._shapes.extents import SHARE, measure_tiles
from mmc_gpu._shapes.forms import CONE, SPHERE, Fit, about_axis, coordinates
from mmc_gpu.kernels.programs import Records, Team, items, program

EVEN = 20_000  # as for all tiles; round shapes are few, so more of them can be tiled several times


def unrolled_shares(
    backend: Backend, points: Array, labels: Array, grains: Array, fits: Records[Fit]
) -> Array:
    """Each point's share of its cluster's area. All are on round shapes, and in a space-filling order."""
    xp, polar = backend.xp, backend.xp.empty((len(points), 4))
    backend.run(_to_polar, points, labels, fits, polar)
    along, radii, aside, above = polar.T
    along = xp.where(fits.column("form").take(labels) == SPHERE, _meridian(backend, along, radii), along)
    # The seam goes where each shape is unseen, or it would be one more border.
    sums = (xp.bincount(labels, xp.rint(1000 * each), len(fits)).take(labels) for each in (aside, above))
    turns = (xp.arctan2(aside, above) - xp.arctan2(*sums) + math.pi) % (2 * math.pi) - math.pi
    flat = xp.stack([along, radii * turns, xp.zeros(len(points))], axis=1)
    return measure_tiles(backend, flat, labels, xp.full(len(fits), 2), grains, EVEN)[0][:, SHARE]


def _meridian(backend: Backend, heights: Array, radii: Array) -> Array:
    return backend.xp.hypot(heights, radii) * backend.xp.arctan2(heights, radii)


@program
def _to_polar(team: Team, points: Array, labels: Array, fits: Records[Fit], polar: Array) -> None:
    """Of each point's foot on its shape: the way along, the distance from the axis, and the direction."""
    for point in items(team, len(points)):
        fit, row = fits[labels[point]], polar[point]
        u, v, w = coordinates(fit, points[point])
        p, taper = fit.values, fit.values[5] if fit.form == CONE else 0.0
        foot, aside, above = about_axis(p, u, v, w)
        along, radius = foot * math.sqrt(1 + p[1] ** 2 + p[3] ** 2 + taper**2), p[4] + taper * foot
        if fit.form == SPHERE:
            aside, above = v - p[1], w - p[2]
            share = p[4] / math.sqrt((u - p[0]) ** 2 + aside**2 + above**2 + 1e-300)
            along, radius = share * (u - p[0]), share * math.sqrt(aside**2 + above**2)
        reach = math.sqrt(aside**2 + above**2 + 1e-300)
        row[0], row[1], row[2], row[3] = along * fit.scale, radius * fit.scale, aside / reach, above / reach
