"""Seeded scenes with known labels, and the score that compares a clustering with them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from mmc_gpu._town import town

__all__ = ["NAMES", "accuracy", "crossing_flats", "crossing_planes", "make", "town"]

_Shape = Callable[[np.random.Generator, int], np.ndarray]  # draws that many points
_Scene = Sequence[tuple[float, _Shape]]  # each manifold with its share of the points


def _flat(*half_axes: Sequence[float], centre: ArrayLike = 0.0) -> _Shape:
    """A segment for one half axis, a rectangle for two."""
    return lambda rng, n: rng.uniform(-1, 1, (n, len(half_axes))) @ np.array(half_axes, float) + centre


def _page(degrees: float) -> _Shape:
    """A square hinged on the x axis."""
    return _flat((1, 0, 0), (0, np.cos(np.radians(degrees)), np.sin(np.radians(degrees))))


def _spoke(degrees: float) -> _Shape:
    return _flat((np.cos(np.radians(degrees)), np.sin(np.radians(degrees))))


def _along(curve: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator, n: int) -> np.ndarray:
    """Points evenly spread by arc length on a plane curve that is parametrised over [0, 1]."""
    steps = np.linspace(0, 1, 4097)
    length = np.r_[0, np.linalg.norm(np.diff(curve(steps), axis=0), axis=1).cumsum()]
    return curve(np.interp(rng.uniform(0, length[-1], n), length, steps))


def _revolved(
    radius: Callable[[np.ndarray], np.ndarray], low: float, high: float, rng: np.random.Generator, n: int
) -> np.ndarray:
    """Points evenly spread by area on a surface of revolution about the z axis."""
    steps = np.linspace(low, high, 4097)
    radii = radius(steps)
    bands = (radii[1:] + radii[:-1]) * np.hypot(np.diff(radii), np.diff(steps))
    area = np.r_[0, bands.cumsum()]
    z = np.interp(rng.uniform(0, area[-1], n), area, steps)
    angle = rng.uniform(-np.pi, np.pi, n)
    return np.column_stack([radius(z) * np.cos(angle), radius(z) * np.sin(angle), z])


def _sphere(x: float = 0.0) -> _Shape:
    def draw(rng: np.random.Generator, n: int) -> np.ndarray:
        directions = rng.standard_normal((n, 3))
        return directions / np.linalg.norm(directions, axis=1)[:, None] + (x, 0, 0)

    return draw


def _dumbbell_radius(z: np.ndarray) -> np.ndarray:
    """A Cassini oval that closes at z = ±1.43, with a neck of radius 0.2 between bulbs of radius 0.52."""
    return np.sqrt(np.maximum(np.sqrt(4 * z**2 + 1.04**2) - z**2 - 1, 0))


def _letter_s(t: np.ndarray) -> np.ndarray:
    angle = 3 * np.pi * (t - 0.5)
    return np.column_stack([np.sin(angle), np.sign(angle) * (np.cos(angle) - 1)])


def _ribbon_s(rng: np.random.Generator, n: int) -> np.ndarray:
    return np.insert(_along(_letter_s, rng, n), 1, rng.uniform(-0.5, 0.5, n), axis=1)


def _eight(t: np.ndarray) -> np.ndarray:
    return np.column_stack([np.sin(2 * np.pi * t), np.sin(4 * np.pi * t) / 2])


_cone = partial(_revolved, np.abs, 0.0, 1.5)
_dumbbell = partial(_revolved, _dumbbell_radius, -np.sqrt(2.04), np.sqrt(2.04))
_chord = _flat((0, 0.9, -0.9), centre=(0.4, 0.3, 0.3))
_other_chord = _flat((0.2, 0.9, 0.9), centre=(-0.4, -0.3, 0.3))

_SCENES: dict[str, _Scene] = {
    "two_spheres": [(1, _sphere(-0.5)), (1, _sphere(0.5))],
    "three_planes": [(1, _page(0)), (1, _page(60)), (1, _page(120))],
    "sphere_plane": [(1, _sphere()), (1, _flat((1.8, 0, 0), (0, 1.8, 0), centre=(0, 0, -0.25)))],
    "sphere_line": [(5, _sphere()), (1, _flat((0, 0, 2.5), centre=(0.2, 0, 0)))],
    "planes_line": [(3, _page(0)), (3, _page(90)), (1, _chord)],
    "planes_lines": [(3, _page(0)), (3, _page(90)), (1, _chord), (1, _other_chord)],
    "cone_plane": [(1, _cone), (1.5, _flat((1.8, 0, 0), (0, 1.8, 0.3), centre=(0, 0, 0.8)))],
    "dollar_sign": [(3, _ribbon_s), (2, _flat((0, 0, 2.8), (0, 0.5, 0)))],
    "dumbbell_plane": [(1, _dumbbell), (1, _flat((1.4, 0, 0), (0, 1.4, 0), centre=(0, 0, 0.87)))],
    "three_lines": [(1, _spoke(15)), (1, _spoke(75)), (1, _spoke(135))],
    "uneven_lines": [(13, _spoke(0)), (4, _spoke(90))],
    "figure_eight": [(1, partial(_along, _eight))],
}
NAMES = tuple(_SCENES)


def _sample(scene: _Scene, n: int, noise: float, random_state: int) -> tuple[np.ndarray, np.ndarray]:
    if n < len(scene):
        raise ValueError(f"n={n} is too few: this scene has {len(scene)} manifolds.")
    rng = np.random.default_rng(random_state)
    shares = np.cumsum([share for share, _ in scene])
    counts = 1 + np.diff(np.round(shares / shares[-1] * (n - len(scene))).astype(int), prepend=0)
    X = np.vstack([shape(rng, count) for (_, shape), count in zip(scene, counts, strict=True)])
    y = np.repeat(np.arange(len(scene), dtype=np.int32), counts)
    order = rng.permutation(n)
    return X[order] + noise * rng.standard_normal(X.shape), y[order]


def make(name: str, n: int, *, noise: float = 0.0, random_state: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Draw `n` shuffled points from one of the scenes in `NAMES`, each a few units across.

    `noise` is the standard deviation added to every coordinate. Returns float64 points of shape
    (n, 2) or (n, 3), and int32 labels of shape (n,).

    >>> X, y = make("two_spheres", 1000)
    >>> X.shape, int(y.max()) + 1
    ((1000, 3), 2)
    """
    if name not in _SCENES:
        raise ValueError(f"There is no scene {name!r}. Choose one of: {', '.join(NAMES)}.")
    return _sample(_SCENES[name], n, noise, random_state)


