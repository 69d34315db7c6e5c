"""What a fitted model knows of the geometry of its points. Only an atlas has charts to tell it."""

from __future__ import annotations

import math

import numpy as np

from mmc_gpu._atlas.costs import Fit, least_noise, scatter_of
from mmc_gpu._atlas.model import AtlasModel
from mmc_gpu._atlas.votes import Votes
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu._pipeline import Model
from mmc_gpu._shapes.extents import SHARE, THICKNESS, measure_tiles
from mmc_gpu._shapes.offsets import find_offsets
from mmc_gpu._shapes.samples import Tile
from mmc_gpu._shapes.segments import Clusters
from mmc_gpu._shapes.texture import Texture
from mmc_gpu.kernels.programs import Records, Team, items, program

# A tile this many times smoother than the fit over it lies in one depth slice, and one so much rougher
# wraps too far round its surface.
SLICED, LOOSE = 5.0, 3.0
NOISES, SHARES, WIDTHS, GRAINS = range(4)


def clusters_of(backend: Backend, model: Model, cloud: Cloud, labels: Array, dimensions: Array) -> Clusters:
    centre, texture = backend.to_host(cloud.centre), Texture.none(backend, len(labels))
    if isinstance(model, AtlasModel):
        columns = _tiled(backend, model, labels, dimensions)[0]
        texture = Texture(*(column[model.space.rows] for column in columns))
    return Clusters(cloud.points, labels, cloud.copies(backend), texture, dimensions, centre, cloud.scale)


def _tiled(
    backend: Backend, model: AtlasModel, labels: Array, dimensions: Array
) -> tuple[Array, Records[Tile], Array]:
    """The texture's columns, the tiles, and each point's tile unless its own fit is the better."""
    xp, points, fits = backend.xp, model.space.points, model.atlas.fits
    ordered, texture = xp.empty_like(labels), xp.empty((4, len(points)))
    ordered[model.space.rows] = labels
    backend.run(_read_fits, fits, model.votes, model.grain, ordered, texture)
    measures, tiles, homes = measure_tiles(backend, points, ordered, dimensions, texture[GRAINS])
    backend.run(_read_tiles, fits, model.votes, model.tolerance, tiles, measures, homes, texture)
    return texture, tiles, homes


@program
def _read_fits(
    team: Team, fits: Records[Fit], votes: Votes, grain: Array, labels: Array, texture: Array
) -> None:
    for point in items(team, len(labels)):
        fit, is_explained = fits[votes.choices[point]], votes.strays[point] < 1
        labels[point] = labels[point] if is_explained else -1
        texture[GRAINS, point] = min(float(fit.grade.points), grain[point, 0]) if fit.dimension > 1 else 0.0
        texture[WIDTHS, point] = min(math.sqrt(fit.variances[1]), grain[point, 1]) if is_explained else 0.0


@program
def _read_tiles(
    team: Team,
    fits: Records[Fit],
    votes: Votes,
    tolerance: float,
    tiles: Records[Tile],
    measures: Array,
    homes: Array,
    texture: Array,
) -> None:
    for point in items(team, len(homes)):
        fit, local = fits[votes.choices[point]], tiles[homes[point]].noise if homes[point] >= 0 else 0.0
        noise = scatter_of(fit) / (len(fit.variances) - fit.dimension)
        if noise / SLICED**2 < local < noise * LOOSE**2:
            noise = local + least_noise(fit.grade) + tolerance
        else:
            homes[point] = -1
        texture[NOISES, point] = max(noise if votes.strays[point] < 1 else 0.0, measures[point, THICKNESS])
        texture[SHARES, point] = measures[point, SHARE]


def point_offsets(
    backend: Backend, model: Model, clusters: Clusters, table: np.ndarray
) -> tuple[Array, Array]:
    """Each point's distance from its curve or surface, in the user's units, and the normal there; or NaN."""
    xp = backend.xp
    if not (isinstance(model, AtlasModel) and len(table)):
        return xp.full(len(clusters.points), np.nan), xp.full(clusters.points.shape, np.nan)
    is_on, (distances, normals) = (
        (clusters.texture.noises > 0) & (clusters.labels >= 0),
        find_offsets(backend, model, *_tiled(backend, model, clusters.labels, clusters.dimensions)[1:]),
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
