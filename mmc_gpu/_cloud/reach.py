"""How far from a cloud a point may lie and still be part of it."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.components import join_edges
from mmc_gpu._backends import Array, Backend

FAR = 2.0  # radii of the neighbourhoods there
GAP = 3.0  # distances of a close neighbour
COMPANIONS = 3  # so many remote points together are still remote
LONELIEST = 0.99  # the quantile of the members' distances from their nearest, beyond which few new ones lie


@dataclass
class Reach:
    """Distances are squared."""

    nearest: Array  # (n,) each point's nearest other,
    spacings: Array  # and its distance
    close: Array  # a new point is within reach of each one up to this distance,
    far: Array  # and beyond it from this one
    is_remote: Array  # the cloud's own points that are beyond their neighbours

    @classmethod
    def of(cls, backend: Backend, ids: Array, squared: Array) -> Reach:
        """From each point's list of nearest others."""
        xp, (n, k) = backend.xp, ids.shape
        if not k:
            return cls(xp.zeros(n, xp.int32), xp.zeros(n), xp.zeros(n), xp.zeros(n), xp.zeros(n, bool))
        radii = squared[:, -1]
        around = xp.sort(radii[ids], axis=1)[:, k // 2]
        is_remote = squared[:, min(COMPANIONS, k) - 1] > FAR**2 * around
        columns = (column.copy() for column in (ids[:, 0], squared[:, 0], squared[:, k // 4]))
        return cls(*columns, FAR**2 * xp.maximum(radii, around), is_remote)  # type: ignore[call-arg]

    def is_beyond(self, backend: Backend, squared: Array, nearest: Array, is_member: Array) -> Array:
        """Which points are out of reach of the members, given how far they are from their nearest points.

        In many dimensions nothing is twice as far as a neighbour, so the members' own distances set a limit.
        """
        xp = backend.xp
        spacings = xp.sort(self.spacings[is_member])
        usual = spacings[int(LONELIEST * len(spacings))] if len(spacings) else 0.0
        return squared > xp.minimum(self.far[nearest], xp.maximum(self.close[nearest], usual))


def islands(backend: Backend, ids: Array, squared: Array) -> Array:
    """Label the parts of the cloud that gaps set apart, from each point's list of nearest others."""
    close = squared[:, ids.shape[1] // 4]
    heads, ranks = backend.xp.nonzero(squared <= GAP**2 * backend.xp.minimum(close[:, None], close[ids]))
    return join_edges(backend, len(ids), heads, ids[heads, ranks]).labels
