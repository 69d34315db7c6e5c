"""How the pieces chosen so far lie under those of a coarser octave."""

from __future__ import annotations

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from mmc_gpu._arrays.phases import GRID, LOW, NO_KEY, Sum, add, slot_for, total
from mmc_gpu._atlas.flats import dot, variance_along
from mmc_gpu._atlas.forest import Forest
from mmc_gpu._atlas.patches import Patch, noise_of, roughness
from mmc_gpu._atlas.pieces import SHADOW, compare, meet_at_crease
from mmc_gpu._atlas.seeds import THIN
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Record, Records, Team, atomic_add, atomic_max, clear, items, routine

FITS = 2.0  # mean squared height over a coarse chart, in units of the fine noise, of a piece that lies on it
HIGHEST = 1000.0  # in the same units; one point counts for no more, so that no sum overflows
LOOSE = 2.5  # neighbouring lines of a real scanner disagree by this many times the noise within one
PARALLEL = 0.1  # mean squared sine between the tangents of steps or lines, about 13 degrees from their mean
ROUNDED = 1e-4  # thickness over width of a step; a precise scan of a panel is ten times rougher
RELIEF = 3.0  # point spacings; no instrument's steps are rougher than this
LEVEL = 0.7  # point spacings within which lines of any direction lie in one surface
RESOLVED = 0.6  # the share of the coarse patches over it that a piece must fill to be seen in them


class Cover(Record):
    """Sums over the cells of a coarse patch."""

    cells: Sum
    spread: Sum  # votes: their points spread further than if they were clumps
    known: Sum  # those with a fine patch under them, and of those patches:
    dimensions: Sum
    log_noises: Sum
    drawn: Sum
    projectors: Annotated[Any, np.int64, lambda d: (d, d)]  # onto their tangent spaces, on a grid
    vacant: Sum


class Whole(Record):
    """Sums over a coarse piece."""

    filled: Sum  # votes of its patches: it is more than a layout of separate things
    company: Sum  # votes too: it lies near an instrument's lines
    size: Sum
    known: Sum
    log_noises: Sum
    main: Annotated[Any, np.int64, lambda d: (1,)]  # the key of the largest piece under it
    texture: Sum  # lines or steps side by side
    lines: Sum
    alike: Sum  # cells under it of pieces that are a stretch of it


class Verdict(Record):
    """What its own cells say of a fine piece. The margins count where coarse patches hold others too."""

    cells: Sum
    covered: Sum  # those under a coarse patch
    heights: Sum
    mixing: Sum
    continues: Sum
    is_smoothed: Sum
    is_step: Sum
    is_exact: Sum
    texture: Sum  # the share of it that is mere texture of coarse pieces
    successor: int  # one more than the coarse piece that it is part of


class Mix(Record):
    """The cells that a fine piece has in one coarse patch."""

    cells: Sum
    heights: Sum
    smoothed: Sum
    steps: Sum
    exact: Sum


class Overlap(Record):
    """Of a fine piece and a coarse piece that share cells."""

    cells: Sum
    fine_dimension: int
    coarse_dimension: int
    share: float  # of the fine piece's cells
    span: float  # its length over that of the coarse piece in the same direction
    girth: float  # its variance across that direction, over the coarse piece's about its charts
    is_slender: bool  # it would be a curve itself, if it were seen whole
    fits: bool  # it lies on the coarse charts within its own noise, and at no angle
    is_smoothed: bool  # it departs from them only as an instrument's lines and steps do
    is_step: bool  # as steps in particular do
    is_slice: bool  # it is narrow and exact, as a step is, whatever lies beside it
    is_narrow: bool  # the coarse patches hold about as much of other pieces as of it


class Layers(NamedTuple):
    """The patches of all octaves, fitted to the points themselves, with a row of notes on each."""

    patches: Records[Patch]
    forest: Forest  # their pieces; a fine patch takes the label of the coarse piece that it is part of
    covers: Records[Cover]
    wholes: Records[Whole]
    verdicts: Records[Verdict]
    is_drawn: Array  # whether the latest octave found it to cover a crowd of lines or steps


