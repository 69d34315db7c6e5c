"""The route for curves and surfaces: the evidence for it, and the model."""

from __future__ import annotations

import math

import numpy as np

from mmc_gpu._arrays.phases import shared_run
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.charts import MAX_DIMENSION
from mmc_gpu._atlas.costs import Fit, Scope
from mmc_gpu._atlas.method import Segmenter
from mmc_gpu._atlas.model import AtlasModel
from mmc_gpu._atlas.votes import Votes
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.projection import Space
from mmc_gpu._job import Job
from mmc_gpu._paths.graph import PathRule
from mmc_gpu.kernels.programs import Records, Team, atomic_add, integers, items, program

KINDS = MAX_DIMENSION + 1
SUMMARY = 64  # points whose fits `settings_` describes


def thin_dimension(job: Job, space: Space, needed: float) -> int:
    """The highest dimension of more than a tenth of the thin points, or 0 if too few are thin."""
    if (
        not (segmenter := _start(job, space))
        or (shares := _thin_shares(job.backend, segmenter)).sum() < needed
    ):
        return 0
    at_least = np.cumsum(shares[:0:-1])
    return int((at_least > 0.1 * at_least[-1]).sum())


def read_atlas(job: Job, space: Space, needed: float) -> AtlasModel | None:
    """The model, or None if its clusters hold none of the points, or less than the `needed` share."""
    if not (segmenter := _start(job, space)) or (
        needed and _thin_shares(job.backend, segmenter).sum() < needed
    ):
        return None
    rule = job.options.rule(PathRule(c.PATH_ANGLE, 2 * c.SUPPORT, 0, c.SUPPORT))
    with job.stage("patches"):
        if not (found := segmenter.run(rule.in_units_of(space.scale))):
            return None
        shares, sample = _summary(job.backend, found.atlas.fits, found.votes, c.THIN)
    if shares.sum() < needed:
        return None
    if space.outliers is not None:
        found.votes.strays[space.outliers] = np.inf
    dimension, noise, variance = np.median(sample[sample[:, 3] == sample[:, 3].max(), :3], axis=0)
    settings = {"model": "patches", "patches": len(found.atlas.fits), "dimension": int(dimension)}
    settings["noise"] = math.sqrt(noise) * space.scale
    settings["patch_radius"] = 2 * math.sqrt(variance) * space.scale
    return AtlasModel(**vars(found), settings=settings | rule.as_dict(), space=space, options=job.options)


def _start(job: Job, space: Space) -> Segmenter | None:
    backend, options = job.backend, job.options
    wanted = {*(options.dimensions or range(1, KINDS))} & {*range(space.room + 1)}
    if not wanted or len(space.points) < c.SUPPORT:
        return None
    smallest = min(int(options.min_cluster_size or c.SMALLEST), c.SMALLEST)
    # A step of height h lies h / 2 from the flat between its levels.
    tolerance = float((options.tolerance or 0) / space.scale / 2) ** 2
    scope = Scope(sum(1 << m for m in wanted), tolerance, smallest)
    with job.stage("seeds"):
        segmenter = Segmenter(backend, space.points, scope)
    backend.libraries.setdefault("neighbors", "mmc_gpu tree")
    return segmenter


def _thin_shares(backend: Backend, segmenter: Segmenter) -> np.ndarray:
    return _summary(backend, segmenter.ballot.fits, segmenter.votes, 1.0)[0]


def _summary(
    backend: Backend, fits: Records[Fit], votes: Votes, thickest: float
) -> tuple[np.ndarray, np.ndarray]:
    """The share of the points on fits of each dimension, and a sample of them.

    Curves count only below `thickest`: the neighbour graph does better on thick ones.
    A row of the sample has its fit's dimension, noise to a normal and largest variance, and if it lies on it.
    """
    xp, n = backend.xp, len(votes.choices)
    counts, sample = xp.zeros(KINDS, xp.int32), xp.zeros((1 + min(SUMMARY, n), KINDS))
    backend.run(_summarize, fits, votes, thickest, counts, sample[1:], sample[0])
    sample = backend.to_host(sample)
    return sample[0], sample[1:]


@program
def _summarize(
    team: Team, fits: Records[Fit], votes: Votes, thickest: float, counts: Array, sample: Array, shares: Array
) -> None:
    length = shared_run(len(votes.choices))
    for run in items(team, (len(votes.choices) + length - 1) // length):
        found = integers(KINDS)
        for point in range(run * length, min(run * length + length, len(votes.choices))):
            if votes.strays[point] < 1:
                own = fits[votes.choices[point]]
                found[own.dimension] += own.dimension > 1 or own.thickness < thickest
        for dimension in range(KINDS):
            if found[dimension]:
                atomic_add(counts, dimension, found[dimension])
    for row in items(team, len(sample)):
        if row < KINDS:
            shares[row] = counts[row] / len(votes.choices)
        point = row * len(votes.choices) // len(sample)
        if votes.choices[point] >= 0:
            fit = fits[votes.choices[point]]
            sample[row, 0] = fit.dimension
            sample[row, 1] = fit.grade.noise / (len(fit.variances) - fit.dimension)
            sample[row, 2], sample[row, 3] = fit.variances[0], votes.strays[point] < 1
