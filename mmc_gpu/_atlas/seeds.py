"""Find the neighbourhoods of each octave that look like a curve or a surface, and sow patches on them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmc_gpu._arrays.phases import GOLDEN, LOW, NO_KEY, accumulate, count_labels
from mmc_gpu._atlas.charts import MAX_DIMENSION
from mmc_gpu._atlas.flats import Flat, along, dot, find_axes, find_moments
from mmc_gpu._atlas.octaves import MOST_OCTAVES, octave_of
from mmc_gpu._atlas.patches import EXACT, Patch, fit_patch
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.boxes import Tree
from mmc_gpu._search.tree import nearest
from mmc_gpu.kernels.programs import (
    Record,
    Records,
    Team,
    atomic_add,
    atomic_min,
    blank,
    floats,
    items,
    mark,
    program,
    routine,
    width,
)

SIZE = 16  # cells in a neighbourhood
THIN = 0.22  # thickness over width below which a neighbourhood is a flat; random blobs rarely get there
SHORT_SIZE, SHORT_THIN = 8, 0.15  # the same for a curve with another close beside it
SLENDER = 0.5  # width over length below which a flat is a ribbon: a curve to a coarser octave
GAP = 0.55  # share of its extent that may be empty in one stretch; over a half, so that it spans the middle
LINED = 0.3  # share of a surface seed that may lie on short curves
STRIDE = 4  # neighbourhoods overlap so much that trying every fourth one misses nothing
FEW = 4000  # below this many points every neighbourhood is tried: a face may have only one good one
SUPPORT = 0.25  # the share of the overlapping neighbourhoods that must be thin too, to rule out luck
SMOOTH = 0.08  # thickness over width below which a neighbourhood is clear of any crease
PICKING_ROUNDS = 4
KINDS = MAX_DIMENSION + 1


@dataclass
class Seeds:
    patches: Records[Patch]
    covered: Array  # for each cell, its octave if it lies in a thin neighbourhood, and else -1
    thin_cells: np.ndarray  # how many do, by octave
    counts: np.ndarray  # of the seeds, by octave and dimension


class Hood(Record):
    dimension: int
    is_thin: bool
    is_short: bool  # its inner half is a curve
    thickness: float
    short_thickness: float


class _Search(NamedTuple):
    cells: Array
    members: Array  # of each neighbourhood
    hoods: Records[Hood]
    kinds: Array  # of each: its octave while it may be picked, else -1; in the end, with its dimension
    rows: Array  # for the patch of each that is picked
    votes: Array  # on each cell, by whole and by short neighbourhoods: ayes above, and all below
    claims: Array  # the best rank among the neighbourhoods that hold it
    is_lined: Array
    is_taken: Array
    covered: Array


def find_seeds(
    backend: Backend, cells: Tree, sizes: list[int], most: int, floor: float, earlier: Records[Patch]
) -> Seeds:
    """Patches of at most `most` dimensions, after the `earlier` ones. `sizes` counts each octave's cells."""
    xp, n = backend.xp, len(cells.points)
    strides = np.minimum(STRIDE, 1 + np.array(sizes) // FEW)
    tried = -(-np.array(sizes) // strides) * (np.array(sizes) >= SIZE)
    plan = np.stack([np.cumsum(sizes) - sizes, np.cumsum(tried), tried, strides], axis=1)
    centres = xp.empty((int(tried.sum()), cells.points.shape[1]))
    backend.run(_pick_centres, cells.points, xp.asarray(plan), centres)
    hoods, numbers = Records.empty(xp, Hood, len(centres)), xp.zeros((2, len(centres) + 1), xp.int32)
    search = _Search(
        *(cells.points, nearest(backend, cells, centres, SIZE)[0], hoods, numbers[0, 1:], numbers[1]),
        *(
            xp.empty((n, 2), xp.int64),
            xp.empty(n, xp.int64),
            *xp.empty((2, n), xp.int32),
            xp.empty(n, xp.int32),
        ),
    )
    counts = xp.empty((1 + KINDS) * MOST_OCTAVES, xp.int32)
    backend.run(_find, search, most, earlier, counts[:MOST_OCTAVES], counts[MOST_OCTAVES:])
    thin_cells, found = np.split(backend.to_host(counts), [MOST_OCTAVES])
    patches = Records.empty(xp, Patch, len(earlier) + int(found.sum()), centres.shape[1] - 1)
    backend.run(_sow, search, floor, earlier, patches)
    return Seeds(patches, search.covered, thin_cells[: len(sizes)], found.reshape(-1, KINDS)[: len(sizes)])


@program
def _pick_centres(team: Team, cells: Array, plan: Array, centres: Array) -> None:
    """A row of the plan has an octave's first cell, the end of its centres, their number and their stride."""
    for hood in items(team, len(centres)):
        octave = 0
        while hood >= plan[octave, 1]:
            octave += 1
        cell = plan[octave, 0] + (hood - plan[octave, 1] + plan[octave, 2]) * plan[octave, 3]
        for axis in range(width(cells)):
            centres[hood, axis] = cells[cell, axis]


@program
def _find(
    team: Team, search: _Search, most: int, like: Records[Patch], thin_cells: Array, counts: Array
) -> None:
    for cell in items(team, len(search.cells)):
        search.votes[cell, 0], search.votes[cell, 1], search.claims[cell] = 0, 0, NO_KEY
        search.is_lined[cell], search.is_taken[cell], search.covered[cell] = 0, 0, -1
    for row in items(team, len(search.hoods)):
        flat = blank(like[0].extent)
        _judge(search, row, most, flat)
    for row in items(team, len(search.hoods)):
        hood, members = search.hoods[row], search.members[row]
        hood.is_thin = hood.is_thin and _support(search, members, 0, SIZE) >= SUPPORT
        # Curves side by side come first. If they are the lines of a scanner, a coarser octave will tell.
        hood.is_short = hood.is_short and not (hood.is_thin and hood.dimension == 1)
        hood.is_short = hood.is_short and _support(search, members, 1, SHORT_SIZE) >= SUPPORT
        for slot in range(SHORT_SIZE if hood.is_short else 0):
            mark(search.is_lined, members[slot], 1)
    for row in items(team, len(search.hoods)):
        _admit(search, row)
    count_labels(team, search.kinds, counts)
    _spread_out(team, search, counts)
    for row in items(team, len(search.hoods)):
        octave = octave_of(search.cells[max(search.members[row, 0], 0)])
        search.kinds[row] = octave * KINDS + search.hoods[row].dimension if search.rows[row + 1] else -1
    accumulate(team, search.rows)
    count_labels(team, search.kinds, counts)
    count_labels(team, search.covered, thin_cells)


@routine
def _judge(search: _Search, row: int, most: int, flat: Flat) -> None:
    hood, members = search.hoods[row], search.members[row]
    hood.is_thin, hood.is_short = False, False
    if members[SIZE - 1] < 0:  # an outlier that is further away than the next octave
        return
    hood.dimension, hood.thickness, hood.is_thin = _thinness(flat, search.cells, members, SIZE, most, THIN)
    _, hood.short_thickness, hood.is_short = _thinness(flat, search.cells, members, SHORT_SIZE, 1, SHORT_THIN)
    for slot in range(SIZE):
        atomic_add(search.votes[members[slot]], 0, int(hood.is_thin) << 32 | 1)
        if slot < SHORT_SIZE:
            atomic_add(search.votes[members[slot]], 1, int(hood.is_short) << 32 | 1)


@routine
def _thinness(
    flat: Flat, cells: Array, members: Array, size: int, most: int, limit: float
) -> tuple[int, float, bool]:
    """The lowest dimension in which the members are thin, their thickness there, and whether they are."""
    find_moments(flat, cells, members, size)
    if most == 1 and not _may_be_line(flat, limit):
        return 1, 1.0, False
    find_axes(flat)
    for dimension in range(1, most + 1):
        thickness = math.sqrt(flat.variances[dimension] / max(flat.variances[dimension - 1], 1e-300))
        if thickness < limit:
            is_thin = flat.variances[dimension - 1] > SLENDER**2 * flat.variances[0]
            for axis in range(dimension):
                is_thin = is_thin and not _is_broken(flat, axis, cells, members, size)
            return dimension, thickness, is_thin
    return 1, 1.0, False


@routine
def _may_be_line(flat: Flat, limit: float) -> bool:
    """A bound on the largest variance that saves most of the eigenvectors."""
    trace, squares = 0.0, 0.0
    for a in range(len(flat.centre)):
        trace, squares = trace + flat.covariance[a, a], squares + dot(flat.covariance[a], flat.covariance[a])
    return math.sqrt(squares) * (1 + (len(flat.centre) - 1) * limit**2) >= trace


@routine
def _is_broken(flat: Flat, axis: int, cells: Array, members: Array, size: int) -> bool:
    """Any two blobs lie on a line, and any two wires in a plane."""
    places, low, high = floats(SIZE), math.inf, -math.inf
    for slot in range(size):
        places[slot] = along(flat.frame[axis], cells[members[slot]], flat.centre)
        low, high = min(low, places[slot]), max(high, places[slot])
    below, above = low, high
    for slot in range(size):
        is_below = 2 * places[slot] < low + high
        below, above = (
            max(below, places[slot] if is_below else low),
            min(above, high if is_below else places[slot]),
        )
    return above - below > GAP * (high - low)


@routine
def _support(search: _Search, members: Array, column: int, size: int) -> float:
    votes = 0
    for slot in range(size):
        votes += search.votes[members[slot], column]
    return (votes >> 32) / (votes & LOW)


@routine
def _admit(search: _Search, row: int) -> None:
    hood, members = search.hoods[row], search.members[row]
    search.kinds[row] = -1
    if hood.is_short:
        hood.dimension, hood.thickness = 1, hood.short_thickness
        for slot in range(SHORT_SIZE, SIZE):
            members[slot] = members[slot - SHORT_SIZE]
    elif not hood.is_thin or (hood.dimension > 1 and _count(search.is_lined, members, SIZE) > LINED * SIZE):
        return
    search.kinds[row] = octave_of(search.cells[members[0]])
    for slot in range(SIZE):
        mark(search.covered, members[slot], search.kinds[row])


@routine
def _count(flags: Array, members: Array, size: int) -> int:
    count = 0
    for slot in range(size):
        count += flags[members[slot]]
    return count


@routine
def _spread_out(team: Team, search: _Search, counts: Array) -> None:
    """Pick neighbourhoods, thinnest first, whose inner cells lie in no other that was picked."""
    for turn in range(PICKING_ROUNDS):
        for row in items(team, len(search.hoods)):
            members = search.members[row]
            if search.kinds[row] >= 0 and _count(search.is_taken, members, _inner(search, row, counts)) > 0:
                search.kinds[row] = -1
            if search.kinds[row] >= 0:
                rank = _rank(search.hoods[row], row, turn)
                for slot in range(SIZE):
                    atomic_min(search.claims, members[slot], rank)
        for row in items(team, len(search.hoods)):
            if search.kinds[row] >= 0:
                members, rank, is_picked = search.members[row], _rank(search.hoods[row], row, turn), True
                for slot in range(_inner(search, row, counts)):
                    is_picked = is_picked and search.claims[members[slot]] == rank
                search.rows[row + 1] = is_picked
                for slot in range(SIZE if is_picked else 0):
                    mark(search.is_taken, members[slot], 1)


@routine
def _inner(search: _Search, row: int, counts: Array) -> int:
    """Very thin neighbourhoods lie well inside a smooth surface, where fewer and larger patches do."""
    return SIZE if search.hoods[row].thickness < SMOOTH and counts[search.kinds[row]] > FEW else SIZE // 4


@routine
def _rank(hood: Hood, row: int, turn: int) -> int:
    """Any rank of a later turn beats those that are left from the one before."""
    grade = int(8 * math.log2(max(hood.thickness, EXACT) / EXACT))
    return (PICKING_ROUNDS - turn) << 48 | grade << 32 | row * GOLDEN & LOW


@program
def _sow(team: Team, search: _Search, floor: float, earlier: Records[Patch], patches: Records[Patch]) -> None:
    for row in items(team, len(earlier)):
        patches[row] = earlier[row]
    for row in items(team, len(search.hoods)):
        if search.kinds[row] >= 0:
            patch = patches[len(earlier) + search.rows[row]]
            patch.octave, patch.dimension = search.kinds[row] // KINDS, search.kinds[row] % KINDS
            patch.piece, patch.size, patch.sampled = -1, SIZE, SIZE
            for slot in range(SIZE):
                patch.members[slot] = search.members[row, slot]
            fit_patch(patch, search.cells, floor)