def crossing_planes(
    n: int, degrees: float, *, noise: float = 0.0, random_state: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Two squares of side 2 that cross along their middle at the given angle. Otherwise as `make`."""
    return _sample([(1, _page(0)), (1, _page(degrees))], n, noise, random_state)


def crossing_flats(
    n: int,
    count: int,
    dimension: int,
    shared: int,
    d: int,
    *,
    bend: float = 0.0,
    noise: float = 0.001,
    random_state: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """`count` cubes of side 2 and `dimension` about the origin of d axes, with `shared` directions alike.

    With `bend`, each rises along a normal of its own by that times its squared radius over √dimension.
    """
    if not 0 <= shared < dimension < d:
        raise ValueError(f"Expected 0 <= shared < dimension < d, got {shared}, {dimension} and {d}.")
    rng = np.random.default_rng(random_state)
    y, spots = rng.permutation(n) % count, rng.uniform(-1, 1, (n, dimension))
    spots = np.c_[spots, bend * np.square(spots).sum(axis=1) / dimension**0.5]
    X, directions = rng.normal(0, noise, (n, d)), rng.normal(size=(d, dimension + 1))
    for part in range(count):
        directions[:, shared:] = rng.normal(size=(d, dimension + 1 - shared))
        X[y == part] += spots[y == part] @ np.linalg.qr(directions)[0].T
    return X, y


def accuracy(truth: ArrayLike, labels: ArrayLike) -> float:
    """The share of points labelled rightly under the best one-to-one matching of clusters to classes.

    Points whose `truth` is negative are not scored. A scored point with a negative label is wrong.

    >>> accuracy([0, 0, 1, 1, -1], [7, 7, 3, -1, 3])
    0.75
    """
    truth, labels = np.asarray(truth), np.asarray(labels)
    if truth.ndim != 1 or truth.shape != labels.shape:
        raise ValueError(f"Expected two vectors of one length, got shapes {truth.shape} and {labels.shape}.")
    scored = truth >= 0
    if not scored.any():
        raise ValueError("There is nothing to score: no true label is 0 or more.")
    both = scored & (labels >= 0)
    if not both.any():
        return 0.0
    rows, columns = (np.unique(side[both], return_inverse=True)[1] for side in (truth, labels))
    table = sparse.csr_matrix((np.ones(len(rows)), (rows, columns)))
    # The solver must match every class, so each gets a spare column, worth nothing once the 1 is taken off.
    table.data += 1
    table = sparse.hstack([table, sparse.identity(table.shape[0])], format="csr")
    matched = table[min_weight_full_bipartite_matching(table, maximize=True)]
    return float((matched - 1).sum() / scored.sum())
