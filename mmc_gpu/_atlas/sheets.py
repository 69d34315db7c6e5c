"""Recognise a surface that a scanner has drawn as many parallel lines."""

from __future__ import annotations

from mmc_gpu._atlas.charts import fit_flats
from mmc_gpu._atlas.seeds import THIN, Seeds, spread_out
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import build_index

SLENDER = 0.4  # width over length below which a seed is a strand, or a group of seeds a bundle of wires
PARALLEL = 0.8  # mean squared cosine between the strands of a sheet; crossing curves stay below it
MIN_STRANDS = 0.5  # share of a sheet's seeds that are strands


def weave(backend: Backend, points: Array, seeds: Seeds) -> Seeds:
    """Replace strands that lie side by side in a wide, thin sheet by seeds of that sheet."""
    xp, size = backend.xp, seeds.members.shape[1]
    fit = fit_flats(backend, points, seeds.members)
    is_strand = fit.variances[:, 1] < SLENDER**2 * fit.variances[:, 0]
    strands = xp.flatnonzero(is_strand)
    if len(strands) < size:
        return seeds
    near = build_index(backend, fit.centres, "exact").query(fit.centres[strands], size)[0]
    directions = fit.frames[:, 0] * is_strand[:, None]
    cosines = (directions[near] * directions[strands][:, None, :]).sum(axis=2)
    company = is_strand[near].sum(axis=1)
    length, width, depth = xp.sqrt(fit_flats(backend, fit.centres, near).variances[:, :3].T)
    is_sheet = (depth < THIN * width) & (width > SLENDER * length)
    is_sheet &= (company >= MIN_STRANDS * size) & ((cosines**2).sum(axis=1) > PARALLEL * company)
    near = near[is_sheet]
    kept = xp.ones(len(seeds), bool)
    kept[near.ravel()] = False
    near = near[spread_out(backend, near, depth[is_sheet] / width[is_sheet], len(seeds))]
    sheets = Seeds(seeds.members[:, 0][near], xp.full(len(near), 2, xp.int32), seeds.sizes[near].sum(axis=1))
    return Seeds.concatenate(backend, [seeds[kept], sheets])
