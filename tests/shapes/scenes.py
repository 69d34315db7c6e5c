"""Objects of known size, with 2 mm of noise, at UTM magnitudes."""

import numpy as np
from scipy.spatial.transform import Rotation

NOISE = 0.002
UTM = np.array([512_000.0, 5_401_000, 200])


def placed(points, seed, turn=None):
    points = points if turn is None else turn.apply(points)
    return UTM + points + np.random.default_rng(seed + 99).normal(0, NOISE, points.shape)


def any_turn(seed):
    return Rotation.random(random_state=seed)


def about_z(seed):
    return Rotation.from_euler("z", 1 + seed)


def pipe(seed, radius, length, degrees, n=5000):
    """Along x."""
    along, around = np.random.default_rng(seed).uniform(-0.5, 0.5, (2, n)) * [[length], [np.radians(degrees)]]
    return np.c_[along, radius * np.sin(around), radius * np.cos(around)]


def ball(seed, radius, lowest=-1.0, n=5000):
    heights, around = np.random.default_rng(seed).uniform([lowest, 0], [1, 2 * np.pi], (n, 2)).T
    return radius * np.c_[np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(around), np.sin(around)], heights]


def sheet(seed, n, is_inside=lambda x, y: True, height=lambda x, y: 0 * x):
    """Within a square of 10 m."""
    x, y = np.random.default_rng(seed).uniform(0, 10, (2, n))
    return np.c_[x, y, height(x, y)][np.broadcast_to(is_inside(x, y), n)]


def ell(seed, n=5000):
    """Of 64 square metres, where its hull has 82."""
    return sheet(seed, n, lambda x, y: (x < 4) | (y < 4))


def wire(seed, span=120, tension=300, lowest=0.3, n=1200):
    """Points along x, and the whole curve finely."""
    x = np.r_[np.random.default_rng(seed).uniform(0, span, n), np.linspace(0, span, 20_001)]
    curve = np.c_[x, 0 * x, tension * (np.cosh((x - lowest * span) / tension) - 1)]
    return curve[:n], curve[n:]


def site(n=900):
    """A floor, a pipe, a ball and a wire, largest first."""
    parts = [
        sheet(0, 4 * n) / 5,
        pipe(1, 0.1, 1, 200, 3 * n) + 1,
        ball(2, 0.2, n=2 * n) + np.array([0, 1, 2]),
    ]
    return placed(np.concatenate([*parts, wire(3, 3, 4, n=n // 2)[0] + [0, 0, 3]]), 0)


def line(seed, pylons, sag=5.0, density=3):
    """A wire from top to top, and each point's span."""
    rng, tops = np.random.default_rng(seed), np.array(pylons, float)
    lengths = np.linalg.norm(np.diff(tops, axis=0), axis=1)
    spans = np.repeat(np.arange(len(lengths)), (density * lengths).astype(int))
    way = rng.random((len(spans), 1))
    points = (1 - way) * tops[spans] + way * tops[spans + 1] - 4 * sag * way * (1 - way) * [0, 0, 1]
    return points + rng.normal(0, 0.03, points.shape), spans


def elbow(seed, degrees, legs=(3, 2), bend=0.3, around=360, n=6000):
    """A pipe of radius 0.15, and each point's leg, or -1 in the bend between them."""
    rng, angle = np.random.default_rng(seed), np.radians(degrees)
    way = rng.uniform(-legs[0], bend * angle + legs[1], n)
    turn, heading = (
        np.radians(rng.uniform(-around / 2, around / 2, n)),
        np.exp(1j * (way / bend).clip(0, angle)),
    )
    spine = 1j * bend * (1 - heading) + (way - way.clip(0, bend * angle)) * heading
    plan = spine + 0.15j * np.sin(turn) * heading
    return np.c_[plan.real, plan.imag, 0.15 * np.cos(turn)], np.select(
        [way < 0, way > bend * angle], [0, 1], -1
    )