class Overlaps(NamedTuple):
    """For one octave. `mixes` and `rows` are hash tables."""

    under: Array  # the fine patch of each cell, or -1
    above: Array  # its coarse patch
    heights: Array  # its squared height over that, per normal axis
    mix_keys: Array
    mixes: Records[Mix]
    keys: Array
    rows: Records[Overlap]

    @classmethod
    def empty(cls, backend: Backend, above: Array, heights: Array) -> Overlaps:
        xp, room = backend.xp, len(above) + len(above) // 8 + 1
        mix_keys, keys = xp.empty((2, room), xp.int64)
        tables = mix_keys, Records.empty(xp, Mix, room), keys, Records.empty(xp, Overlap, room)
        return cls(xp.empty(len(above), xp.int32), above, heights, *tables)


@routine
def find_overlaps(team: Team, layers: Layers, overlaps: Overlaps) -> None:
    labels, under, above = layers.forest.labels, overlaps.under, overlaps.above
    for slot in items(team, len(overlaps.keys)):
        overlaps.keys[slot], overlaps.mix_keys[slot] = -1, -1
    for row in items(team, len(labels)):
        if labels[row] >= 0:
            clear(layers.verdicts[row])
    for cell in items(team, len(under)):
        if under[cell] >= 0 and above[cell] >= 0:
            _add_beneath(
                layers.covers[above[cell]], layers.patches[under[cell]], layers.is_drawn[under[cell]]
            )
        if under[cell] >= 0:
            slot_for(overlaps.mix_keys, labels[under[cell]], above[cell] + 1)
    for slot in items(team, len(overlaps.keys)):
        if overlaps.mix_keys[slot] >= 0:
            clear(overlaps.mixes[slot])
            if overlaps.mix_keys[slot] & LOW:
                slot_for(
                    overlaps.keys, overlaps.mix_keys[slot] >> 32, labels[(overlaps.mix_keys[slot] & LOW) - 1]
                )
    for cell in items(team, len(under)):
        if under[cell] >= 0:
            _add_cell(layers, overlaps, cell)
    for slot in items(team, len(overlaps.keys)):
        if overlaps.keys[slot] >= 0:
            clear(overlaps.rows[slot])
    for slot in items(team, len(overlaps.keys)):
        if overlaps.mix_keys[slot] >= 0:
            _add_mix(layers, overlaps, slot)
    for slot in items(team, len(overlaps.keys)):
        if overlaps.keys[slot] >= 0:
            key = int(total(overlaps.rows[slot].cells)) << 32 | LOW - (overlaps.keys[slot] >> 32)
            atomic_max(layers.wholes[overlaps.keys[slot] & LOW].main, 0, key & NO_KEY)
    for slot in items(team, len(overlaps.keys)):
        if overlaps.keys[slot] >= 0:
            _judge(layers, overlaps.rows[slot], overlaps.keys[slot] >> 32, overlaps.keys[slot] & LOW)


@routine
def _add_beneath(cover: Cover, fine: Patch, is_drawn: bool) -> None:
    add(cover.known, 1.0)
    add(cover.dimensions, fine.dimension)
    add(cover.log_noises, math.log(noise_of(fine) + 1e-300))
    add(cover.drawn, is_drawn)
    for a in range(len(cover.projectors)):
        for b in range(a + 1):
            product = 0.0
            for axis in range(fine.dimension):
                product += fine.extent.frame[axis, a] * fine.extent.frame[axis, b]
            atomic_add(cover.projectors[a], b, int(product * GRID))


@routine
def _are_parallel(cover: Cover) -> bool:
    alignment = 0.0
    for a in range(len(cover.projectors)):
        for b in range(a + 1):
            alignment += (1 + (a != b)) * (cover.projectors[a, b] / GRID) ** 2
    return (total(cover.dimensions) - alignment / total(cover.known)) / total(cover.known) < PARALLEL


@routine
def _stands_across(curve: Patch, coarse: Patch) -> bool:
    """Scan lines run in their surface. Poles stand across their field, however flat it is from afar."""
    inside = 0.0
    for axis in range(coarse.dimension):
        inside += dot(curve.extent.frame[0], coarse.extent.frame[axis]) ** 2
    return inside < 0.5


