"""Choose the scale place by place, among the whole pieces of each octave's atlas.

The finest piece stands, unless a coarser one shows it to be part of something larger: a stretch of the same
curve or surface, or one of the many lines or steps in which an instrument drew that surface.
"""

from __future__ import annotations

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._atlas.atlas import STRAY, Atlas
from mmc_gpu._atlas.octaves import Octave
from mmc_gpu._atlas.overlaps import LOOSE, Overlaps, Textures, find_overlaps, textures_of
from mmc_gpu._atlas.parts import CROWD, are_lengths, are_lines_in_company, are_stretches, count_texture
from mmc_gpu._atlas.patches import SAMPLE, Patches, fit_patches, spacings
from mmc_gpu._atlas.pieces import Pieces, pieces_of, pool
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import build_index

COMPANY = 40.0  # patch widths from a crowd of lines within which others are the same instrument's
CLAIM = 3.0  # standard deviations; a lone patch must not keep coarser ones from its surroundings
FILLED = 0.75  # the spread of a patch's cells, over that if its points filled it, below which they are clumps
VACANT = 0.4  # share of a coarse patch that must be free for it to be taken


class Choice:
    """The patch of each point, among those of all the octaves offered so far, from the finest up."""

    def __init__(self, backend: Backend, points: Array, floor: float, wanted: Array) -> None:
        """`wanted[m]` says whether pieces of dimension m are looked for."""
        xp = backend.xp
        self.backend, self.points, self.floor, self.wanted = backend, points, floor, wanted
        self.homes, self.cells = xp.full(len(points), -1, xp.int32), xp.arange(len(points), dtype=xp.int32)
        self.textures: Textures | None = None  # of each patch
        self.moments: list[Pieces] = []  # of each octave's pieces
        self.count = 0  # of those pieces

    def offer(self, octave: Octave, is_thin: Array, atlas: Atlas | None) -> None:
        """Take from an octave's atlas what it sees better. `is_thin` marks the cells that its seeds cover."""
        backend, xp, old, stride = self.backend, self.backend.xp, self.textures, octave.stride
        if stride > 1:
            self.cells = octave.parents.take(self.cells)
        if atlas is None:
            return
        above = xp.where(atlas.assignment.within(atlas.patches, STRAY, CLAIM), atlas.homes, -1)
        under = self.homes[::stride]
        raw = self._on_the_points(atlas.patches, above, stride)
        new = textures_of(backend, raw, self.count + atlas.pieces)
        self.moments.append(pool(backend, pieces_of(raw), atlas.pieces, atlas.count))
        if old is None:
            self.textures, self.homes, self.count = new, above.take(self.cells), atlas.count
            return
        moments = Pieces.concatenate(backend, self.moments)
        is_filled = _are_filled(backend, atlas, octave)
        overlaps = find_overlaps(
            backend, self.points[::stride], under, above, old, moments, atlas, raw, is_filled
        )
        by_patch, by_coarse = (
            Groups(backend, xp.where(under >= 0, above, -1), len(raw)),
            Groups(backend, overlaps.coarse, atlas.count),
        )
        is_crowd = count_texture(backend, overlaps, by_coarse, stride) >= CROWD
        new.is_drawn = is_crowd[atlas.pieces]
        has_company = self._have_company(
            atlas, raw, new.is_drawn | (by_patch.mean(old.is_drawn[under]) > 0.5)
        )
        is_gone = self._absorb(old, overlaps[self._are_parts(overlaps, by_coarse, is_crowd, has_company)])

        fills = self._may_fill(atlas, raw, by_patch, old.noises[under], stride, is_filled)
        is_vacant = xp.where(under < 0, is_thin & fills[above], is_gone[under])
        is_taken = Groups(backend, above, len(raw)).mean(is_vacant) > VACANT
        offered = xp.where((above >= 0) & is_taken[above], len(old) + above, -1).astype(xp.int32)
        is_gone &= Groups(backend, under, len(old)).mean(offered < 0) < 0.5  # or it would leave a hole
        self.homes = xp.where(
            (self.homes < 0) | is_gone.take(self.homes), offered.take(self.cells), self.homes
        )
        old.is_drawn = xp.zeros(len(old), bool)
        self.textures, self.count = Textures.concatenate(backend, [old, new]), len(moments)

    def _are_parts(self, overlaps: Overlaps, by_coarse: Groups, is_crowd: Array, has_company: Array) -> Array:
        is_unwanted = ~self.wanted[overlaps.fine_dimensions]
        is_part = (overlaps.is_smoothed | overlaps.fits | overlaps.is_slice) & (
            is_crowd[overlaps.coarse] | is_unwanted
        )
        is_part |= are_lines_in_company(self.backend, overlaps, by_coarse, has_company)
        is_part |= are_stretches(overlaps, by_coarse) | are_lengths(self.backend, overlaps)
        return is_part & (self.wanted[overlaps.coarse_dimensions] | is_unwanted)

    def _absorb(self, old: Textures, parts: Overlaps) -> Array:
        """Give parts the coarse piece's number. Returns which patches are mere texture, and should go."""
        xp, count, fine, coarse = (
            self.backend.xp,
            self.count,
            parts.fine_dimensions,
            parts.coarse_dimensions,
        )
        is_texture = (fine < coarse) | ((fine == coarse) & parts.is_narrow)
        is_gone = (Groups(self.backend, parts.fine, count).sum(parts.share * is_texture) > 0.5)[old.pieces]
        numbers, inside = xp.arange(count, dtype=xp.int32), xp.flatnonzero(parts.share > 0.5)
        numbers[parts.fine[inside]] = count + parts.coarse[inside]
        old.pieces = numbers[old.pieces]
        return is_gone

    def _on_the_points(self, patches: Patches, homes: Array, stride: int) -> Patches:
        """Means hide noise, so refit each patch to the points that stand for its cells."""
        if stride == 1:
            return patches
        xp, cells = self.backend.xp, Groups(self.backend, homes, len(patches))
        members, sizes = xp.maximum(cells.sample(SAMPLE) * stride, -1), xp.maximum(cells.sizes, 1) * stride
        return fit_patches(self.backend, self.points, members, patches.dimensions, sizes, self.floor)

    def _have_company(self, atlas: Atlas, raw: Patches, is_drawn: Array) -> Array:
        """Which pieces lie near an instrument's lines that are about as far apart as theirs."""
        xp, drawn = self.backend.xp, self.backend.xp.flatnonzero(is_drawn)
        if not len(drawn):
            return xp.zeros(atlas.count, bool)
        centres, widths = raw.extents.centres, raw.widths
        near, squared = build_index(self.backend, centres[drawn], "exact").query(centres, 1)
        is_near = (squared[:, 0] < (COMPANY * widths) ** 2) & (2 * widths[drawn[near[:, 0]]] > widths)
        return Groups(self.backend, atlas.pieces, atlas.count).mean(is_near) > 0.5

    def _may_fill(
        self, atlas: Atlas, raw: Patches, by_patch: Groups, noises: Array, stride: int, is_filled: Array
    ) -> Array:
        """Which patches may take clutter: those of a new find, and those as quiet as the rest of their piece.

        From far enough away, trees are part of the ground.
        """
        xp, by_piece = self.backend.xp, Groups(self.backend, atlas.pieces, atlas.count)
        known = by_piece.sum(by_patch.sizes)
        usual = xp.exp(by_piece.sum(by_patch.sum(xp.log(noises))) / xp.maximum(known, 1))
        is_new = is_filled & (2 * known * stride < by_piece.sum(raw.sizes))
        return is_new[atlas.pieces] | (raw.charts.noises < LOOSE**2 * usual[atlas.pieces])


def _are_filled(backend: Backend, atlas: Atlas, octave: Octave) -> Array:
    """Which pieces their points fill. From afar, scattered bushes or level roofs make a sheet too."""
    patches = atlas.patches
    spreads = Groups(backend, atlas.homes, len(patches)).mean(octave.spreads)
    even = spacings(backend, patches) ** 2 * patches.dimensions / 12
    return Groups(backend, atlas.pieces, atlas.count).mean(spreads > FILLED**2 * even) > 0.5
