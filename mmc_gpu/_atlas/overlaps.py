"""How the pieces chosen so far lie under those of a coarser octave."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.groups import Groups, cheapest, count_pairs, tally
from mmc_gpu._arrays.tables import Table
from mmc_gpu._atlas.atlas import Atlas
from mmc_gpu._atlas.charts import principal_axes
from mmc_gpu._atlas.patches import Patches, choose, roughness
from mmc_gpu._atlas.pieces import SHADOW, Pieces, compare
from mmc_gpu._atlas.seeds import EXACT
from mmc_gpu._backends import Array, Backend

FITS = 2.0  # mean squared height over a coarse chart, in units of the fine noise, of a piece that lies on it
LOOSE = 2.5  # neighbouring lines of a real scanner disagree by this many times the noise within one
PARALLEL = 0.1  # mean squared sine between the tangents of steps or lines, about 13 degrees from their mean
RELIEF = 3.0  # point spacings; no instrument's steps are rougher than this
LEVEL = 0.7  # point spacings within which lines of any direction lie in one surface
RESOLVED = 0.6  # the share of the coarse patches over it that a piece must fill to be seen in them


@dataclass
class Textures(Table):
    """What a patch says about the points themselves, whichever octave it came from."""

    dimensions: Array
    noises: Array
    is_exact: Array
    projectors: Array  # (g, d * d) onto the tangent space
    pieces: Array
    is_drawn: Array  # whether the latest octave found it to cover a crowd of lines or steps


@dataclass
class Overlaps(Table):
    """One row for each fine piece and coarse piece that share cells."""

    fine: Array
    coarse: Array
    fine_dimensions: Array
    coarse_dimensions: Array
    cells: Array  # that they share
    share: Array  # of the fine piece's cells
    fits: Array  # the fine piece lies on the coarse charts within its own noise, and at no angle
    is_smoothed: Array  # it departs from them only as an instrument's lines and steps do
    is_step: Array  # as steps in particular do
    is_slice: Array  # it is narrow and exact, as a step is, whatever lies beside it
    is_narrow: Array  # the coarse patches hold about as much of other pieces as of it
    span: Array  # its length over that of the coarse piece in the same direction
    girth: Array  # its variance across that direction, over the coarse piece's about its charts


@dataclass
class _Verdicts(Table):
    """What its own points say of each fine piece."""

    lies_on: Array
    continues: Array  # it lies on the charts where it meets other pieces too
    is_smoothed: Array
    is_step: Array
    is_exact: Array
    is_narrow: Array


def textures_of(backend: Backend, patches: Patches, pieces: Array) -> Textures:
    xp, frames = backend.xp, patches.extents.frames
    along = frames * (xp.arange(frames.shape[1]) < patches.dimensions[:, None])[:, :, None]
    projectors = (along.transpose(0, 2, 1) @ along).reshape(len(along), -1)
    noises, floors, nowhere = patches.charts.noises, patches.floors, xp.zeros(len(patches), bool)
    is_exact = noises < EXACT**2 * patches.extents.variances[:, 0]
    return Textures(patches.dimensions, noises + floors, is_exact, projectors, pieces, nowhere)


def find_overlaps(
    backend: Backend,
    sites: Array,
    under: Array,
    above: Array,
    old: Textures,
    moments: Pieces,
    atlas: Atlas,
    raw: Patches,
    is_filled: Array,
) -> Overlaps:
    """Compare the patch `under` each site, among `old`, with the one `above` it, in `atlas`.

    `raw` are the atlas's patches fitted to the sites, and `moments` those of all old pieces and then its own.
    `is_filled` marks its pieces that are more than a layout of separate things.
    """
    xp, count = backend.xp, len(moments) - atlas.count
    both = xp.flatnonzero((under >= 0) & (above >= 0))
    fine, coarse, cells, _ = count_pairs(backend, old.pieces[under[both]], atlas.pieces[above[both]])
    filled = tally(backend, above + 1, len(raw) + 1)[1:]
    seen = _verdicts(backend, sites[both], under[both], above[both], filled, old, count, atlas.patches, raw)[
        fine
    ]

    sizes, small, large = (
        tally(backend, old.pieces[under[under >= 0]], count)[fine],
        moments[fine],
        moments[count + coarse],
    )
    variances, frames = principal_axes(backend, small.covariances)
    along = frames[:, 0, :, None] * frames[:, 0, None, :]
    span = xp.sqrt(variances[:, 0] / ((large.covariances * along).sum(axis=(1, 2)) + 1e-300))
    girth = variances[:, 1] / (large.noises * (sites.shape[1] - 1) + 1e-300)

    main = cheapest(backend, coarse, -cells, atlas.count)[coarse]  # the row of the largest piece under it
    is_near = compare(backend, moments, xp.stack([fine, fine[main]], axis=1))[1] <= SHADOW
    fits = seen.lies_on & ((fine == fine[main]) | (seen.continues & is_near))
    is_drawn = (small.dimensions == 1) | seen.is_step | is_filled[coarse]
    is_smoothed = seen.is_smoothed & (is_near | (is_drawn & seen.is_narrow & (large.dimensions > 1)))
    pair = fine, coarse, small.dimensions, large.dimensions, cells, cells / sizes
    return Overlaps(
        *pair, fits, is_smoothed, seen.is_step, seen.is_exact & seen.is_narrow, seen.is_narrow, span, girth
    )


def _verdicts(
    backend: Backend,
    sites: Array,
    under: Array,
    above: Array,
    filled: Array,
    old: Textures,
    count: int,
    coarse: Patches,
    raw: Patches,
) -> _Verdicts:
    """Every site has a patch of both kinds. `filled` counts all the cells of each coarse patch."""
    xp, owners, noises, dimensions = backend.xp, old.pieces[under], old.noises[under], old.dimensions[under]
    by_piece, by_patch = Groups(backend, owners, count), Groups(backend, above, len(raw))
    _, _, together, pair_of = count_pairs(backend, owners, above)
    mixing = 1 - together[pair_of] / filled[above]

    def on_seams(margins: Array) -> Array:
        """Whether they are positive where coarse patches hold other pieces too: only there is a join seen."""
        return by_piece.sum(mixing * margins) > 0

    normals, itself = sites.shape[1] - raw.dimensions, xp.arange(len(raw), dtype=xp.int32)
    heights = choose(backend, sites, above, coarse, itself, itself).heights
    heights *= ((coarse.charts.noises + coarse.floors) / normals)[above] / noises

    alignment = xp.square(by_patch.mean(old.projectors[under])).sum(axis=1)
    is_parallel = (by_patch.mean(dimensions) - alignment < PARALLEL)[above]
    rough = (roughness(backend, raw) * normals**0.5)[above]
    # Steps are made by rounding, so they are exact. Parallel faces with noise of their own are real.
    is_striped = is_parallel & (rough < RELIEF)
    is_exact = (dimensions > 1) & old.is_exact[under]
    is_step = is_striped & is_exact
    is_smoothed = is_step | (is_striped & (dimensions == 1))
    is_smoothed |= ((dimensions == 1) & (rough < LEVEL)) | (raw.charts.noises[above] < LOOSE**2 * noises)
    return _Verdicts(
        lies_on=by_piece.mean(heights) < FITS,
        continues=on_seams(FITS - heights),
        is_smoothed=on_seams(is_smoothed - 0.5),
        is_step=on_seams(is_step - 0.5),
        is_exact=on_seams(is_exact - 0.5),
        is_narrow=by_piece.mean(mixing) > 1 - RESOLVED,
    )
