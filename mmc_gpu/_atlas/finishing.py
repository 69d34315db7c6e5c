"""Bring the chosen patches of all octaves together on the points, and tell pieces from foliage."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmc_gpu._arrays.phases import LOW, accumulate
from mmc_gpu._atlas.assignment import STRAY, Assignment, is_within
from mmc_gpu._atlas.atlas import Atlas, Ground, find_pieces
from mmc_gpu._atlas.flats import along
from mmc_gpu._atlas.forest import Forest, plant_forest
from mmc_gpu._atlas.layers import Sightings, site_of
from mmc_gpu._atlas.links import Links
from mmc_gpu._atlas.octaves import octave_of
from mmc_gpu._atlas.patches import Patch, roughness, width_of
from mmc_gpu._atlas.pieces import Piece
from mmc_gpu._atlas.refitting import Heirs, refit
from mmc_gpu._atlas.seeds import SIZE
from mmc_gpu._atlas.widening import share_of
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Records, Team, atomic_add, items, mark, program, routine, width

LAYERED = 1.5  # kurtosis of the heights: 1 for two sheets, 1.8 for a rounding step and 3 for noise
FOLIAGE = 0.3  # noise over point spacing from which a piece may be a hedge or a crown,
SEEN = 0.65  # unless seeds cover this share of it in some octave
SUMMARY = 128  # patches that give the typical ones


@dataclass
class Finished(Atlas):
    """No row is a dropped patch, and each names its piece by a row of `pieces`."""

    pieces: Records[Piece]
    is_foliage: Array
    typical: np.ndarray  # the median dimension, noise variance and width of a patch


class _Tidy(NamedTuple):
    patches: Records[Patch]
    pieces: Records[Piece]
    is_foliage: Array
    patch_rows: Array  # the new row of each old one
    piece_rows: Array
    summary: Array  # the counts of both, then a sample for `typical`


def finish(ground: Ground, chosen: Records[Patch], heirs: Heirs, found: Assignment) -> Atlas | None:
    """One last round on the points sharpens coarse borders, and joins pieces of different octaves."""
    backend, xp, points = ground.backend, ground.backend.xp, ground.cells
    patches = refit(backend, points, chosen, heirs, found, ground.floor, math.inf)
    if not len(patches):
        return None
    heirs, votes = Heirs.empty(backend, patches, ground.d - 1), xp.zeros((len(chosen) + 1, 2), xp.int32)
    backend.run(_part_layers, points, patches, votes, heirs)
    if votes[len(chosen), 0]:
        patches = refit(backend, points, patches, heirs, found, ground.floor, math.inf)
    return find_pieces(ground, patches, found, len(chosen))


@program
def _part_layers(team: Team, points: Array, patches: Records[Patch], votes: Array, heirs: Heirs) -> None:
    """Halve the patches of two sheets closer than their points, such as the faces of a panel.

    The last row of the votes says whether there are any.
    """
    for row in items(team, len(patches)):
        if patches[row].dimension:
            atomic_add(votes[patches[row].piece], int(_is_double(patches[row], points)), 1)
    for row in items(team, len(patches)):
        if patches[row].dimension:
            noes, ayes = votes[patches[row].piece, 0], votes[patches[row].piece, 1]
            heirs.offsets[row + 1] = 1
            if ayes > noes and ayes + noes > 4:
                heirs.offsets[row + 1], patches[row].piece = 2, -1
                mark(votes[len(votes) - 1], 0, 1)
    accumulate(team, heirs.offsets)


@routine
def _is_double(patch: Patch, points: Array) -> bool:
    extent, count, squares, fourths = patch.extent, share_of(patch, patch.dimension), 0.0, 0.0
    for slot in range(count):
        point = points[patch.members[slot * patch.sampled // count]]
        square = along(extent.frame[len(extent.centre) - 1], point, extent.centre) ** 2
        squares, fourths = squares + square, fourths + square**2
    return (
        patch.dimension > 1 and patch.chart.noise > 4 * patch.floor and fourths * count < LAYERED * squares**2
    )


def tidy(backend: Backend, atlas: Atlas, seen: Sightings, covered: Array) -> Finished | None:
    xp, count, d = backend.xp, len(atlas.patches), seen.cells.means.shape[1] - 1
    tables = Records.empty(xp, Patch, count, d), Records.empty(xp, Piece, count, d), xp.empty(count, bool)
    result = _Tidy._make([*tables, *xp.zeros((2, count + 1), xp.int32), xp.zeros((1 + SUMMARY, 3))])
    forest, votes = (
        plant_forest(backend, atlas.patches, d, count),
        xp.zeros((count, len(seen.starts)), xp.int64),
    )
    backend.run(_tidy, atlas.patches, atlas.links, atlas.assignment, seen, covered, forest, votes, result)
    summary = backend.to_host(result.summary)
    patches, pieces = int(summary[0, 0]), int(summary[0, 1])
    if not patches:
        return None
    kept = result.pieces[:pieces], result.is_foliage[:pieces], np.median(summary[1 : 1 + patches], axis=0)
    return Finished(result.patches[:patches], atlas.links, atlas.assignment, *kept)


@program
def _tidy(
    team: Team,
    patches: Records[Patch],
    links: Links,
    found: Assignment,
    seen: Sightings,
    covered: Array,
    forest: Forest,
    votes: Array,
    result: _Tidy,
) -> None:
    labels, rows = forest.labels, result.patch_rows
    _vote_on_foliage(team, labels, patches, found, seen, covered, votes)
    for row in items(team, len(patches)):
        rows[row + 1], result.piece_rows[row + 1] = labels[row] >= 0, labels[row] == row
    accumulate(team, rows)
    accumulate(team, result.piece_rows)
    for row in items(team, len(patches)):
        if labels[row] >= 0:
            result.patches[rows[row]] = patches[row]
            result.patches[rows[row]].piece = result.piece_rows[labels[row]]
        if labels[row] == row:
            result.pieces[result.piece_rows[row]] = forest.pieces[row]
            result.is_foliage[result.piece_rows[row]] = _is_foliage(votes[row])
    for point in items(team, len(found.homes)):
        found.homes[point] = rows[found.homes[point]] if found.homes[point] >= 0 else 0
    for link in items(team, len(links.pairs)):
        first, second = links.pairs[link, 0], links.pairs[link, 1]
        is_inside = first >= 0 and labels[first] >= 0 and labels[first] == labels[second]
        links.pairs[link, 0], links.pairs[link, 1] = (
            rows[first] if is_inside else -1,
            rows[second] if is_inside else -1,
        )
    for slot in items(team, SUMMARY):
        count, summary = rows[len(patches)], result.summary
        if slot == 0:
            summary[0, 0], summary[0, 1] = count, result.piece_rows[len(patches)]
        if slot < count:
            patch = result.patches[slot * count // min(count, SUMMARY)]
            summary[1 + slot, 0], summary[1 + slot, 1], summary[1 + slot, 2] = (
                patch.dimension,
                patch.chart.noise,
                width_of(patch),
            )


@routine
def _vote_on_foliage(
    team: Team,
    labels: Array,
    patches: Records[Patch],
    found: Assignment,
    seen: Sightings,
    covered: Array,
    votes: Array,
) -> None:
    """A piece's row gets its thin cells above all its cells, for each octave, and then its roughness."""
    for cell in items(team, len(covered)):
        point = site_of(seen, cell)
        if is_within(found, point, STRAY, STRAY):
            atomic_add(
                votes[found.homes[point]],
                octave_of(seen.cells.means[cell]),
                int(covered[cell] >= 0) << 32 | 1,
            )
    for row in items(team, len(patches)):
        if labels[row] >= 0:
            patch, last = patches[row], width(votes) - 1
            is_rough = roughness(patch) > FOLIAGE and patch.chart.noise > patch.floor
            atomic_add(votes[labels[row]], last, patch.size if is_rough else -patch.size)
            for octave in range(last if labels[row] != row else 0):
                if votes[row, octave]:
                    atomic_add(votes[labels[row]], octave, votes[row, octave])


@routine
def _is_foliage(votes: Array) -> bool:
    """Rough, and thin at no scale. Each piece is judged alone, since a wall may be rougher than a road."""
    for octave in range(len(votes) - 1):
        if votes[octave] & LOW >= SIZE and votes[octave] >> 32 > SEEN * (votes[octave] & LOW):
            return False
    return votes[len(votes) - 1] > 0
