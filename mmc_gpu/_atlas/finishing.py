"""Bring the chosen patches of all octaves together on the points, and tell pieces from foliage."""

from __future__ import annotations

from mmc_gpu._arrays.groups import Groups, tally
from mmc_gpu._atlas.atlas import Atlas, find_pieces
from mmc_gpu._atlas.patches import Patches, halve, refit, roughness
from mmc_gpu._atlas.scales import Choice
from mmc_gpu._atlas.seeds import SIZE
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.graph import PathRule

LAYERED = 1.5  # kurtosis of the heights: 1 for two sheets, 1.8 for a rounding step and 3 for noise
FOLIAGE = 0.3  # noise over point spacing from which a piece may be a hedge or a crown,
SEEN = 0.65  # unless seeds cover this share of it in some octave


def finish(backend: Backend, choice: Choice, rule: PathRule) -> Atlas | None:
    """One last round on the points sharpens coarse borders, and joins pieces of different octaves."""
    if choice.textures is None:
        return None
    xp, points, textures = backend.xp, choice.points, choice.textures
    patches, samples, homes, kept = refit(
        backend, points, choice.homes, choice.homes, textures.dimensions, choice.floor
    )
    if not len(patches):
        return None
    pieces = textures.pieces[kept]
    is_layered = _are_layered(backend, points, patches, samples, pieces, choice.count)
    if bool(is_layered.any()):
        homes, dimensions = halve(backend, points, homes, patches, is_layered, axis=-1)
        alone = -1 - xp.arange(len(dimensions))
        pieces = xp.concatenate([xp.where(is_layered, alone[: len(pieces)], pieces), alone[len(pieces) :]])
        patches, samples, homes, kept = refit(backend, points, homes, homes, dimensions, choice.floor)
        pieces = pieces[kept]
    start = xp.unique(pieces, return_inverse=True)[1].astype(xp.int32)
    return find_pieces(backend, points, patches, samples, homes, rule, start)


def _are_layered(
    backend: Backend, points: Array, patches: Patches, samples: Array, pieces: Array, count: int
) -> Array:
    """Which patches belong to two sheets closer than their points, such as the faces of a panel."""
    xp, extents = backend.xp, patches.extents
    offsets = points[samples] - extents.centres[:, None]
    squares = xp.square((offsets * extents.frames[:, None, -1]).sum(axis=2)) * (samples >= 0)
    kurtosis = (
        xp.square(squares).sum(axis=1)
        * (samples >= 0).sum(axis=1)
        / (xp.square(squares.sum(axis=1)) + 1e-300)
    )
    is_double = (kurtosis < LAYERED) & (patches.dimensions > 1) & (patches.charts.noises > 4 * patches.floors)
    by_piece = Groups(backend, pieces, count)
    return ((by_piece.mean(is_double) > 0.5) & (by_piece.sizes > 4))[pieces]


def are_foliage(backend: Backend, atlas: Atlas, layers: list[tuple[int, Array]]) -> Array:
    """Which pieces are rough and thin at no scale, given each octave's stride and thin cells.

    Each is judged on its own, since a wall may be rougher than a road and a pipe than either.
    """
    xp, patches = backend.xp, atlas.patches
    owners = xp.where(atlas.explained, atlas.pieces.take(atlas.homes) + 1, 0)
    is_seen = xp.zeros(atlas.count, bool)
    for stride, is_thin in layers:
        cells, thin = (
            tally(backend, some, atlas.count + 1)[1:]
            for some in (owners[::stride], owners[::stride] * is_thin)
        )
        is_seen |= (cells >= SIZE) & (thin > SEEN * cells)
    by_piece = Groups(backend, atlas.pieces, atlas.count)
    is_rough = (roughness(backend, patches) > FOLIAGE) & (patches.charts.noises > patches.floors)
    return ~is_seen & (2 * by_piece.sum(patches.sizes * is_rough) > by_piece.sum(patches.sizes))
