"""Choose the scale place by place, among the whole pieces of each octave's atlas.

The finest piece stands, unless a coarser one shows it to be part of something larger: a stretch of the same
curve or surface, or one of the many lines or steps in which an instrument drew that surface.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

from mmc_gpu._arrays.phases import LOW, accumulate, add, total
from mmc_gpu._atlas.assignment import Assignment
from mmc_gpu._atlas.layers import Sightings
from mmc_gpu._atlas.octaves import Octaves, stride_of
from mmc_gpu._atlas.overlaps import LOOSE, Layers, Overlaps, find_overlaps
from mmc_gpu._atlas.parts import count_under, is_crowd, is_part
from mmc_gpu._atlas.patches import place, width_of
from mmc_gpu._atlas.refitting import Heirs
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.chords import AXES
from mmc_gpu._search.boxes import Tree, build, is_absent, search
from mmc_gpu.kernels.programs import Team, atomic_add, floats, integers, items, mark, program, routine

COMPANY = 40.0  # patch widths from a crowd of lines within which others are the same instrument's
VACANT = 0.4  # share of a coarse patch that must be free for it to be taken


class Choice(NamedTuple):
    layers: Layers
    seen: Sightings  # as each octave is offered, `above` keeps only the patches that are taken
    covered: Array  # by seeds
    wanted: int  # a bit for each dimension that is looked for
    drawn: Tree  # over the patches that cover an instrument's lines
    gone_at: Array  # the octave that took each patch's place, or 0
    is_texture: Array  # of the octave on offer
    cells: Array  # those of its cells that the octave would leave bare, and those that it would cover


def choose_scales(
    backend: Backend, octaves: Octaves, covered: Array, layers: Layers, seen: Sightings, wanted: int
) -> tuple[Assignment, Heirs]:
    """Offer the octaves from the finest up. Returns the patch of each point, and which patches have any."""
    xp, count = backend.xp, len(layers.patches)
    drawn = Tree.unbuilt(backend, xp.empty((count, octaves.cells.means.shape[1])))
    gone_at, is_texture = xp.zeros((2, count), xp.int32)
    choice = Choice(layers, seen, covered, wanted, drawn, gone_at, is_texture, xp.empty((count, 2), xp.int32))
    for octave, (start, stop) in enumerate(pairwise(octaves.starts[1:]), 1):
        backend.run(
            _offer, choice, Overlaps.empty(backend, seen.above[start:stop], seen.heights[start:stop]), octave
        )
    found, heirs = Assignment.empty(backend, octaves.sizes[0]), Heirs.empty(backend, layers.patches)
    backend.run(_settle, choice, len(octaves.sizes), found, heirs)
    return found, heirs


@routine
def _home_of(choice: Choice, point: int, offered: int) -> int:
    """Its patch once so many octaves have been offered. Retracing saves a pass over all points for each."""
    seen, cell, home = choice.seen, point, choice.seen.above[point]
    for octave in range(1, offered):
        cell = seen.starts[octave] + seen.cells.parents[cell]
        if home < 0 or choice.gone_at[home] == octave:
            home = seen.above[cell]
    return home


@routine
def _is_in(layers: Layers, row: int, octave: int) -> bool:
    return layers.forest.labels[row] >= 0 and layers.patches[row].octave == octave


@program
def _offer(team: Team, choice: Choice, overlaps: Overlaps, octave: int) -> None:
    """Take from an octave's atlas what it sees better."""
    layers, keys, stride = choice.layers, overlaps.keys, stride_of(octave)
    for cell in items(team, len(overlaps.under)):
        overlaps.under[cell] = _home_of(choice, cell * stride, octave)
    find_overlaps(team, layers, overlaps)
    for slot in items(team, len(keys)):
        if keys[slot] >= 0:
            count_under(layers.wholes[keys[slot] & LOW], overlaps.rows[slot], stride)
    _find_company(team, choice, octave)
    for slot in items(team, len(keys)):
        if keys[slot] >= 0 and is_part(overlaps.rows[slot], layers.wholes[keys[slot] & LOW], choice.wanted):
            part, verdict = overlaps.rows[slot], layers.verdicts[keys[slot] >> 32]
            is_beside = part.fine_dimension == part.coarse_dimension and part.is_narrow
            add(verdict.texture, part.share * (part.fine_dimension < part.coarse_dimension or is_beside))
            if part.share > 0.5:
                verdict.successor = (keys[slot] & LOW) + 1
    for row in items(team, len(choice.gone_at)):
        label, choice.cells[row, 0], choice.cells[row, 1] = layers.forest.labels[row], 0, 0
        choice.is_texture[row] = label >= 0 and total(layers.verdicts[label].texture) > 0.5
        if label >= 0 and layers.verdicts[label].successor > 0:
            layers.forest.labels[row] = layers.verdicts[label].successor - 1
    _take_vacant(team, choice, overlaps, octave)


