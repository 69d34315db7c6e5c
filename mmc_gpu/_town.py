"""A generated airborne scan of a town: one house and one tree on each square lot."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

ORIGIN = (431_000.0, 5_412_000.0, 250.0)  # UTM metres, large enough to break float32
LOT = 26.0  # metres; a house turned any way stays clear of the tree in the lot's corner
POINTS_PER_LOT = 5000  # about 7 returns per square metre
WALL_SHARE, TREE_SHARE = 0.08, 0.05
FACES_PER_HOUSE = 6  # up to four roof faces, then the two long walls
GROUND, TREE = 0, -1


@dataclass(frozen=True)
class _Houses:
    """One entry per lot. A house's own axes run along its ridge and across it."""

    centre: np.ndarray  # x + iy
    heading: np.ndarray  # unit complex number
    half_length: np.ndarray
    half_width: np.ndarray
    eaves: np.ndarray
    slope: np.ndarray  # 0 for a flat roof
    hipped: np.ndarray


def _terrain(xy: np.ndarray) -> np.ndarray:
    return 2.0 * np.sin(xy.real / 67 + 0.6) * np.cos(xy.imag / 83) + 0.4 * np.sin((xy.real + xy.imag) / 29)


def _build_houses(rng: np.random.Generator, centre: np.ndarray) -> _Houses:
    lots = len(centre)
    style = rng.choice(["gable", "hip", "flat"], lots, p=[0.45, 0.4, 0.15])
    return _Houses(
        centre=centre,
        heading=np.exp(1j * rng.uniform(0, np.pi, lots)),
        half_length=rng.uniform(6, 9, lots),
        half_width=rng.uniform(4, 5.5, lots),
        eaves=_terrain(centre) + rng.uniform(4, 8, lots),
        slope=np.tan(np.radians(rng.uniform(20, 45, lots))) * (style != "flat"),
        hipped=style == "hip",
    )


def _from_above(rng: np.random.Generator, houses: _Houses, lot: np.ndarray) -> tuple[np.ndarray, ...]:
    """Vertical rays: each hits a roof, or else the ground."""
    offset = rng.uniform(-LOT / 2, LOT / 2, (len(lot), 2)).view(complex)[:, 0]
    xy, local = houses.centre[lot] + offset, offset / houses.heading[lot]
    to_end = houses.half_length[lot] - np.abs(local.real)
    to_side = houses.half_width[lot] - np.abs(local.imag)
    on_roof = (to_end > 0) & (to_side > 0)
    on_hip = houses.hipped[lot] & (to_end < to_side)
    roof = houses.eaves[lot] + houses.slope[lot] * np.where(on_hip, to_end, to_side)
    face = np.where(on_hip, 2 + (local.real > 0), (local.imag > 0) & (houses.slope[lot] > 0))
    labels = np.where(on_roof, 1 + lot * FACES_PER_HOUSE + face, GROUND)
    return xy, np.where(on_roof, roof, _terrain(xy)), labels


def _walls(rng: np.random.Generator, houses: _Houses, lot: np.ndarray) -> tuple[np.ndarray, ...]:
    side = rng.integers(2, size=len(lot))
    along = rng.uniform(-1, 1, len(lot)) * houses.half_length[lot]
    xy = houses.centre[lot] + (along + 1j * (2 * side - 1) * houses.half_width[lot]) * houses.heading[lot]
    return xy, rng.uniform(_terrain(xy), houses.eaves[lot]), 1 + lot * FACES_PER_HOUSE + 4 + side


def _trees(rng: np.random.Generator, houses: _Houses, lot: np.ndarray) -> tuple[np.ndarray, ...]:
    """Round crowns of radius 2.5 m, filled evenly."""
    trunk = houses.centre[lot] + 0.4 * LOT * (1 + 1j)
    crown = rng.standard_normal((len(lot), 3))
    crown *= (2.5 * np.cbrt(rng.random(len(lot))) / np.linalg.norm(crown, axis=1))[:, None]
    return trunk + crown[:, 0] + 1j * crown[:, 1], _terrain(trunk) + 6 + crown[:, 2], np.full(len(lot), TREE)


def town(
    n: int, *, noise: float = 0.03, tile: tuple[int, int] = (0, 0), random_state: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """A square district of `n` shuffled points in UTM metres, as an airborne scanner would see it.

    Gable, hip and flat roofs stand on walls over rolling ground, between trees. The area grows with `n`.
    Districts of equal `n` at different `tile` = (column, row) adjoin, so a survey can be made file by file.

    Returns float64 points (n, 3) and int32 labels (n,): 0 for the ground, -1 for trees, and for each roof
    face and wall a number of its own, in whichever tile it is.
    """
    column, row = tile
    if n < 1 or min(tile) < 0:
        raise ValueError(f"n must be positive and tile must not be negative, got n={n} and tile={tile}.")
    rng = np.random.default_rng([random_state, column, row])
    side = max(1, round((n / POINTS_PER_LOT) ** 0.5))
    north, east = np.divmod(np.arange(side**2), side)
    houses = _build_houses(rng, LOT * (column * side + east + 0.5 + 1j * (row * side + north + 0.5)))
    earlier_tiles = (column + row) * (column + row + 1) // 2 + row  # counted along the diagonals

    X, y = noise * rng.standard_normal((n, 3)) + ORIGIN, np.empty(n, np.int32)
    kind = rng.choice(3, n, p=[1 - WALL_SHARE - TREE_SHARE, WALL_SHARE, TREE_SHARE])
    for index, draw in enumerate((_from_above, _walls, _trees)):
        rows = np.flatnonzero(kind == index)
        xy, z, y[rows] = draw(rng, houses, rng.integers(side**2, size=len(rows)))
        X[rows] += np.column_stack([xy.real, xy.imag, z])
    y[y > GROUND] += earlier_tiles * side**2 * FACES_PER_HOUSE
    return X, y
