"""Pieces that grow from leaves. A piece keeps the row of one of its leaves, so no table changes its size."""

from __future__ import annotations

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from mmc_gpu._arrays.phases import NO_KEY, fill
from mmc_gpu._atlas.flats import find_axes, squared_distance
from mmc_gpu._atlas.octaves import MOST_OCTAVES
from mmc_gpu._atlas.patches import Patch
from mmc_gpu._atlas.pieces import Piece, begin_piece
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import (
    Record,
    Records,
    Team,
    atomic_add,
    atomic_max,
    atomic_min,
    bits,
    clear,
    from_bits,
    items,
    program,
    routine,
)

STEPS = 2.0**60  # in the largest term of a pool: integers add up the same in any order, and lose no digit
SIZE, SPREAD, NOISE = range(3)


class Pool(Record):
    """What the pieces that join a host bring to it."""

    scales: Annotated[
        Any, np.int64, lambda d: (3,)
    ]  # their size, and the bits of their largest spread and noise
    means: Annotated[Any, np.int64, lambda d: (3,)]  # of both noises, and of the dimension
    shift: Annotated[Any, np.int64, lambda d: (d,)]  # from the host's centre
    products: Annotated[Any, np.int64, lambda d: (d, d)]


class Forest(NamedTuple):
    pieces: Records[Piece]
    pools: Records[Pool]
    labels: Array  # the piece of each leaf, or -1; a row holds a piece if it is its own label
    hosts: Array  # what each piece joins in this round, or -1
    has_grown: Array  # in the last round
    ranks: Array  # the lower piece of a pair joins the higher; by default their sizes
    bids: Array  # the key of each piece's cheapest offer,
    fallbacks: Array  # and of its cheapest from a piece that stays put
    bars: Array  # by octave, the worst grade of offer that is taken, and the best that is made

    @classmethod
    def empty(cls, backend: Backend, count: int, d: int) -> Forest:
        xp = backend.xp
        tables = Records.empty(xp, Piece, count, d), Records.empty(xp, Pool, count, d)
        columns = *xp.empty((3, count), xp.int32), *xp.empty((3, count), xp.int64)
        return cls._make([*tables, *columns, xp.empty((2, MOST_OCTAVES), xp.int32)])


@routine
def begin_leaf(forest: Forest, row: int) -> None:
    """Once its piece is written."""
    forest.labels[row], forest.hosts[row] = row if forest.pieces[row].dimension else -1, -1
    forest.ranks[row], forest.bids[row], forest.fallbacks[row] = forest.pieces[row].size, NO_KEY, NO_KEY
    clear(forest.pools[row])


def plant_forest(backend: Backend, patches: Records[Patch], d: int, names: int) -> Forest:
    """Each patch starts as a piece or, given how many `names` pieces have, in the one that it names."""
    forest = Forest.empty(backend, len(patches), d)
    backend.run(_plant, forest, patches, backend.xp.empty(names, np.int32))
    return forest


@program
def _plant(team: Team, forest: Forest, patches: Records[Patch], firsts: Array) -> None:
    fill(team, firsts, len(patches))
    for row in items(team, len(patches)):
        begin_piece(forest.pieces[row], patches[row])
        begin_leaf(forest, row)
        if patches[row].dimension > 0 and 0 <= patches[row].piece < len(firsts):
            atomic_min(firsts, patches[row].piece, row)
    if len(firsts):
        for row in items(team, len(patches)):
            if patches[row].dimension > 0 and patches[row].piece >= 0 and firsts[patches[row].piece] != row:
                forest.hosts[row] = firsts[patches[row].piece]
        pool(team, forest)


@routine
def pool(team: Team, forest: Forest) -> None:
    """Add each piece to its host, which has none itself."""
    for row in items(team, len(forest.hosts)):
        if forest.hosts[row] >= 0:
            host, scales = forest.pieces[forest.hosts[row]], forest.pools[forest.hosts[row]].scales
            atomic_add(forest.ranks, forest.hosts[row], forest.ranks[row])
            atomic_add(scales, SIZE, forest.pieces[row].size)
            atomic_max(scales, SPREAD, bits(max(_spread(forest.pieces[row], host), _spread(host, host))))
            atomic_max(scales, NOISE, bits(max(forest.pieces[row].noise, host.noise) + 1e-300))
    for row in items(team, len(forest.hosts)):
        if forest.hosts[row] >= 0:
            _pour(forest.pieces[row], forest.pieces[forest.hosts[row]], forest.pools[forest.hosts[row]])
    for row in items(team, len(forest.hosts)):
        forest.has_grown[row] = forest.labels[row] == row and forest.pools[row].scales[SIZE] > 0
        if forest.has_grown[row]:
            _pour(forest.pieces[row], forest.pieces[row], forest.pools[row])
            _refill(forest.pieces[row], forest.pools[row])
        if forest.labels[row] >= 0 and forest.hosts[forest.labels[row]] >= 0:
            forest.labels[row] = forest.hosts[forest.labels[row]]
        forest.bids[row], forest.fallbacks[row] = NO_KEY, NO_KEY


@routine
def _spread(piece: Piece, host: Piece) -> float:
    return piece.extent.variances[0] + squared_distance(piece.extent.centre, host.extent.centre) + 1e-300


@routine
def _pour(piece: Piece, host: Piece, into: Pool) -> None:
    share, spread = STEPS * piece.size / (into.scales[SIZE] + host.size), from_bits(into.scales[SPREAD])
    atomic_add(into.means, 0, int(share * (piece.noise / from_bits(into.scales[NOISE]))))
    atomic_add(into.means, 1, int(share * (piece.bent_noise / from_bits(into.scales[NOISE]))))
    atomic_add(into.means, 2, int(share * piece.dimension))
    for a in range(len(into.shift)):
        shift = piece.extent.centre[a] - host.extent.centre[a]
        atomic_add(into.shift, a, int(share * (shift / math.sqrt(spread))))
        for b in range(a + 1):
            product = piece.extent.covariance[a, b] + shift * (piece.extent.centre[b] - host.extent.centre[b])
            atomic_add(into.products[a], b, int(share * (product / spread)))


@routine
def _refill(host: Piece, of: Pool) -> None:
    spread, noise, extent = from_bits(of.scales[SPREAD]), from_bits(of.scales[NOISE]), host.extent
    host.size, host.dimension = host.size + of.scales[SIZE], int(of.means[2] / STEPS + 0.5)
    host.noise, host.bent_noise = of.means[0] / STEPS * noise, of.means[1] / STEPS * noise
    for a in range(len(of.shift)):
        extent.centre[a] += of.shift[a] / STEPS * math.sqrt(spread)
        for b in range(a + 1):
            covariance = (of.products[a, b] / STEPS - of.shift[a] / STEPS * (of.shift[b] / STEPS)) * spread
            extent.covariance[a, b], extent.covariance[b, a] = covariance, covariance
    find_axes(extent)
    clear(of)
