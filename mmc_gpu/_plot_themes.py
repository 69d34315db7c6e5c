"""A picture of clustered embeddings: a map, and beside it the largest clusters by name."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mmc_gpu._colors import label_colors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POINTS = 3000  # t-SNE takes a few seconds for them
MOST_AXES, PERPLEXITY, STEPS = 50, 30, 500
MOST_NUMBERED, MOST_LISTED, NAME_WIDTH = 60, 30, 70


def map_of(points: np.ndarray) -> np.ndarray:
    """Places in the plane that keep neighbours together, with a third column of zeros."""
    from sklearn.manifold import TSNE
    from sklearn.utils.extmath import randomized_svd

    left, scales, _ = randomized_svd(points - points.mean(axis=0), MOST_AXES, random_state=0)
    places = left * scales
    if len(points) > PERPLEXITY and np.ptp(places[:, 0]) > 0:
        tsne = TSNE(perplexity=min(PERPLEXITY, len(points) / 4), max_iter=STEPS, random_state=0)
        places = tsne.fit_transform(places / np.median(np.abs(places[places != 0])))
    return np.pad(places[:, :2], ((0, 0), (0, 3 - min(places.shape[1], 2))))


def number_clusters(axes: Axes, places: np.ndarray, labels: np.ndarray) -> None:
    """Each number stands on a point of its cluster, since the map may show a cluster in two parts."""
    for label in _largest(labels, MOST_NUMBERED)[0]:
        own = places[labels == label, :2]
        middle = own[np.abs(own - np.median(own, axis=0)).sum(axis=1).argmin()]
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.7, "linewidth": 0}
        axes.annotate(str(label), middle, ha="center", va="center", fontsize=8, bbox=box)


def list_clusters(axes: Axes, labels: np.ndarray, names: Sequence[str] | None) -> None:
    listed, sizes = _largest(labels, MOST_LISTED)
    axes.barh(range(len(listed)), sizes, color=label_colors(listed) / 255, alpha=0.5)
    axes.set_yticks(range(len(listed)), listed)
    axes.set(ylim=(MOST_LISTED - 0.5, -0.5), xlabel="points")
    axes.spines[["top", "right"]].set_visible(False)
    for row, label in enumerate(listed if names is not None else ()):
        name = textwrap.wrap(str(names[label])[: 2 * NAME_WIDTH], NAME_WIDTH, max_lines=1, placeholder=" …")  # type: ignore[index]
        text = "".join(filter(str.isprintable, "".join(name)))
        axes.text(0, row, f" {text}", va="center", fontsize=9, parse_math=False, clip_on=True)


def _largest(labels: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    found, sizes = np.unique(labels[labels >= 0], return_counts=True)
    order = np.argsort(-sizes, kind="stable")[:most]
    return found[order], sizes[order]
