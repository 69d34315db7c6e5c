"""Local models of a manifold: flats, and charts that add a quadratic bend to them."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.tables import Table
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels import charts, flats
from mmc_gpu.kernels.charts import MAX_DIMENSION


@dataclass
class Flats(Table):
    centres: Array  # (g, d)
    covariances: Array  # (g, d, d)
    variances: Array  # (g, d), falling
    frames: Array  # (g, d, d), one principal axis per row


@dataclass
class Charts(Table):
    origins: Array  # (g, d)
    frames: Array  # (g, d, d)
    bends: Array  # (g, d, terms)
    flat_noises: Array  # (g,) unbiased variance per normal axis about the flat
    noises: Array  # (g,) the same about the quadratic


def axes_of(points: Array) -> tuple[int, ...]:
    return tuple(range(points.shape[1]))


def fit_flats(backend: Backend, points: Array, members: Array) -> Flats:
    """Principal components of each row of `members`, a table of point ids padded with -1."""
    xp, (count, width), d = backend.xp, members.shape, points.shape[1]
    centres, covariances = xp.empty((count, d)), xp.empty((count, d, d))
    backend.launch(flats.sample_moments, count, axes_of(points), points, members, width, centres, covariances)
    return Flats(centres, covariances, *principal_axes(backend, covariances))


def principal_axes(backend: Backend, covariances: Array) -> tuple[Array, Array]:
    """Falling variances (g, d) and frames (g, d, d). cuSOLVER's batches need 8 kB of scratch per matrix."""
    variances, frames = backend.xp.empty(covariances.shape[:2]), backend.xp.empty(covariances.shape)
    backend.launch(flats.principal_axes, len(frames), axes_of(variances), covariances, variances, frames)
    return variances, frames


def fit_charts(
    backend: Backend, points: Array, members: Array, dimensions: Array, fit: Flats | None = None
) -> Charts:
    """A chart of the given dimension for each row of `members`. `fit` saves refitting their flats."""
    xp, (count, width), d = backend.xp, members.shape, points.shape[1]
    if fit is None:
        fit = fit_flats(backend, points, members)
    bends, residuals = xp.zeros((count, d, term_count(min(d - 1, MAX_DIMENSION)))), xp.empty(count)
    backend.launch(
        charts.fit_bends,
        count,
        axes_of(points),
        points,
        members,
        width,
        dimensions,
        fit.centres,
        fit.frames,
        bends,
        residuals,
    )
    used, normals = (members >= 0).sum(axis=1), d - dimensions
    off_flat = used * (fit.variances * (xp.arange(d) >= dimensions[:, None])).sum(axis=1)
    flat_noises = off_flat / (normals * xp.maximum(used - dimensions - 1, 1))
    noises = residuals / (normals * xp.maximum(used - term_count(dimensions), 1))
    return Charts(fit.centres, fit.frames, bends, flat_noises, xp.minimum(noises, flat_noises))


def term_count(dimensions: Array) -> Array:
    return (dimensions + 1) * (dimensions + 2) // 2
