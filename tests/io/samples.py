"""Three points, and the means to spell them out in a file."""

import csv
from pathlib import Path

import numpy as np

POINTS = np.array(
    [[431000.25, 5412000.5, 250.125], [431001.75, 5412002.25, -3.5], [431002.5, 5412001.75, 7.25]]
)
CLOUD = np.random.default_rng(0).normal(size=(500, 3)) + POINTS[0]


def lines(template, points=POINTS, end="\n"):
    return "".join(template.format(x=x, y=y, z=z, i=i) + end for i, (x, y, z) in enumerate(points.tolist()))


def saved(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))
