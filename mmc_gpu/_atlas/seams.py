"""Merge linked pieces: first those that one flat explains, then those that agree along their whole seam."""

from __future__ import annotations

from mmc_gpu._arrays.pairs import Pairs, follow
from mmc_gpu._arrays.phases import GRID, accumulate, fill
from mmc_gpu._atlas.forest import Forest
from mmc_gpu._atlas.links import Links, seam_misfits
from mmc_gpu._atlas.merging import REFUSED, Offers, lower_bars, raise_bars, take_offers
from mmc_gpu._atlas.patches import Patch
from mmc_gpu._atlas.pieces import SHADOW, Piece, compare, meet_at_crease, relief
from mmc_gpu._atlas.widening import Wide, widen
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Records, Team, another_round, items, mark, program, routine

PATIENT_ROUNDS = 4  # in which a patch waits for its best flat; by then those at a crease have chosen
HOPELESS = 1.5  # a pair that misfits by more is not tried again
TOUCHING = 0.1  # the closeness along a seam from which there is no empty space to speak of
# Variance about its flat, over its noise, up to which a piece is a face, and from which it is terrain and
# may have kinks. With one threshold, a faintly wavy table would stay in bits until one chanced to pass it.
FACE, TERRAIN = 2.0, 3.0
# The mean agreement along a seam at which its sides are one manifold. Sure seams go first, so that a
# doubtful one is judged over the whole length of two grown pieces.
BARS = (0.8, 0.65, 0.5, 0.35)
DOUBT = 0.1  # weight of an imagined link that disagrees, so that a short or distant seam must be better
# A seam sums its links' closeness, and the same weighted by their agreement, on the grid.
SUMS = CLOSENESS, AS_FACES, AS_TERRAIN = range(3)


def open_seams(
    backend: Backend, labels: Array, patches: Records[Patch], links: Links, least: int
) -> tuple[Pairs, Offers]:
    """A seam for each link between two pieces, of `least` dimensions or more. The offers share their ends."""
    xp, offsets = backend.xp, backend.xp.zeros(len(links.pairs) + 1, "int32")
    backend.run(_count_across, labels, patches, links, least, offsets)
    offers = Offers.empty(backend, int(offsets[len(links.pairs)]))
    seams = Pairs.over(backend, offers.pairs, xp.zeros((len(offers.pairs), len(SUMS)), xp.int64))
    backend.run(_open, links, offsets, seams)
    return seams, offers


@program
def _count_across(
    team: Team, labels: Array, patches: Records[Patch], links: Links, least: int, offsets: Array
) -> None:
    for row in items(team, len(links.pairs)):
        first, second = links.pairs[row, 0], links.pairs[row, 1]
        offsets[row + 1] = (
            first >= 0 and labels[first] != labels[second] and patches[first].dimension >= least
        )
    accumulate(team, offsets)


@program
def _open(team: Team, links: Links, offsets: Array, seams: Pairs) -> None:
    for row in items(team, len(links.pairs)):
        if offsets[row + 1] > offsets[row]:
            seams.ends[offsets[row], 0], seams.ends[offsets[row], 1] = (
                links.pairs[row, 0],
                links.pairs[row, 1],
            )
            seams.sums[offsets[row], CLOSENESS] = int(GRID * links.closeness[row])


@program
def merge_flats(team: Team, forest: Forest, seams: Pairs, offers: Offers) -> None:
    """Flats come first: a chart widened within one does not round off a shallow crease beside it."""
    raise_bars(team, forest)
    turn = 0
    while another_round(team):
        turn += 1
        follow(team, seams, forest.labels, forest.has_grown, turn == 1)
        for row in items(team, len(seams.ends)):
            if seams.is_new[row]:
                misfit, gap = compare(forest.pieces[seams.ends[row, 0]], forest.pieces[seams.ends[row, 1]])
                is_near = seams.sums[row, CLOSENESS] >= GRID * TOUCHING or gap <= SHADOW
                offers.costs[row], offers.grades[row] = misfit, 0 if misfit <= 1 and is_near else REFUSED
                if not misfit <= HOPELESS:
                    seams.ends[row, 0] = -1
        take_offers(team, forest, offers, turn > PATIENT_ROUNDS)


@program
def weigh_seams(
    team: Team,
    forest: Forest,
    patches: Records[Patch],
    cells: Array,
    near: Array,
    wide: Records[Wide],
    seams: Pairs,
) -> None:
    """While their ends are still patches."""
    is_on_seam = forest.has_grown  # free between rounds
    fill(team, is_on_seam, 0)
    for row in items(team, len(seams.ends)):
        mark(is_on_seam, seams.ends[row, 0], 1)
        mark(is_on_seam, seams.ends[row, 1], 1)
    for row in items(team, len(patches)):
        wide[row].ring = 0
        if is_on_seam[row]:
            widen(wide[row], row, patches, cells, near[row], forest.labels)
    for row in items(team, len(seams.ends)):
        first, second, sums = seams.ends[row, 0], seams.ends[row, 1], seams.sums[row]
        as_faces, as_terrain = seam_misfits(
            patches[first], patches[second], wide[first].chart, wide[second].chart
        )
        sums[AS_FACES] = int(_agreement(as_faces) * sums[CLOSENESS])
        sums[AS_TERRAIN] = int(_agreement(as_terrain) * sums[CLOSENESS])


@routine
def _agreement(misfit: float) -> float:
    return 1 / (1 + misfit * misfit**2) if misfit >= 0 else 0.0  # not NaN


@program
def merge_seams(team: Team, forest: Forest, seams: Pairs, offers: Offers) -> None:
    """The whole seam must agree, so that one false link cannot fuse two manifolds."""
    raise_bars(team, forest)
    turn = 0
    while another_round(team):
        turn += 1
        follow(team, seams, forest.labels, forest.has_grown, turn == 1)
        for row in items(team, len(seams.ends)):
            if seams.is_new[row]:
                first, second, sums = (
                    forest.pieces[seams.ends[row, 0]],
                    forest.pieces[seams.ends[row, 1]],
                    seams.sums[row],
                )
                leniency = max(_terrain_share(first), _terrain_share(second))
                agreeing = leniency * sums[AS_TERRAIN] + (1 - leniency) * sums[AS_FACES]
                agreement, grade = agreeing / (sums[CLOSENESS] + GRID * DOUBT), 0
                while grade < len(BARS) and agreement < BARS[grade]:
                    grade += 1
                offers.costs[row] = -agreement
                offers.grades[row] = REFUSED if grade == len(BARS) or meet_at_crease(first, second) else grade
        lower_bars(team, forest, offers)
        take_offers(team, forest, offers, False)


@routine
def _terrain_share(piece: Piece) -> float:
    return min(max((relief(piece) / (piece.noise + 1e-300) - FACE) / (TERRAIN - FACE), 0.0), 1.0)
