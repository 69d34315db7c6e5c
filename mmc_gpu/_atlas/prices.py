"""What merging two pieces costs: by one flat through both, or by the agreement along their seam."""

from __future__ import annotations

from mmc_gpu._arrays.groups import pair_sums
from mmc_gpu._atlas.links import Links
from mmc_gpu._atlas.merging import Forest, Offers
from mmc_gpu._atlas.patches import rival_pairs
from mmc_gpu._atlas.pieces import SHADOW, Pieces, compare, meet_at_crease, relief
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import build_index

PATIENT_ROUNDS = 4  # in which a patch waits for its best flat; by then those at a crease have chosen
HOPELESS = 1.5  # a pair that misfits by more is not tried again
TOUCHING = 0.1  # the closeness along a seam from which there is no empty space to speak of
NEAREST = 16  # pieces that may lie across a shadow from one
TERRAIN = 3.0  # variance about its flat, over its noise, from which a piece is no face and may have kinks
# The mean agreement along a seam at which its sides are one manifold. Sure seams go first, so that a
# doubtful one is judged over the whole length of two grown pieces.
BARS = (0.8, 0.65, 0.5, 0.35)
DOUBT = 0.1  # weight of an imagined link that disagrees, so that a short or distant seam must be better


class FlatPrice:
    """Offers linked pieces that one flat explains within their noise."""

    def __init__(self, backend: Backend, pairs: Array, closeness: Array) -> None:
        self.backend, self.pairs, self.closeness, self.turn = backend, pairs, closeness[:, None], 0

    def __call__(self, forest: Forest) -> Offers:
        numbers = forest.numbers if self.turn else forest.labels
        pairs, closeness = pair_sums(self.backend, numbers[self.pairs], self.closeness)
        misfits, gaps = compare(self.backend, forest.pieces, pairs)
        self.turn += 1
        fit = (misfits <= 1) & ((closeness[:, 0] >= TOUCHING) | (gaps <= SHADOW))
        fit, hopeful = map(self.backend.xp.flatnonzero, (fit, misfits <= HOPELESS))
        self.pairs, self.closeness = pairs[hopeful], closeness[hopeful]
        return Offers(pairs[fit], misfits[fit], self.turn > PATIENT_ROUNDS)


class SeamPrice:
    """Offers pieces whose whole seam agrees: one false link must not fuse two manifolds."""

    def __init__(self, backend: Backend, links: Links, misfits: Array, forest: Forest) -> None:
        xp, weights = backend.xp, links.closeness[:, None]
        agreeing = weights / (1 + misfits * xp.square(misfits))
        self.pairs, self.sums = pair_sums(
            backend, forest.labels[links.pairs], xp.concatenate([weights, agreeing], axis=1)
        )
        self.backend, self.bars, self.count = backend, list(BARS), len(forest.pieces)

    def __call__(self, forest: Forest) -> Offers:
        backend, xp = self.backend, self.backend.xp
        if len(forest.pieces) < self.count:
            self.count = len(forest.pieces)
            self.pairs, self.sums = pair_sums(backend, forest.numbers[self.pairs], self.sums)
        weight, as_faces, as_terrain = self.sums.T
        is_terrain = (relief(backend, forest.pieces) > TERRAIN * forest.pieces.noises)[self.pairs].any(axis=1)
        agreement = xp.where(is_terrain, as_terrain, as_faces) / (weight + DOUBT)
        while True:
            smooth = xp.flatnonzero(agreement >= self.bars[0])
            smooth = smooth[~meet_at_crease(backend, forest.pieces, self.pairs[smooth])]
            if len(smooth) or len(self.bars) == 1:
                return Offers(self.pairs[smooth], -agreement[smooth])
            del self.bars[0]


def neighbouring_surfaces(backend: Backend, pieces: Pieces) -> tuple[Array, Array]:
    """Pairs of whole surfaces with at most a narrow shadow between them, and their misfits to one flat."""
    near = build_index(backend, pieces.centres, "exact").query(pieces.centres, min(len(pieces), NEAREST))[0]
    pairs = rival_pairs(backend, near)
    misfits, gaps = compare(backend, pieces, pairs)
    kept = backend.xp.flatnonzero((pieces.dimensions[pairs] > 1).all(axis=1) & (gaps <= SHADOW))
    return pairs[kept], misfits[kept]


def shadow_price(backend: Backend, forest: Forest) -> Offers:
    """Offers whole pieces of one flat that a shadow parts, however small their patches."""
    pairs, misfits = neighbouring_surfaces(backend, forest.pieces)
    fit = backend.xp.flatnonzero(misfits <= 1)
    return Offers(pairs[fit], misfits[fit])
