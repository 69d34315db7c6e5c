"""When a fine piece is part of the coarse one over it: as its texture, a stretch of it, or a length."""

from __future__ import annotations

from mmc_gpu._arrays.phases import add, total
from mmc_gpu._atlas.overlaps import Overlap, Whole
from mmc_gpu._atlas.seeds import SIZE
from mmc_gpu.kernels.programs import routine

CROWD = 8.0  # lines or steps side by side that only an instrument draws; conductors come in handfuls
STEPS = 2.5  # exact steps that are as telling
JUDGED = 7  # cells along each axis of a piece that an octave needs to tell whether it fits
KNOWN = 0.25  # share of a coarse piece that a finer octave must have seen as it is
UNBROKEN = 0.7  # a strip's share of a curve's length over its share of the points; gaps make it less
GIRTH = 0.5  # of a curve's cross-section, from which a surface is a length of that pipe


@routine
def count_under(whole: Whole, overlap: Overlap, stride: int) -> None:
    """A line counts by its length, so three broken wires are still three. A step needs a seed's points."""
    cells = total(overlap.cells)
    worth = min(
        overlap.share * (overlap.span if overlap.fine_dimension == 1 else min(cells * stride / SIZE, 1.0)),
        1.0,
    )
    add(
        whole.texture,
        worth * (CROWD / STEPS if overlap.is_step else 1.0 * (overlap.is_narrow and overlap.is_smoothed)),
    )
    add(whole.lines, worth * _is_line(overlap))
    is_alike = (
        _is_seen_to_fit(overlap)
        and overlap.fine_dimension == overlap.coarse_dimension
        and overlap.share > 0.5
    )
    add(whole.alike, cells * is_alike)


@routine
def is_crowd(whole: Whole) -> bool:
    return total(whole.texture) >= CROWD


@routine
def is_part(overlap: Overlap, whole: Whole, wanted: int) -> bool:
    """`wanted` has a bit for each dimension that is looked for."""
    is_unwanted = wanted >> overlap.fine_dimension & 1 == 0
    is_texture = (overlap.is_smoothed or overlap.fits or overlap.is_slice) and (
        is_crowd(whole) or is_unwanted
    )
    is_inside = (
        is_texture
        or _is_in_company(overlap, whole)
        or _is_stretch(overlap, whole)
        or _is_length(overlap, whole)
    )
    return is_inside and (wanted >> overlap.coarse_dimension & 1 == 1 or is_unwanted)


@routine
def _is_line(overlap: Overlap) -> bool:
    return (
        overlap.is_narrow
        and overlap.fine_dimension == 1
        and (overlap.is_smoothed or overlap.coarse_dimension == 1)
    )


@routine
def _is_in_company(overlap: Overlap, whole: Whole) -> bool:
    """Near a crowd of scan lines, even two more are the instrument's, as on a thin pipe before a wall."""
    return (
        (_is_line(overlap) or overlap.is_smoothed) and total(whole.company) > 0 and total(whole.lines) > 1.5
    )


@routine
def _is_seen_to_fit(overlap: Overlap) -> bool:
    return overlap.fits and total(overlap.cells) >= float(JUDGED) ** overlap.fine_dimension * overlap.share


@routine
def _is_stretch(overlap: Overlap, whole: Whole) -> bool:
    """Where a finer octave saw much of a piece as it is, whatever else lies on it is more of the same."""
    is_known = total(whole.alike) > KNOWN * total(whole.known)
    return is_known and _is_seen_to_fit(overlap) and overlap.fine_dimension <= overlap.coarse_dimension


@routine
def _is_length(overlap: Overlap, whole: Whole) -> bool:
    """From afar, a pipe is a curve as thick as each length of it, and so is a tight bundle of wires.

    So is a row of panels or tanks, but those are about as wide as they are long, or leave gaps.
    """
    is_unbroken = UNBROKEN * total(overlap.cells) / total(whole.size) < overlap.span
    is_strip = overlap.girth > GIRTH and overlap.is_slender and is_unbroken
    return overlap.coarse_dimension == 1 and (
        overlap.is_smoothed if overlap.fine_dimension == 1 else is_strip
    )
