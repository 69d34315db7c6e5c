"""The straight-path test as a question about empty space: do the points carry this chord?"""

from __future__ import annotations

import math

from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import Index
from mmc_gpu.kernels.paths import straight_paths

STOPS = 16  # places along a chord whose nearest points a path may use
ANGLE = (
    60.0  # degrees; the widest cone, since the stops are noisy and the question is only whether they exist
)


def populated(backend: Backend, points: Array, index: Index, ends: Array, hops: Array) -> Array:
    """Whether a straight path of `points`, in steps up to `hops`, joins each pair of `ends` (c, 2, d)."""
    xp, (count, _, d) = backend.xp, ends.shape
    starts, chords = ends[:, :1], ends[:, 1:] - ends[:, :1]
    places = starts + xp.linspace(0, 1, STOPS)[:, None] * chords
    nearest = index.query(places.reshape(-1, d), 1)[0]
    stops = points[nearest.reshape(count, STOPS)] - starts
    stops[:, :1], stops[:, -1:] = 0, chords
    joined = xp.zeros((count, STOPS), bool)
    joined[:, -1] = True
    radii = xp.repeat(xp.square(hops), STOPS).astype(xp.float32).reshape(count, STOPS)
    tables = xp.ascontiguousarray(stops.transpose(0, 2, 1))
    backend.launch(
        straight_paths, count, tables, d, STOPS, 0, radii, math.cos(math.radians(ANGLE)) ** 2, joined
    )
    return joined[:, -1]
