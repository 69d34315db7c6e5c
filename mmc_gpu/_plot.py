"""Pictures of a clustering."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmc_gpu import _plot_themes as themes
from mmc_gpu._colors import label_colors
from mmc_gpu._extras import require
from mmc_gpu.io._safety import check_writable, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
MOST_POINTS = 300_000  # about as many as a panel has pixels to show
PANEL_INCHES, DPI = 7, 130
INK = 250_000  # the area of all dots together, in square points: enough to close a surface
DOT_AREAS = (0.5, 20)
AZIMUTH, ELEVATION = np.radians([-25, 30])
EARTH, SAND = -2, (238, 226, 200)  # the label that the ground is drawn with, and its colour
STRAY_SHARE = 0.001  # of the points, at either end of an axis, that may be left outside the frame


def plot(
    X: Any,
    labels: Any,
    path: str | PathLike[str] | None = None,
    outlines: Any = None,
    *,
    names: Sequence[str] | None = None,
    ground: Any = None,
) -> Figure:
    """Draw points (n, d) in the colours of their labels (n,), clutter in grey, and return the figure.

    A random 300,000 3-D points are shown from above and from an angle, with a model's `outlines_` if they are
    given, and its `ground_` in the colour of sand.
    Of embeddings, 3,000 are shown on a t-SNE map, beside a list of the largest clusters with any
    `names`, one to a label. With `path` (PNG, JPEG, PDF or SVG) the picture is saved; without, it is a pyplot
    figure, which a notebook or `plt.show()` displays.

    >>> mmc_gpu.plot(X, mmc_gpu.cluster(X), "clusters.png")  # doctest: +SKIP
    """
    X, labels = _on_host(X), _on_host(labels)
    if X.ndim != 2 or labels.shape != X.shape[:1] or not X.size:
        raise ValueError(f"Expected points (n, d) and labels (n,), got {X.shape} and {labels.shape}.")
    check_picture(path)
    if names is not None and len(names) <= labels.max():
        raise ValueError(f"Expected a name for each label up to {labels.max()}, got {len(names)} names.")
    if ground is not None and (ground := _on_host(ground)).shape != labels.shape:
        raise ValueError(f"Expected ground of shape {labels.shape}, got {ground.shape}.")
    points, shown = _sample(X, np.where(ground, EARTH, np.maximum(labels.astype(int), -1)))
    figure = _new_figure(1 if X.shape[1] < 3 else 2, managed=path is None)
    if X.shape[1] > 3:
        axes, places = figure.add_subplot(1, 2, 1, title="t-SNE map"), themes.map_of(points)
        _draw(axes, places, shown)
        themes.number_clusters(axes, places, shown)
        themes.list_clusters(figure.add_subplot(1, 2, 2, title="largest clusters"), labels.astype(int), names)
    else:
        _draw_views(figure, points, shown, outlines)
    clusters = len(np.unique(labels[labels >= 0]))
    figure.suptitle(f"{len(X):,} points in {clusters:,} cluster{'s' * (clusters != 1)}")
    if path is not None:
        with replacing(Path(path)) as stream:
            figure.savefig(stream, format=Path(path).suffix[1:].lower(), dpi=DPI)
    return figure


def _draw_views(figure: Figure, points: np.ndarray, labels: np.ndarray, outlines: Any) -> None:
    n = len(labels)
    if outlines is not None:
        points = np.r_[points, _vertices(outlines)[:, : points.shape[1]]]
    points -= np.median(points[:n], axis=0)
    views = _views(points / (np.abs(points[:n]).max() or 1))
    for panel, (title, view) in enumerate(views.items(), start=1):
        axes = figure.add_subplot(1, len(views), panel, title=title)
        _draw(axes, view[:n], labels)
        axes.plot(*view[n:, :2].T, color="black", linewidth=0.7, scalex=False, scaley=False)


def can_draw() -> bool:
    return find_spec("matplotlib") is not None


def check_picture(path: str | PathLike[str] | None) -> None:
    require("matplotlib", "plot", "Drawing")
    if path is not None:
        check_writable(Path(path), PICTURE_SUFFIXES)


def _on_host(array: Any) -> np.ndarray:
    on_device = hasattr(array, "__cuda_array_interface__")
    return np.from_dlpack(array, device="cpu") if on_device else np.asarray(array)


def _sample(X: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Random rows with coordinates."""
    count = min(len(X), MOST_POINTS if X.shape[1] <= 3 else themes.MOST_POINTS)
    rows = np.random.default_rng(0).choice(len(X), count, replace=False)
    rows = rows[np.isfinite(X[rows]).all(axis=1)]
    if not len(rows):
        raise ValueError("There is nothing to draw: the points have no finite coordinates.")
    return X[rows].astype(np.float64), labels[rows].astype(np.int64)


def _vertices(outlines: Any) -> np.ndarray:
    """Of all rings and lines, with a row of NaN after each."""
    import shapely

    parts = shapely.get_parts(outlines)
    lines = np.r_[shapely.get_rings(parts), parts[shapely.get_dimensions(parts) == 1]]
    vertices, line_of = shapely.get_coordinates(lines, include_z=True, return_index=True)
    return np.insert(vertices, np.flatnonzero(np.diff(line_of)) + 1, np.nan, axis=0)


def _views(points: np.ndarray) -> dict[str, np.ndarray]:
    """Titles, and the points as right, up and towards the viewer."""
    if points.shape[1] < 3:
        return {"": np.pad(points, ((0, 0), (0, 3 - points.shape[1])))}
    right = np.array([np.cos(AZIMUTH), np.sin(AZIMUTH), 0])
    up = np.array([-right[1] * np.sin(ELEVATION), right[0] * np.sin(ELEVATION), np.cos(ELEVATION)])
    return {"from above": points, "from an angle": points @ np.array([right, up, np.cross(right, up)]).T}


def _new_figure(panels: int, managed: bool) -> Figure:
    size = (PANEL_INCHES * panels, PANEL_INCHES)
    if managed:
        from matplotlib import pyplot

        return pyplot.figure(figsize=size, layout="constrained")
    from matplotlib.figure import Figure

    return Figure(figsize=size, layout="constrained")


def _draw(axes: Axes, view: np.ndarray, labels: np.ndarray) -> None:
    low, high = np.quantile(view[:, :2], [STRAY_SHARE, 1 - STRAY_SHARE], axis=0, method="nearest")
    margin = (high - low).max() / 2
    framed = np.flatnonzero(((view[:, :2] >= low - margin) & (view[:, :2] <= high + margin)).all(axis=1))
    order = framed[np.argsort(view[framed, 2], kind="stable")]  # near points hide far ones
    area = np.clip(INK / len(order), *DOT_AREAS)
    colors = np.where(labels[order, None] == EARTH, SAND, label_colors(labels[order])) / 255
    axes.scatter(view[order, 0], view[order, 1], s=area, c=colors, linewidths=0, rasterized=True)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_axis_off()
