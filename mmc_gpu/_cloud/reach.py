"""How far from a cloud a point may lie and still be part of it."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._backends import Array, Backend

FAR = 2.0  # radii of the neighbourhoods there
COMPANIONS = 3  # so many remote points together are still remote


@dataclass
class Reach:
    limits: Array  # (n,) the squared distance from each point at which a new one is beyond it
    is_remote: Array  # (n,) the cloud's own points that are beyond their neighbours

    @classmethod
    def of(cls, backend: Backend, ids: Array, squared: Array) -> Reach:
        """From each point's list of nearest others."""
        xp, k = backend.xp, ids.shape[1]
        if not k:
            return cls(xp.zeros(len(ids)), xp.zeros(len(ids), bool))
        radii = squared[:, -1]
        around = xp.sort(radii[ids], axis=1)[:, k // 2]
        return cls(FAR**2 * xp.maximum(radii, around), squared[:, min(COMPANIONS, k) - 1] > FAR**2 * around)

    def is_beyond(self, steps: Array, nearest: Array) -> Array:
        """Which new points are out of reach, given their steps from their nearest fitted points."""
        return (steps * steps).sum(axis=1) > self.limits[nearest]
