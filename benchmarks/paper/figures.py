"""Grids of labelled scenes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mmc_gpu._colors import label_colors

PANEL_INCHES = 2.3
INK = 6000  # the area of a small scene's dots together, in square points
RIGHT, UP = np.array([0.42, 0.91, 0]), np.array([-0.31, 0.14, 0.94])  # a little off the x axis, from above


class Panel(NamedTuple):
    title: str
    X: np.ndarray
    labels: np.ndarray


def gallery(rows: Sequence[Sequence[Panel]]) -> Figure:
    width = max(map(len, rows))
    figure = Figure(figsize=(PANEL_INCHES * width, PANEL_INCHES * len(rows)), layout="constrained")
    for row, panels in enumerate(rows):
        for column, (title, X, labels) in enumerate(panels):
            axes = figure.add_subplot(len(rows), width, row * width + column + 1, aspect="equal")
            view = (
                X if X.shape[1] == 2 else (X - X.mean(axis=0)) @ np.array([RIGHT, UP, np.cross(RIGHT, UP)]).T
            )
            order = np.argsort(view[:, -1])  # near points hide far ones
            colors = label_colors(_by_size(labels)[order]) / 255
            axes.scatter(
                view[order, 0],
                view[order, 1],
                s=max(3, INK / len(X)),
                c=colors,
                linewidths=0,
                antialiased=False,
            )
            axes.set_title(title, fontsize=9)
            axes.set_axis_off()
    return figure


def _by_size(labels: np.ndarray) -> np.ndarray:
    ranks = np.argsort(np.argsort(-np.bincount(labels + 1, minlength=2)[1:], kind="stable"))
    return np.where(labels < 0, -1, ranks[labels])
