"""What a model knows of the curve or surface right around each point."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.tables import Table
from mmc_gpu._backends import Array, Backend


@dataclass
class Texture(Table):
    """In the units of the points. All are 0 for a point that lies on nothing thin."""

    noises: Array  # variance per normal axis
    shares: Array  # of its cluster's area or length
    widths: Array  # deviation along the shorter side of the finest fit there, which spans any scan lines
    grains: Array  # the points in that fit

    @classmethod
    def none(cls, backend: Backend, count: int) -> Texture:
        return cls(*backend.xp.zeros((4, count)))
