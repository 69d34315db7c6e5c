"""The route for thin data: read the cloud as an atlas of patches, in up to three ways."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

from mmc_gpu._atlas.atlas import Atlas, build_atlas
from mmc_gpu._atlas.charts import MAX_DIMENSION
from mmc_gpu._atlas.clusters import exact_clusters, natural_clusters, patch_graph
from mmc_gpu._atlas.patches import RIVALS
from mmc_gpu._atlas.seeds import THIN, Seeds, find_seeds
from mmc_gpu._atlas.sheets import weave
from mmc_gpu._backends import Backend
from mmc_gpu._cloud.projection import Space
from mmc_gpu._job import Job, Result
from mmc_gpu._paths.graph import PathRule


class Reading(NamedTuple):
    seed_size: int
    max_dimension: int
    thickness: float  # over width, below which a neighbourhood is a seed
    share: float  # of the points that its patches must explain
    patches: int = 1  # per cluster, that it must exceed


USUAL = Reading(16, MAX_DIMENSION, THIN, 0.5)
FINE_CURVES = Reading(8, 1, 0.15, 0.9)  # wires so close that the usual seeds take them for a ribbon
THICK_CURVES = Reading(64, 1, 0.45, 0.95, 5)  # curves that cross again before they have become thin

MOSTLY_CURVES = 0.3  # from this share of curve seeds, the surface seeds may be mere pairs of curves
MIN_GROUND = 0.1  # with no count, surfaces need explain only this share: the rest may be forest
MIN_EMBEDDED = 0.75  # beyond three dimensions, what patches leave over is classes, not clutter
EASY_STRAIN = 0.05  # a reading that fits the count this well ends the search
RIVAL_STRAIN = 0.25  # a later reading that fits it worse replaces nothing
PATH_ANGLE = 25.0  # degrees; the centres of patches zigzag, and agreement does the fine work


def read_patches(job: Job, space: Space) -> Result | None:
    """The reading that fits the count best, or None if the cloud is not made of curves and surfaces."""
    usual, best = seeds_of(job, space, USUAL), None
    for reading in _readings(usual, job.options.n_clusters):
        result = _read(job, space, usual if reading is USUAL else seeds_of(job, space, reading), reading)
        if result is None:
            continue
        if result.strain < min(RIVAL_STRAIN, best.strain if best else 1) or (
            best is None and reading is not THICK_CURVES
        ):
            best = replace(
                result, labels=result.labels[space.rows], nodes=result.nodes[space.rows], basis=space.basis
            )
        if result.strain <= EASY_STRAIN:
            break
    return best


def seeds_of(job: Job, space: Space, reading: Reading) -> Seeds:
    most = min(reading.max_dimension, space.room)
    with job.stage("seeds"):
        seeds = find_seeds(
            job.backend, space.points, reading.seed_size, most, reading.thickness, job.options.neighbors
        )
        return weave(job.backend, space.points, seeds) if most > 1 else seeds


def _readings(usual: Seeds, count: int | None) -> list[Reading]:
    curved = int(usual.sizes[usual.dimensions == 1].sum()) / max(int(usual.sizes.sum()), 1)
    readings = [FINE_CURVES, USUAL] if MOSTLY_CURVES < curved < 1 else [USUAL, FINE_CURVES]
    return readings if count is None else [*readings, THICK_CURVES]


def _read(job: Job, space: Space, seeds: Seeds, reading: Reading) -> Result | None:
    backend, options, points = job.backend, job.options, space.points
    if not len(seeds):
        return None
    share = MIN_GROUND if options.n_clusters is None and seeds.dimension > 1 else reading.share
    if (points.shape[1] if space.basis is None else len(space.basis)) > 3:
        share = max(share, MIN_EMBEDDED)
    if int(seeds.sizes.sum()) < share / 2 * len(points):  # patches grow, but not that much
        return None
    # The annulus begins where patches stop being rivals, and hops reach about one ring of them.
    rule = options.rule(PathRule(PATH_ANGLE, 3 * RIVALS, RIVALS, 4 * seeds.dimension))
    with job.stage("patches"):
        atlas = build_atlas(backend, points, space.quantum, seeds, rule.in_units_of(space.scale))
    if atlas is None or (explained := float(atlas.explained.mean())) < share:
        return None
    if len(atlas.patches) <= reading.patches * (options.n_clusters or 0):
        return None
    with job.stage("clusters"):
        clusters = (
            natural_clusters(backend, atlas)
            if options.n_clusters is None
            else exact_clusters(backend, points, atlas, options.n_clusters, options.laplacian, options.seed)
        )
        if clusters is None:
            return None
        settings = _settings(backend, atlas, space.scale) | {"seed_size": reading.seed_size} | rule.as_dict()
        graph = patch_graph(backend, atlas)
    # Surfaces stand among trees, but where curves leave points over, another reading may follow them further.
    strain = clusters.strain + (1 - explained if seeds.dimension == 1 else 0)
    return Result(
        clusters.labels, graph, atlas.homes, settings, atlas.patches, clusters.patch_labels, strain=strain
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
