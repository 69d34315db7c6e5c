"""The route for curves and surfaces: the evidence for it, and the model."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.charts import MAX_DIMENSION
from mmc_gpu._atlas.fits import Fit, Scope
from mmc_gpu._atlas.method import find_segments, first_vote
from mmc_gpu._atlas.model import AtlasModel
from mmc_gpu._atlas.votes import Election, Votes
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.projection import Space, probe
from mmc_gpu._job import Job
from mmc_gpu._paths.graph import PathRule
from mmc_gpu.kernels.programs import Records, Team, items, program

SUMMARY = 2048  # points that stand for all


@dataclass
class FirstLook:
    """The first vote: the evidence for this route, and its start."""

    space: Space
    scope: Scope
    start: tuple[Election, Votes] | None = None  # None if there is no room for a fit
    coverage: float = 0.0  # the share of the points that lie on something thin
    dimension: int = 0  # the highest that more than a tenth of those have


def look(job: Job, space: Space) -> FirstLook:
    backend, options = job.backend, job.options
    wanted = {*(options.dimensions or range(1, MAX_DIMENSION + 1))} & {*range(space.room + 1)}
    # A step of height h lies h / 2 from the flat between its levels.
    scope = Scope(sum(1 << m for m in wanted), float((options.tolerance or 0) / space.scale / 2) ** 2)
    if not wanted or len(space.points) < c.SUPPORT:
        return FirstLook(space, scope)
    with job.stage("fits"):
        election, votes = first_vote(backend, space.points, scope)
        dimensions = _summary(backend, election.ballot.fits, votes)[:, 0].astype(int)
    backend.libraries.setdefault("neighbors", "mmc_gpu tree")
    at_least = np.cumsum(np.bincount(dimensions, minlength=MAX_DIMENSION + 1)[:0:-1])
    dimension = int((at_least > 0.1 * at_least[-1]).sum())
    return FirstLook(space, scope, (election, votes), float(np.mean(dimensions > 0)), dimension)


def read_atlas(job: Job, seen: FirstLook, needed: float) -> AtlasModel | None:
    """The model, or None if all is clutter or its clusters hold less than the `needed` share."""
    backend, space, start, seen.start = job.backend, seen.space, seen.start, None
    if start is None:
        return None
    rule = job.options.rule(PathRule(25.0, 2 * c.COVER, 0, c.COVER))
    with job.stage("patches"):
        atlas = find_segments(*start, seen.scope, rule.in_units_of(space.scale))
        if atlas is None or not bool((atlas.labels >= 0).any()):
            return None
        summary = _summary(backend, atlas.fits, atlas.votes)
    if np.mean(summary[:, 0] > 0) < needed:
        return None
    dimension, noise, width = np.median(summary[summary[:, 0] >= summary[:, 0].clip(0, 1).max()], axis=0)
    settings = {"model": "patches", "patches": len(atlas.fits), "dimension": int(dimension)}
    settings |= {"noise": math.sqrt(noise) * space.scale, "patch_radius": 2 * math.sqrt(width) * space.scale}
    return AtlasModel(settings | rule.as_dict(), space, atlas, job.options)


def _summary(backend: Backend, fits: Records[Fit], votes: Votes) -> np.ndarray:
    """For a sample of the points, their fit's dimension, noise to a normal and largest variance; or zeros."""
    rows = backend.xp.zeros((min(SUMMARY, len(votes.choices)), 3))
    backend.run(_summarize, fits, votes, rows)
    return backend.to_host(rows)


@program
def _summarize(team: Team, fits: Records[Fit], votes: Votes, rows: Array) -> None:
    for row in items(team, len(rows)):
        point = row * len(votes.choices) // len(rows)
        if votes.strays[point] < 1:
            fit = fits[votes.choices[point]]
            rows[row, 0], rows[row, 2] = fit.dimension, fit.variances[0]
            rows[row, 1] = fit.noise / (len(fit.variances) - fit.dimension)
