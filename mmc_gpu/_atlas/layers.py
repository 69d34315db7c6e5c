"""Bring the atlases of all octaves into one table, and onto the points, where they can be compared."""

from __future__ import annotations

from typing import NamedTuple

from mmc_gpu._arrays.phases import add, total
from mmc_gpu._atlas.assignment import NARROWEST, STRAY, Assignment, allowance, is_within
from mmc_gpu._atlas.atlas import Atlas
from mmc_gpu._atlas.charts import squared_height
from mmc_gpu._atlas.flats import along
from mmc_gpu._atlas.forest import plant_forest
from mmc_gpu._atlas.octaves import MOST_OCTAVES, Cells, Octaves, octave_of, stride_of
from mmc_gpu._atlas.overlaps import Cover, Layers, Verdict, Whole
from mmc_gpu._atlas.patches import Patch, fit_patch, take_samples
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Records, Team, clear, items, mark, program, routine

CLAIM = 3.0  # standard deviations; a lone patch must not keep coarser ones from its surroundings
FILLED = 0.75  # the spread of a patch's cells, over that if its points filled it, below which they are clumps


class Sightings(NamedTuple):
    """What each cell of each octave lies on."""

    cells: Cells
    starts: Array  # the first cell of each octave
    above: Array  # the patch that claims it, or -1
    heights: Array  # its squared height over that, per normal axis
    has_patches: Array  # by octave


def stack_atlases(
    backend: Backend, octaves: Octaves, atlases: dict[int, Atlas], floor: float
) -> tuple[Layers, Sightings]:
    """`atlases` are listed by the first cell that each was grown on."""
    xp, cells = backend.xp, octaves.cells
    count, (n, axes) = sum(len(atlas.patches) for atlas in atlases.values()), cells.means.shape
    patches, covers = Records.empty(xp, Patch, count, axes - 1), Records.empty(xp, Cover, count, axes - 1)
    marks = xp.full(n, -1, xp.int32), xp.empty(n, xp.float32), xp.zeros(MOST_OCTAVES, xp.int32)
    seen, first_row = Sightings(cells, xp.asarray(octaves.starts), *marks), 0
    for first_cell, atlas in atlases.items():
        rows = slice(first_row, first_row + len(atlas.patches))
        scratch = xp.empty(len(atlas.assignment.homes), xp.int32), xp.empty(len(atlas.patches), xp.int32)
        given = atlas.patches, atlas.assignment, first_cell, first_row, floor
        backend.run(_put_on_points, *given, seen, patches[rows], covers[rows], *scratch)
        first_row = rows.stop
    forest, notes = (
        plant_forest(backend, patches, axes - 1, count),
        (Records.empty(xp, kind, count) for kind in (Whole, Verdict)),
    )
    layers = Layers._make([patches, forest, covers, *notes, xp.zeros(count, bool)])
    backend.run(_vote_on_filling, layers)
    return layers, seen


@program
def _put_on_points(
    team: Team,
    patches: Records[Patch],
    found: Assignment,
    first_cell: int,
    first_row: int,
    floor: float,
    seen: Sightings,
    refitted: Records[Patch],
    covers: Records[Cover],
    labels: Array,
    sizes: Array,
) -> None:
    """Means hide noise, so refit each patch to the points that stand for its cells."""
    for row in items(team, len(patches)):
        clear(covers[row])
    for cell in items(team, len(labels)):
        home, is_claimed, labels[cell] = found.homes[cell], is_within(found, cell, STRAY, CLAIM), -1
        if is_claimed:
            seen.above[first_cell + cell] = first_row + home
        if home >= 0 and octave_of(seen.cells.means[first_cell + cell]) > 0:
            patch = patches[home]
            # By the longest axis, since a row of bushes fills a narrow band well enough.
            even = (
                FILLED**2 * patch.dimension * patch.extent.variances[0] / patch.size ** (2 / patch.dimension)
            )
            # Each cell has one vote, or the few that straddle two clumps would outweigh the rest.
            add(covers[home].spread, 1.0 if seen.cells.spreads[first_cell + cell] > even else -1.0)
            if is_claimed:
                labels[cell] = home
                seen.heights[first_cell + cell] = _height(
                    patch, seen.cells.means[site_of(seen, first_cell + cell)]
                )
    take_samples(team, refitted, labels, sizes)
    for row in items(team, len(patches)):
        patch, raw = patches[row], refitted[row]
        if patch.octave == 0 or sizes[row] == 0:
            refitted[row] = patch
            raw.dimension = 0 if patch.octave else patch.dimension
        else:
            raw.dimension, raw.octave, raw.size = (
                patch.dimension,
                patch.octave,
                sizes[row] * stride_of(patch.octave),
            )
            for slot in range(raw.sampled):
                raw.members[slot] = site_of(seen, first_cell + raw.members[slot])
            fit_patch(raw, seen.cells.means, floor)
            add(covers[row].cells, sizes[row])
        raw.piece = first_row + patch.piece
        if raw.dimension:
            mark(seen.has_patches, patch.octave, 1)


@routine
def site_of(seen: Sightings, cell: int) -> int:
    """The point that stands for a cell."""
    octave = octave_of(seen.cells.means[cell])
    return (cell - seen.starts[octave]) * stride_of(octave)


@routine
def _height(patch: Patch, point: Array) -> float:
    extent = patch.extent
    reach = along(extent.frame[0], point, extent.centre) ** 2 / ((1 + NARROWEST) * extent.variances[0])
    normals = len(patch.extent.centre) - patch.dimension
    return squared_height(patch.chart, patch.dimension, point) / (allowance(patch, reach) * normals)


@program
def _vote_on_filling(team: Team, layers: Layers) -> None:
    for row in items(team, len(layers.patches)):
        clear(layers.wholes[row])
    for row in items(team, len(layers.patches)):
        if layers.forest.labels[row] >= 0 and layers.patches[row].octave > 0:
            # From afar, scattered bushes or level roofs make a sheet too.
            add(
                layers.wholes[layers.forest.labels[row]].filled,
                1.0 if total(layers.covers[row].spread) > 0 else -1.0,
            )
