"""Seeded scenes as instruments draw them: in lines and steps. Each returns (X, y), with -1 for foliage."""

from __future__ import annotations

import numpy as np

Cloud = tuple[np.ndarray, np.ndarray]


def overlaps(truth: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each part's intersection over union with the cluster that holds most of it."""
    labels, truth = labels[truth >= 0], truth[truth >= 0]
    parts = [truth == part for part in np.unique(truth)]
    found = [labels == np.bincount(labels[part & (labels >= 0)], minlength=1).argmax() for part in parts]
    return np.array(
        [(part & each).sum() / (part | each).sum() for part, each in zip(parts, found, strict=True)]
    )


def labelled(parts: list[np.ndarray], seed: int, noise: float = 0.0) -> Cloud:
    """The parts as one noisy cloud, turned at random."""
    rng, X = np.random.default_rng([seed, 1]), np.vstack(parts)
    turn = np.linalg.qr(rng.normal(size=(X.shape[1],) * 2))[0]
    y = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return (X + rng.normal(0, noise, X.shape)) @ turn, y


def grid(*axes: np.ndarray) -> np.ndarray:
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))


def wire(rng: np.random.Generator, n: int, side: float, height: float, span: float = 160) -> np.ndarray:
    x = rng.uniform(-span / 2, span / 2, n)
    return np.c_[x, np.full(n, side), height + 700 * np.cosh(x / 700) - 700]


def conductors(seed: int, count: int = 5, apart: float = 3.0, each: int = 600) -> Cloud:
    rng = np.random.default_rng(seed)
    return labelled([wire(rng, each, apart * at, 0) for at in range(count)], seed, 0.03)


def bundles(seed: int) -> Cloud:
    """Two circuits of three twin conductors."""
    rng = np.random.default_rng(seed)
    twins = [[wire(rng, 550, y + dy, z) for dy in (0, 0.4)] for y in (-4, 4) for z in (0, 6, 12)]
    return labelled([np.vstack(twin) for twin in twins], seed, 0.04)


def corridor(seed: int) -> Cloud:
    """Three wires and some trees, over ground that is scanned in lines."""
    rng = np.random.default_rng(seed)
    ground = grid(np.arange(-30, 30, 0.8), np.arange(-10, 16, 0.12), np.array([-10.0]))
    crowns = np.vstack([rng.normal([x, -7, -4], 1.2, (1500, 3)) for x in (-20, -5, 14)])
    X, y = labelled([ground, *(wire(rng, 250, 2.5 * at, 0, 60) for at in range(3)), crowns], seed, 0.02)
    return X, np.where(y == 4, -1, y)


def _ranges(rays: np.ndarray, planes: list[tuple], posts: list[tuple]) -> tuple[np.ndarray, np.ndarray]:
    """The first hit of each ray on planes (normal, offset) and upright posts (x, y, radius)."""
    with np.errstate(all="ignore"):
        hits = [offset / (rays @ np.array(normal)) for normal, offset in planes]
        level = (rays[:, :2] ** 2).sum(axis=1)
        for x, y, radius in posts:
            nearest = rays[:, :2] @ [x, y] / level
            hits.append(nearest - np.sqrt(nearest**2 - (x * x + y * y - radius**2) / level))
    hits = np.where(np.array(hits) > 0, hits, np.inf)
    return hits.min(axis=0), hits.argmin(axis=0)


def hall(seed: int, rows: int = 24, columns: int = 1100, noise: float = 0.008) -> Cloud:
    """Three walls and two posts, swept over 150° in `rows` by `columns` rays."""
    rng = np.random.default_rng(seed)
    turn, tilt = np.radians(grid(np.linspace(-75, 75, columns), np.linspace(-18, 18, rows))).T
    rays = np.c_[np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)]
    walls = [((1, 0, 0), rng.uniform(5, 6)), ((0, 1, 0), rng.uniform(3, 4)), ((0, -1, 0), rng.uniform(3, 4))]
    posts = [(rng.uniform(2.5, 3), rng.uniform(-0.5, 0.5), 0.14), (2, -2, rng.uniform(0.25, 0.35))]
    ranges, y = _ranges(rays, walls, posts)
    return labelled([rays * (ranges + rng.normal(0, noise, len(y)))[:, None]], seed)[0], y


def street(seed: int, beams: int = 32, columns: int = 2000) -> Cloud:
    """One turn of a scanner on a car's roof, over a road between walls, with posts and leafy bushes."""
    rng = np.random.default_rng(seed)
    turn, tilt = np.radians(grid(np.linspace(0, 360, columns, endpoint=False), np.linspace(-24, 4, beams))).T
    rays = np.c_[np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)]
    walls = [((0, 0, -1), 1.7), ((0, 1, 0), 8), ((0, -1, 0), 11), ((1, 0, 0), 40), ((-1, 0, 0), 30)]
    posts = [(x + rng.uniform(-2, 2), y, 0.2) for x in (-12, 0, 12) for y in (-6, 5)]
    bushes = [(x + rng.uniform(-2, 2), y, 1.5) for x, y in ((-7, -9), (8, -9), (18, 6))]
    ranges, y = _ranges(rays, walls, posts + bushes)
    is_leaf = y >= len(walls) + len(posts)
    ranges += rng.normal(0, 0.015, len(y)) + is_leaf * rng.exponential(0.5, len(y))
    return rays * ranges[:, None], np.where(is_leaf, -1, y)


def depth_frame(seed: int, width: int = 200) -> Cloud:
    """A floor, a wall and a column, with depth in the steps of a structured-light camera."""
    rng = np.random.default_rng(seed)
    rays = grid(np.array([1.0]), np.linspace(-0.3, 0.3, width), np.linspace(-0.25, 0.2, width * 3 // 4))
    planes = [((0.1, 0, -1), 1.0), ((0.92, rng.uniform(0.3, 0.5), 0), 4.0)]
    depths, y = _ranges(rays, planes, [(2.5, rng.uniform(-0.3, 0.3), 0.2)])
    disparities = np.round(400 / depths + rng.normal(0, 0.2, len(y)))
    return labelled([rays * (400 / disparities)[:, None]], seed)[0], y


SCANS = {
    "five conductors": conductors,
    "six twin bundles": bundles,
    "wires over scanned ground": corridor,
    "hall, 24 beams": hall,
    "hall, upright lines": lambda seed: hall(seed, rows=260, columns=150, noise=0.002),
    "depth frame": depth_frame,
}
