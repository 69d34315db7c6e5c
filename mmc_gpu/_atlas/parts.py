"""When a fine piece is part of the coarse one over it: as its texture, a stretch of it, or a length."""

from __future__ import annotations

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._atlas.overlaps import Overlaps
from mmc_gpu._atlas.seeds import SIZE
from mmc_gpu._backends import Array, Backend

CROWD = 8.0  # lines or steps side by side that only an instrument draws; conductors come in handfuls
STEPS = 2.5  # exact steps that are as telling
JUDGED = 7  # cells along each axis of a piece that an octave needs to tell whether it fits
KNOWN = 0.25  # share of a coarse piece that a finer octave must have seen as it is
GIRTH = 0.5  # of a curve's cross-section, from which a surface is a length of that pipe


def count_texture(backend: Backend, overlaps: Overlaps, by_coarse: Groups, stride: int) -> Array:
    """How many lines or steps lie side by side under each coarse piece.

    A line counts by its length, so that three broken wires are still three. A step needs a seed's points.
    """
    xp = backend.xp
    worth = overlaps.share * xp.where(
        overlaps.fine_dimensions == 1, overlaps.span, xp.minimum(overlaps.cells * stride / SIZE, 1)
    )
    weights = xp.where(overlaps.is_step, CROWD / STEPS, overlaps.is_narrow & overlaps.is_smoothed)
    return by_coarse.sum(weights * xp.minimum(worth, 1))


def are_lines_in_company(
    backend: Backend, overlaps: Overlaps, by_coarse: Groups, has_company: Array
) -> Array:
    """Near a crowd of scan lines, even two more are the instrument's, as on a thin pipe before a wall."""
    is_line = overlaps.is_narrow & (overlaps.fine_dimensions == 1)
    is_line &= overlaps.is_smoothed | (overlaps.coarse_dimensions == 1)
    lines = by_coarse.sum(is_line * backend.xp.minimum(overlaps.share * overlaps.span, 1))
    return (is_line | overlaps.is_smoothed) & (has_company & (lines > 1.5))[overlaps.coarse]


def are_stretches(overlaps: Overlaps, by_coarse: Groups) -> Array:
    """Where a finer octave saw much of a piece as it is, whatever else lies on it is more of the same."""
    fine, coarse = overlaps.fine_dimensions, overlaps.coarse_dimensions
    fits = overlaps.fits & (overlaps.cells >= JUDGED**fine * overlaps.share)
    is_like = fits & (fine == coarse) & (overlaps.share > 0.5)
    is_known = by_coarse.sum(overlaps.cells * is_like) > KNOWN * by_coarse.sum(overlaps.cells)
    return is_known[overlaps.coarse] & fits & (fine <= coarse)


def are_lengths(backend: Backend, overlaps: Overlaps) -> Array:
    """From afar, a pipe is a curve as thick as each length of it, and so is a tight bundle of wires."""
    is_as_thick = backend.xp.where(
        overlaps.fine_dimensions == 1, overlaps.is_smoothed, overlaps.girth > GIRTH
    )
    return (overlaps.coarse_dimensions == 1) & is_as_thick