@routine
def _add_cell(layers: Layers, overlaps: Overlaps, cell: int) -> None:
    under, above = overlaps.under[cell], overlaps.above[cell]
    mix = overlaps.mixes[slot_for(overlaps.mix_keys, layers.forest.labels[under], above + 1)]
    add(mix.cells, 1.0)
    if above < 0:
        return
    fine, coarse = layers.patches[under], layers.patches[above]
    rough = roughness(coarse) * math.sqrt(len(coarse.extent.centre) - coarse.dimension)
    is_striped = rough < RELIEF and _are_parallel(layers.covers[above])
    # Steps are made by rounding, so they are exact. Parallel faces with noise of their own are real.
    is_exact = fine.dimension > 1 and fine.chart.noise < ROUNDED**2 * fine.extent.variances[0]
    is_line = fine.dimension == 1 and (is_striped or rough < LEVEL) and not _stands_across(fine, coarse)
    is_smoothed = (is_striped and is_exact) or is_line or coarse.chart.noise < LOOSE**2 * noise_of(fine)
    add(mix.heights, min(overlaps.heights[cell] / (noise_of(fine) + 1e-300), HIGHEST))
    add(mix.smoothed, is_smoothed)
    add(mix.steps, is_striped and is_exact)
    add(mix.exact, is_exact)


@routine
def _add_mix(layers: Layers, overlaps: Overlaps, slot: int) -> None:
    fine, above, mix = (
        overlaps.mix_keys[slot] >> 32,
        (overlaps.mix_keys[slot] & LOW) - 1,
        overlaps.mixes[slot],
    )
    verdict, cells = layers.verdicts[fine], total(mix.cells)
    add(verdict.cells, cells)
    if above < 0:
        return
    mixing = 1 - cells / total(layers.covers[above].cells)  # only where pieces mix is a join seen
    add(overlaps.rows[slot_for(overlaps.keys, fine, layers.forest.labels[above])].cells, cells)
    add(verdict.covered, cells)
    add(verdict.heights, total(mix.heights))
    add(verdict.mixing, mixing * cells)
    add(verdict.continues, mixing * (FITS * cells - total(mix.heights)))
    add(verdict.is_smoothed, mixing * (total(mix.smoothed) - cells / 2))
    add(verdict.is_step, mixing * (total(mix.steps) - cells / 2))
    add(verdict.is_exact, mixing * (total(mix.exact) - cells / 2))


@routine
def _judge(layers: Layers, overlap: Overlap, fine: int, coarse: int) -> None:
    pieces, verdict = layers.forest.pieces, layers.verdicts[fine]
    small, large, main = pieces[fine], pieces[coarse], LOW - (layers.wholes[coarse].main[0] & LOW)
    overlap.fine_dimension, overlap.coarse_dimension = small.dimension, large.dimension
    overlap.share = total(overlap.cells) / total(verdict.cells)
    length = variance_along(large.extent.covariance, small.extent.frame[0])
    overlap.span = math.sqrt(small.extent.variances[0] / (abs(length) + 1e-300))
    overlap.girth = small.extent.variances[1] / (large.noise * (len(small.extent.centre) - 1) + 1e-300)
    overlap.is_slender = small.extent.variances[1] < THIN**2 * small.extent.variances[0]
    overlap.is_narrow = total(verdict.mixing) > (1 - RESOLVED) * total(verdict.covered)
    overlap.is_step, overlap.is_slice = (
        total(verdict.is_step) > 0,
        total(verdict.is_exact) > 0 and overlap.is_narrow,
    )

    _, gap = compare(small, pieces[main])
    lies_on = total(verdict.heights) < FITS * total(verdict.covered)
    # A coarse octave may round off a kink that this one saw.
    is_folded = small.dimension == pieces[main].dimension and meet_at_crease(small, pieces[main])
    is_onward = total(verdict.continues) > 0 and gap <= SHADOW and not is_folded
    overlap.fits = lies_on and (fine == main or is_onward)
    is_drawn = small.dimension == 1 or overlap.is_step or total(layers.wholes[coarse].filled) > 0
    is_among_many = is_drawn and overlap.is_narrow and large.dimension > 1
    overlap.is_smoothed = total(verdict.is_smoothed) > 0 and (gap <= SHADOW or is_among_many)
