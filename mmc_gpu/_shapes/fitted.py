"""What a fitted model knows of the geometry of its points. Only an atlas has charts to tell it."""

from __future__ import annotations

import numpy as np

from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.model import AtlasModel
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu._pipeline import Model
from mmc_gpu._shapes.extents import measure_tiles
from mmc_gpu._shapes.offsets import find_offsets
from mmc_gpu._shapes.samples import Tile
from mmc_gpu._shapes.segments import Clusters
from mmc_gpu._shapes.texture import Texture
from mmc_gpu.kernels.programs import Records

# A tile this many times smoother than the fit over it lies in one depth slice, and one so much rougher
# wraps too far round its surface.
SLICED, LOOSE = 5.0, 3.0


def clusters_of(backend: Backend, model: Model, cloud: Cloud, labels: Array, dimensions: Array) -> Clusters:
    centre = backend.to_host(cloud.centre)
    texture = (
        _texture_of(backend, model, labels, dimensions)
        if isinstance(model, AtlasModel)
        else Texture.none(backend, len(labels))
    )
    return Clusters(cloud.points, labels, cloud.copies(backend), texture, dimensions, centre, cloud.scale)


def _texture_of(backend: Backend, model: AtlasModel, labels: Array, dimensions: Array) -> Texture:
    xp, rows, (measures, _, _, noises) = (
        backend.xp,
        model.space.rows,
        _tiled(backend, model, labels, dimensions),
    )
    widths = xp.sqrt(model.atlas.fits.column("variances")[:, 1]).take(model.votes.choices)
    widths = xp.minimum(widths, model.grain[:, 1]) * model.is_explained
    shares, thickness = measures.T
    return Texture(xp.maximum(noises, thickness)[rows], shares[rows], widths[rows])


def _tiled(
    backend: Backend, model: AtlasModel, labels: Array, dimensions: Array
) -> tuple[Array, Records[Tile], Array, Array]:
    """What `measure_tiles` gives, and each point's noise. A point whose own fit is the better has no tile."""
    xp, points, explained, ordered = (
        backend.xp,
        model.space.points,
        model.is_explained,
        backend.xp.empty_like(labels),
    )
    ordered[model.space.rows] = labels
    size, dimension, scatter, spacing = (
        model.atlas.fits.column(name).take(model.votes.choices)
        for name in ("points", "dimension", "scatter", "grade.spacing")
    )
    grains, own = (
        xp.minimum(size, model.grain[:, 0]) * (dimension > 1),
        scatter / (points.shape[1] - dimension),
    )
    measures, tiles, homes = measure_tiles(
        backend, points, xp.where(explained, ordered, -1), dimensions, grains
    )
    local, least = (
        tiles.column("noise").take(homes),
        (c.EXACT * spacing) ** 2 + model.tolerance,
    )
    is_better = (homes >= 0) & (local > own / SLICED**2) & (local < own * LOOSE**2)
    return (
        measures,
        tiles,
        xp.where(is_better, homes, -1),
        xp.where(is_better, local + least, own) * explained,
    )


def point_offsets(
    backend: Backend, model: Model, clusters: Clusters, table: np.ndarray
) -> tuple[Array, Array]:
    """Each point's distance from its curve or surface, in the user's units, and the normal there; or NaN."""
    xp = backend.xp
    if not (isinstance(model, AtlasModel) and len(table)):
        return xp.full(len(clusters.points), np.nan), xp.full(clusters.points.shape, np.nan)
    is_on, (distances, normals) = (
        (clusters.texture.noises > 0) & (clusters.labels >= 0),
        find_offsets(backend, model, *_tiled(backend, model, clusters.labels, clusters.dimensions)[1:3]),
    )
    normals = _oriented(backend, normals, clusters, table)
    return xp.where(is_on, distances * clusters.scale, np.nan), xp.where(is_on[:, None], normals, np.nan)


def _oriented(backend: Backend, normals: Array, clusters: Clusters, table: np.ndarray) -> Array:
    """Outwards on a cylinder or a sphere, and else to the side of the cluster's own normal, if it has one."""
    xp, labels, is_round = backend.xp, clusters.labels, np.isfinite(table["radius"])[:, None]
    centres = np.where(is_round, (table["centre"] - clusters.centre) / clusters.scale, 0)
    axes, sides = np.nan_to_num(table["direction"]) * is_round, np.nan_to_num(table["normal"])
    centres, axes, sides, is_round = (xp.asarray(each)[labels] for each in (centres, axes, sides, is_round))
    outwards = (clusters.points - centres) * is_round
    sides = sides + outwards - axes * (outwards * axes).sum(axis=1, keepdims=True)
    # A cloud that is all one plane has lost the axis across it.
    normals = xp.where((normals == 0).all(axis=1, keepdims=True), sides, normals)
    return xp.where((normals * sides).sum(axis=1, keepdims=True) < 0, -normals, normals)
