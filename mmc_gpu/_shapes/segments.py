"""The table with one record for each cluster."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmc_gpu._arrays.batches import batches
from mmc_gpu._arrays.groups import Groups
from mmc_gpu._backends import Array, Backend
from mmc_gpu._shapes.choosing import choose_shapes
from mmc_gpu._shapes.fitting import Members
from mmc_gpu._shapes.forms import Fit
from mmc_gpu._shapes.measures import enter_measures, upward
from mmc_gpu._shapes.texture import Texture
from mmc_gpu._shapes.unrolling import unrolled_shares
from mmc_gpu.kernels.programs import Records

SAMPLE = 512  # points of a cluster that give its best flat
CHANCE = 2.0  # over the root of its points, a share by which tiles seldom miss an area: 3.5 deviations
PLACES = ("centroid", "centre")
LENGTHS = ("residual", "flatness", "shape_residual", "tolerance", "radius", "length", "sag")


@dataclass
class Clusters:
    """Labelled points, which are `points * scale + centre` to the user."""

    points: Array
    labels: Array
    copies: Array  # how many rows of the input each point stands for
    texture: Texture
    dimensions: Array  # of each cluster, or 0 if it is not thin
    centre: np.ndarray
    scale: float

    def on_host(self, backend: Backend) -> Clusters:
        points, labels, copies = map(backend.to_host, (self.points, self.labels, self.copies))
        texture = Texture(*map(backend.to_host, vars(self.texture).values()))
        return Clusters(
            points, labels, copies, texture, backend.to_host(self.dimensions), self.centre, self.scale
        )


@dataclass
class Segments:
    table: np.ndarray  # in the user's coordinates
    fits: Records[Fit] | None  # in those of the points, if they have at most three


def empty_table(count: int, d: int) -> np.ndarray:
    vectors = [(name, np.float64, (d,)) for name in ("centroid", "normal", "direction")]
    fields: list[Any] = [*vectors, ("residual", np.float64), ("shape", "U8"), ("shape_residual", np.float64)]
    fields += [("radius", np.float64), ("centre", np.float64, (d,))]
    fields += [(name, np.float64) for name in ("length", "area", "slope", "aspect", "sag")]
    fields += [(name, np.float64) for name in ("taper", "flatness", "tolerance", "fit")]
    table = np.zeros(count, [("label", np.int32), ("size", np.int64), ("dimension", np.int32), *fields])
    for name, *_ in fields:
        table[name] = "free" if name == "shape" else np.nan
    table["label"] = np.arange(count)
    return table


def describe(backend: Backend, clusters: Clusters) -> Segments:
    points, copies, texture = clusters.points, clusters.copies, clusters.texture
    count, d, fits = len(clusters.dimensions), points.shape[1], None
    table, groups = empty_table(count, d), Groups(backend, clusters.labels, count)
    sizes = groups.sum(copies)
    centroids = groups.centres(points, copies, sizes)
    table["size"], table["centroid"] = np.rint(backend.to_host(sizes)), backend.to_host(centroids)
    dimensions, extents = backend.to_host(clusters.dimensions), backend.to_host(groups.sum(texture.shares))
    table["dimension"] = np.where(dimensions > 0, dimensions, d)
    for name, dimension in (("length", 1), ("area", 2)):
        table[name] = np.where((dimensions == dimension) & (extents > 0), extents, np.nan)
    _enter_flats(backend, table, points, groups, centroids, np.flatnonzero(dimensions))
    if 2 <= d <= 3:
        found = _fit_shapes(backend, clusters, groups)
        fits = Records[Fit](backend.to_host(found.words), found.dtype)
        enter_measures(table, fits)
        _enter_round_areas(backend, table, clusters, found)
    for name in PLACES:
        table[name] = table[name] * clusters.scale + clusters.centre
    for name in LENGTHS:
        table[name] *= clusters.scale
    with np.errstate(over="ignore"):
        table["area"] = table["area"] * clusters.scale * clusters.scale
    return Segments(table, fits)


def _fit_shapes(backend: Backend, clusters: Clusters, groups: Groups) -> Records[Fit]:
    xp, points, noises = backend.xp, clusters.points, clusters.texture.noises
    if points.shape[1] == 2:
        points = xp.concatenate([points, xp.zeros((len(points), 1))], axis=1)
    kept = xp.flatnonzero((noises > 0)[groups.order])
    members = Members(points, noises, groups.order[kept], xp.searchsorted(kept, groups.offsets))
    return choose_shapes(backend, members, clusters.dimensions)


def _enter_round_areas(backend: Backend, table: np.ndarray, clusters: Clusters, fits: Records[Fit]) -> None:
    xp, texture, is_round = backend.xp, clusters.texture, np.isfinite(table["radius"])
    if is_round.any():
        rows = xp.flatnonzero(xp.asarray(np.append(is_round, False))[clusters.labels] & (texture.noises > 0))
        labels = clusters.labels[rows]
        shares = unrolled_shares(backend, clusters.points[rows], labels, texture.grains[rows], fits)
        areas = backend.to_host(Groups(backend, labels, len(table)).sum(shares))
        # A tube that is seen all round, for all that the tiles can tell, has an area that is known better.
        whole = 2 * np.pi * table["radius"] * table["length"] * np.hypot(1, np.nan_to_num(table["taper"]))
        is_whole = np.abs(areas - whole) < whole * CHANCE / np.sqrt(table["size"])
        table["area"] = np.where(is_whole, whole, np.where(areas > 0, areas, table["area"]))


def _enter_flats(
    backend: Backend, table: np.ndarray, points: Array, groups: Groups, centroids: Array, thin: np.ndarray
) -> None:
    """The best flat of each `thin` cluster: its residual, and its direction or normal if it has one."""
    xp, samples, d = backend.xp, groups.sample(SAMPLE), points.shape[1]
    for batch in batches(backend, len(thin), 32 * SAMPLE * max(d, 1)):
        rows, members = thin[batch], samples[xp.asarray(thin[batch])]
        offsets = points.take(members, axis=0) - centroids[xp.asarray(rows)][:, None, :]
        counts = (members >= 0).sum(axis=1)
        offsets *= ((members >= 0) / xp.sqrt(counts)[:, None])[:, :, None]
        axes, dimensions = _axes(backend, offsets), table["dimension"][rows]
        heights = xp.sort(xp.abs(offsets @ axes[2][:, :, None])[:, :, 0], axis=1)  # padding comes first
        band = heights[xp.arange(len(rows)), -1 - counts // 10] * xp.sqrt(counts)
        variances, first, last, band = map(backend.to_host, (*axes, band))
        table["flatness"][rows] = np.where((dimensions == 2) & (d == 3), band, np.nan)
        off_flat = np.arange(variances.shape[1]) >= dimensions[:, None]
        table["residual"][rows] = np.sqrt(np.maximum((variances * off_flat).sum(axis=1), 0))
        for name, axis, defined in (
            ("direction", first, dimensions == 1),
            ("normal", last, dimensions == d - 1),
        ):
            table[name][rows[defined]] = upward(axis)[defined]


def _axes(backend: Backend, offsets: Array) -> tuple[Array, Array, Array]:
    """Falling variances, and the first and last principal axes. Many dimensions have no one normal."""
    xp, across = backend.xp, offsets.transpose(0, 2, 1)
    if offsets.shape[2] <= SAMPLE:
        variances, axes = xp.linalg.eigh(across @ offsets)
    else:
        variances, weights = xp.linalg.eigh(offsets @ across)
        axes = across @ weights[:, :, -1:]
        axes /= xp.sqrt((axes**2).sum(axis=1, keepdims=True)) + 1e-300
    return variances[:, ::-1], axes[:, :, -1], axes[:, :, 0]
