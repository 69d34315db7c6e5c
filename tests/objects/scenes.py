"""Airborne scans of landforms and of things on them, whose ground is known."""

import numpy as np

UTM = np.array([512_000.0, 5_401_000, 200])
NOISE = 0.03


def flown(seed, terrain, cover, side=100, density=4):
    """Points, and their true heights. `cover` gives the height at which each ray stops, or 0."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-side / 2, side / 2, (2, round(density * side**2)))
    heights = cover(x, y, rng) + 0 * x
    place = (x + 1j * y) * np.exp(1j * rng.uniform(0, 2 * np.pi))
    X = np.c_[place.real, place.imag, terrain(x, y) + heights]
    return UTM + X + rng.normal(0, NOISE, X.shape), heights


def box(x, y, east, north, length, width):
    return (abs(x - east) < length / 2) & (abs(y - north) < width / 2)


def gable(x, y, east, north, length=12, width=9):
    return box(x, y, east, north, length, width) * (8 - 0.6 * abs(y - north))


def crown(x, y, rng, east, north, radius=4, height=9):
    """It stops 70% of the rays."""
    depth = np.sqrt(np.maximum(radius**2 - (x - east) ** 2 - (y - north) ** 2, 0))
    return (depth > 0) * (rng.random(len(x)) < 0.7) * (height + depth * rng.uniform(-0.5, 1, len(x)))


def car(x, y, east, north):
    return box(x, y, east, north, 4.4, 1.8) * np.where(abs(x - east) < 1.1, 1.5, 1)


def level(x, y):
    return 0 * x


def rolling(x, y):
    return 0.1 * x + np.sin(x / 17) + np.sin(y / 23)


def cutting(x, y):
    return np.clip(abs(x) - 6, 0, 7)


def village(x, y, rng):
    return gable(x, y, -25, 20) + gable(x, y, 24, -22) + crown(x, y, rng, 25, 25) + car(x, y, -24, -20)


def forest(x, y, rng):
    return (rng.random(len(x)) < 0.8) * rng.uniform(2, 25, len(x))


def echoes(x, y, rng):
    """False returns from under the ground: scattered, and in one clump."""
    is_false = rng.random(len(x)) < np.where(box(x, y, 5, 5, 6, 6), 0.3, 0.002)
    return np.where(is_false, -rng.uniform(2, 20, len(x)), village(x, y, rng))


LANDFORMS = {
    "terraces": (lambda x, y: 2 * np.floor((x + 10) / 20), village),
    "a cutting": (cutting, village),
    "a walled cutting": (lambda x, y: 5.0 * (abs(x) > 8), village),
    "an embankment": (lambda x, y: np.clip(11 - abs(x), 0, 7) * 0.67, village),
    "a steep hill": (lambda x, y: 20 * np.exp(-(x**2 + y**2) / 600), village),
    "a bridge": (cutting, lambda x, y, rng: (abs(y) < 4) * (7 - cutting(x, y))),
    "a warehouse": (level, lambda x, y, rng: 6.0 * box(x, y, 0, 0, 85, 80)),
    "a courtyard": (rolling, lambda x, y, rng: 12.0 * (box(x, y, 0, 0, 60, 60) & ~box(x, y, 0, 0, 30, 30))),
    "roofs at the border": (rolling, lambda x, y, rng: 9.0 * box(x, y, 50, 50, 40, 50) + gable(x, y, -48, 0)),
    "a forest on a slope": (lambda x, y: 0.5 * x + 3 * np.sin(y / 15), forest),
    "false echoes": (rolling, echoes),
    "a city block with a kerb": (lambda x, y: 0.15 * box(x, y, 0, 0, 70, 70), village),
}


def street(x, y, rng):
    """Each kind of thing. The second roof is a wing of the first, at another level with no wall seen."""
    house = gable(x, y, -15, 15) + 3.5 * box(x, y, -15, 7.5, 8, 6)
    cars = car(x, y, 0, -15) + car(x, y, 0, -11.5)
    return house + cars + crown(x, y, rng, 15, 15) + crown(x, y, rng, -15, -15, 3, 6)
