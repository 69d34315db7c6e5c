"""The route for curves and surfaces: read every octave as an atlas, and choose among them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from mmc_gpu._atlas.assignment import RIVALS
from mmc_gpu._atlas.atlas import Atlas, Ground, grow_atlas
from mmc_gpu._atlas.charts import MAX_DIMENSION
from mmc_gpu._atlas.finishing import finish, tidy
from mmc_gpu._atlas.layers import stack_atlases
from mmc_gpu._atlas.model import AtlasModel
from mmc_gpu._atlas.octaves import Octaves, stack_octaves
from mmc_gpu._atlas.patches import Patch
from mmc_gpu._atlas.scales import choose_scales
from mmc_gpu._atlas.seeds import SIZE, Seeds, find_seeds
from mmc_gpu._cloud.projection import Space
from mmc_gpu._job import Job
from mmc_gpu._paths.graph import PathRule
from mmc_gpu._progress import track
from mmc_gpu.kernels.programs import Records

PATH_ANGLE = 25.0  # degrees; the centres of patches zigzag, and agreement does the fine work
TELLING = 4 * SIZE  # cells from which an octave says what the cloud is made of, and not how it is laid out
# Rounds of merging; the first drops false pieces, so that true ones meet in the next. The finish adds one.
ROUNDS, SMALL_ROUNDS = 1, 4
FEW_PATCHES = 5000  # below this an octave is small: its rounds are cheap, and each patch matters more


@dataclass
class Survey:
    """The seeds of every octave: the evidence for this route, and its start."""

    space: Space
    octaves: Octaves | None = None  # None if there is no room for a seed
    seeds: Seeds | None = None
    coverage: float = 0.0  # the largest share of an octave that is thin
    dimension: int = 0  # the highest that more than a tenth of that octave's seeds have

    @property
    def has_finds(self) -> bool:
        """Whether anything is thin, however small a share. Blobs give a seed at most, by their layout."""
        return self.seeds is not None and bool(self.seeds.thin_cells.max() >= 2 * SIZE)


def survey(job: Job, space: Space) -> Survey:
    backend, (n, d), most = job.backend, space.points.shape, min(MAX_DIMENSION, space.room)
    if most < 1 or n < SIZE:
        return Survey(space)
    with job.stage("seeds"):
        octaves, nothing = stack_octaves(backend, space.points, SIZE), Records.empty(backend.xp, Patch, 0, d)
        seeds = find_seeds(backend, octaves.tree, octaves.sizes, most, _floor(job, space), nothing)
    backend.libraries.setdefault("neighbors", "mmc_gpu tree")
    shares = seeds.thin_cells / octaves.sizes * (np.array(octaves.sizes) >= min(TELLING, n))
    at_least = np.cumsum(seeds.counts[shares.argmax(), :0:-1])
    dimension = int((at_least > 0.1 * at_least[-1]).sum())
    return Survey(space, octaves, seeds, float(shares.max()), dimension)


def _floor(job: Job, space: Space) -> float:
    """The least noise variance. A step of height h lies h / 2 from the flat between its levels."""
    return float(max(space.quantum**2 / 12, ((job.options.tolerance or 0) / space.scale / 2) ** 2))


def read_atlas(job: Job, found: Survey) -> AtlasModel | None:
    """The model, or None if no seed lasts."""
    backend, options, space, octaves, seeds = (
        job.backend,
        job.options,
        found.space,
        found.octaves,
        found.seeds,
    )
    if octaves is None or seeds is None:
        return None
    # The annulus begins where patches stop being rivals, and hops reach about one ring of them.
    rule = options.rule(PathRule(PATH_ANGLE, 3 * RIVALS, RIVALS, 4 * max(found.dimension, 1)))
    wanted = sum(
        1 << m for m in range(1, MAX_DIMENSION + 1) if options.dimensions is None or m in options.dimensions
    )
    points, most = octaves.cells.means[: octaves.sizes[0]], min(MAX_DIMENSION, space.room)
    ground = Ground(backend, points, octaves.tree, most, _floor(job, space), rule.in_units_of(space.scale))
    with job.stage("patches"):
        if not (atlases := _grow_all(ground, octaves, seeds)):
            return None
        layers, seen = stack_atlases(backend, octaves, atlases, ground.floor)
        del atlases
        assignment, heirs = choose_scales(backend, octaves, seeds.covered, layers, seen, wanted)
        chosen = layers.patches
        del layers
        atlas = finish(ground, chosen, heirs, assignment)
        if atlas is None or (finished := tidy(backend, atlas, seen, seeds.covered)) is None:
            return None
    dimension, noise, width = finished.typical
    settings = {"model": "patches", "patches": len(finished.patches), "pieces": len(finished.pieces)}
    settings |= {"dimension": int(dimension), "noise": math.sqrt(noise) * space.scale}
    settings |= {"patch_radius": 2 * float(width) * space.scale} | rule.as_dict()
    return AtlasModel(settings, space, finished, wanted, options)


def _grow_all(ground: Ground, octaves: Octaves, seeds: Seeds) -> dict[int, Atlas]:
    """An atlas for each run of octaves that take as many rounds, listed by its first cell."""
    counts, atlases = seeds.counts.sum(axis=1), {}
    rows = [0, *np.cumsum(counts).tolist()]
    runs = groupby(
        np.flatnonzero(counts), lambda octave: SMALL_ROUNDS if counts[octave] < FEW_PATCHES else ROUNDS
    )
    for rounds, run in track([(rounds, list(run)) for rounds, run in runs], "patches"):
        start, stop = octaves.starts[run[0]], octaves.starts[run[-1] + 1]
        patches = seeds.patches[rows[run[0]] : rows[run[-1] + 1]]
        if atlas := grow_atlas(replace(ground, cells=octaves.cells.means[start:stop]), patches, rounds):
            atlases[start] = atlas
    return atlases