@routine
def _find_company(team: Team, choice: Choice, octave: int) -> None:
    """Which pieces lie near an instrument's lines that are about as far apart as theirs."""
    layers, centres = choice.layers, choice.drawn.points
    for row in items(team, len(centres)):
        is_present = False
        if choice.seen.has_patches[octave]:
            layers.is_drawn[row] = _is_in(layers, row, octave) and is_crowd(
                layers.wholes[layers.forest.labels[row]]
            )
        if _is_in(layers, row, octave):
            cover, whole = layers.covers[row], layers.wholes[layers.forest.labels[row]]
            is_present = layers.is_drawn[row] or 2 * total(cover.drawn) > total(cover.known)
            add(whole.size, total(cover.cells))
            add(whole.known, total(cover.known))
            add(whole.log_noises, total(cover.log_noises))
        place(centres[row], layers.patches[row].extent.centre, 0, is_present)
    build(team, choice.drawn)
    for row in items(team, len(centres)):
        if _is_in(layers, row, octave):
            add(layers.wholes[layers.forest.labels[row]].company, 1.0 if _has_company(choice, row) else -1.0)


@routine
def _has_company(choice: Choice, row: int) -> bool:
    patches, query, nearest = choice.layers.patches, floats(AXES), integers(1)
    if not is_absent(choice.drawn.points[row]):
        return True
    place(query, patches[row].extent.centre, 0, True)
    squared, width = search(choice.drawn, query, nearest), width_of(patches[row])
    return nearest[0] >= 0 and squared < (COMPANY * width) ** 2 and 2 * width_of(patches[nearest[0]]) > width


@routine
def _take_vacant(team: Team, choice: Choice, overlaps: Overlaps, octave: int) -> None:
    """Coarse patches take the place of clutter, and of texture unless that would leave a hole."""
    layers, under, above = choice.layers, overlaps.under, overlaps.above
    for cell in items(team, len(under)):
        if above[cell] >= 0 and under[cell] >= 0:
            add(layers.covers[above[cell]].vacant, choice.is_texture[under[cell]])
        elif above[cell] >= 0 and choice.covered[choice.seen.starts[octave] + cell] >= 0:
            add(layers.covers[above[cell]].vacant, _may_fill(layers, above[cell]))
    for cell in items(team, len(under)):
        if above[cell] >= 0 and _has_finer(choice, octave):
            cover = layers.covers[above[cell]]
            if total(cover.vacant) <= VACANT * total(cover.cells):
                above[cell] = -1
        if under[cell] >= 0 and choice.is_texture[under[cell]] > 0:
            atomic_add(choice.cells[under[cell]], int(above[cell] >= 0), 1)
    for row in items(team, len(choice.gone_at)):
        if (
            choice.is_texture[row] > 0
            and choice.gone_at[row] == 0
            and choice.cells[row, 0] < max(choice.cells[row, 1], 1)
        ):
            choice.gone_at[row] = octave


@routine
def _has_finer(choice: Choice, octave: int) -> bool:
    count = 0
    for finer in range(octave):
        count += choice.seen.has_patches[finer]
    return count > 0


@routine
def _may_fill(layers: Layers, row: int) -> bool:
    """The patches of a new find may take clutter, and those as quiet as the rest of their piece.

    From far enough away, trees are part of the ground.
    """
    whole = layers.wholes[layers.forest.labels[row]]
    is_new = total(whole.filled) > 0 and 2 * total(whole.known) < total(whole.size)
    usual = math.exp(total(whole.log_noises) / total(whole.known)) if total(whole.known) > 0 else 0.0
    return is_new or layers.patches[row].chart.noise < LOOSE**2 * usual


@program
def _settle(team: Team, choice: Choice, octaves: int, found: Assignment, heirs: Heirs) -> None:
    patches = choice.layers.patches
    for point in items(team, len(found.homes)):
        home = _home_of(choice, point, octaves)
        found.homes[point], found.heights[point], found.reaches[point] = home, 0.0, 0.0
        if home >= 0:
            mark(heirs.offsets, home + 1, 1)
    for row in items(team, len(patches)):
        patches[row].octave, patches[row].piece = 0, choice.layers.forest.labels[row]
    accumulate(team, heirs.offsets)
