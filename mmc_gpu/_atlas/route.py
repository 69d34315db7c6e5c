"""The route for curves and surfaces: read every octave as an atlas, and choose among them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from mmc_gpu._atlas.atlas import Atlas, grow_atlas
from mmc_gpu._atlas.charts import MAX_DIMENSION
from mmc_gpu._atlas.finishing import are_foliage, finish
from mmc_gpu._atlas.model import AtlasModel
from mmc_gpu._atlas.octaves import Octave, octaves
from mmc_gpu._atlas.patches import RIVALS
from mmc_gpu._atlas.scales import Choice
from mmc_gpu._atlas.seeds import SIZE, Seeds, find_seeds
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.projection import Space
from mmc_gpu._job import Job
from mmc_gpu._paths.graph import PathRule
from mmc_gpu._progress import track

PATH_ANGLE = 25.0  # degrees; the centres of patches zigzag, and agreement does the fine work
TELLING = 4 * SIZE  # cells from which an octave says what the cloud is made of, and not how it is laid out


@dataclass
class Survey:
    """The seeds of every octave: the evidence for this route, and its start."""

    space: Space
    layers: list[tuple[Octave, Seeds, Array]]  # with the cells that the seeds cover
    coverage: float  # the largest share of an octave that is thin
    dimension: int  # the highest that more than a tenth of that octave's seeds have

    @property
    def has_finds(self) -> bool:
        """Whether anything is thin, however small a share. Blobs give a seed at most, by their layout."""
        return any(int(is_thin.sum()) >= 2 * SIZE for _, _, is_thin in self.layers)


def survey(job: Job, space: Space) -> Survey:
    backend, most, layers, coverage, dimension = job.backend, min(MAX_DIMENSION, space.room), [], 0.0, 0
    with job.stage("seeds"):
        for octave in octaves(backend, space.points, SIZE) if most > 0 else ():
            seeds, is_thin = find_seeds(backend, octave.means, most, job.options.neighbors)
            layers.append((octave, seeds, is_thin))
            if (octave.stride == 1 or len(is_thin) >= TELLING) and float(is_thin.mean()) > coverage:
                coverage, dimension = float(is_thin.mean()), seeds.dimension
    return Survey(space, layers, coverage, dimension)


def read_atlas(job: Job, found: Survey) -> AtlasModel | None:
    """The model, or None if no seed lasts."""
    backend, xp, options, space = job.backend, job.backend.xp, job.options, found.space
    # The annulus begins where patches stop being rivals, and hops reach about one ring of them.
    rule = options.rule(PathRule(PATH_ANGLE, 3 * RIVALS, RIVALS, 4 * max(found.dimension, 1)))
    # A step of height h lies h / 2 from the flat between its levels.
    floor = max(space.quantum**2 / 12, ((options.tolerance or 0) / space.scale / 2) ** 2)
    wanted = xp.asarray(
        [options.dimensions is None or m in options.dimensions for m in range(MAX_DIMENSION + 1)]
    )
    choice, most = Choice(backend, space.points, floor, wanted), min(MAX_DIMENSION, space.room)
    with job.stage("patches"):
        for octave, seeds, is_thin in track(found.layers, "patches"):
            choice.offer(
                octave,
                is_thin,
                grow_atlas(backend, octave.means, seeds, most, floor, rule.in_units_of(space.scale)),
            )
        atlas = finish(backend, choice, rule.in_units_of(space.scale))
    if atlas is None:
        return None
    with job.stage("clusters"):
        is_foliage = are_foliage(
            backend, atlas, [(octave.stride, is_thin) for octave, _, is_thin in found.layers]
        )
        return AtlasModel.of(
            backend,
            space,
            atlas,
            wanted,
            is_foliage,
            options,
            _settings(backend, atlas, space.scale) | rule.as_dict(),
        )


def _settings(backend: Backend, atlas: Atlas, scale: float) -> dict[str, Any]:
    xp, patches = backend.xp, atlas.patches
    return {
        "model": "patches",
        "patches": len(patches),
        "pieces": atlas.count,
        "dimension": int(xp.median(patches.dimensions)),
        "noise": math.sqrt(xp.median(patches.charts.noises)) * scale,
        "patch_radius": 2 * float(xp.median(patches.widths)) * scale,
    }
