"""Every point chooses one fit, from those around it at all scales."""

from __future__ import annotations

from typing import NamedTuple

from mmc_gpu._arrays.phases import NO_KEY, RUN, lanes_for, run_for
from mmc_gpu._atlas.choices import BOOTH, Booth, choice_of, dearest, enter, offer, stray_of
from mmc_gpu._atlas.constants import COVER, NEAR
from mmc_gpu._atlas.parts import MOST_PARTS, Parts, extra_span
from mmc_gpu._atlas.prices import Ballot
from mmc_gpu._atlas.pyramid import Pyramid, octave_count, owner_of, span_of
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import (
    Records,
    Team,
    atomic_min,
    blank,
    inlined,
    integers,
    items,
    program,
    routine,
    threads,
)

MOST_CANDIDATES, MOST_LANES = NEAR * (MOST_PARTS + 1), 4 * NEAR
POINTS = -1  # as an octave


class Votes(NamedTuple):
    choices: Array  # each point's fit, or -1
    strays: Array  # its height over that, where 1 is too high; infinite beyond the fit or on a thick one

    @classmethod
    def empty(cls, backend: Backend, count: int) -> Votes:
        return cls(backend.xp.empty(count, "int32"), backend.xp.empty(count, "float32"))


class _Poll(NamedTuple):
    pyramid: Pyramid
    parts: Parts
    means: Array  # of the parts
    ballot: Ballot
    keys: Array  # the picks of the parts, and then of the points
    like: Records[Booth]


def vote(
    backend: Backend, pyramid: Pyramid, parts: Parts, means: Array, ballot: Ballot, votes: Votes
) -> None:
    """From the top down, each part picks among the fits and the picks of the next octave's parts near it."""
    xp, (n, d) = backend.xp, pyramid.points.shape
    keys = xp.empty(len(parts.labels) + n, xp.int64)
    poll = _Poll(pyramid, parts, means, ballot, keys, ballot.fits.none_of(Booth, d))
    backend.run(_vote, poll, xp.empty(n, xp.float32), votes)


@program
def _vote(team: Team, poll: _Poll, strays: Array, votes: Votes) -> None:
    pyramid, keys, n, base = poll.pyramid, poll.keys, len(strays), len(poll.parts.labels)
    for voter in items(team, len(keys) if threads() > 1 else base):  # lanes bid against each other
        keys[voter] = NO_KEY
    for octave in range(octave_count(pyramid) - 2, POINTS - 1, -1):
        voters = _count_voters(poll, octave)
        lanes, length = lanes_for(voters, MOST_LANES), run_for(voters, RUN)
        for item in items(team, (voters + length - 1) // length * lanes):
            start = item // lanes * length
            _let_vote(poll, octave, start, min(start + length, voters), item % lanes, lanes)
    for point in items(team, n):
        choice = choice_of(keys[base + point])
        votes.choices[point] = choice
        strays[point] = stray_of(poll.ballot.fits, choice, pyramid.points[point])
    # A point among strays lies on its fit by chance, as a leaf does in the plane of a roof.
    for point in items(team, n):
        is_speck = share_astray(pyramid.contacts[point], strays) > 0.5
        votes.strays[point] = max(strays[point], 1.0) if is_speck else strays[point]


@routine
def share_astray(contacts: Array, strays: Array) -> float:
    count = 0
    for rank in range(1, COVER):
        count += strays[contacts[rank]] >= 1
    return count / (COVER - 1)


@routine
def _count_voters(poll: _Poll, octave: int) -> int:
    if octave == POINTS:
        return len(poll.pyramid.points)
    _, cells = span_of(poll.pyramid, octave)
    _, extras = extra_span(poll.pyramid, poll.parts, octave)
    return cells + extras


@inlined
def _let_vote(poll: _Poll, octave: int, start: int, stop: int, lane: int, lanes: int) -> None:
    """Some of an octave's voters: its cells in the order of their owners, and then its smaller parts."""
    pyramid, is_part, n = poll.pyramid, octave != POINTS, len(poll.pyramid.points)
    first, cells = span_of(pyramid, max(octave, 0))
    rest, _ = extra_span(pyramid, poll.parts, max(octave, 0))
    skipped, listed, at = n + first if is_part else 0, cells if is_part else n, start
    booth, seated = blank(poll.like[0]), integers(BOOTH)
    rows, ranks = integers(MOST_CANDIDATES), integers(MOST_CANDIDATES)
    while at < stop:
        cell, booth.count = -1, 0
        while at < stop and booth.count < BOOTH:  # children of one cell
            voter = pyramid.children.members[skipped + at] if at < listed else rest + at - listed
            owner = owner_of(pyramid, poll.parts.cells[voter]) if is_part else pyramid.owners[voter]
            if cell >= 0 and owner != cell:
                break
            seated[booth.count] = voter if is_part else len(poll.parts.labels) + voter
            enter(booth, poll.means[voter] if is_part else pyramid.points[voter])
            cell, at = owner, at + 1
        _decide(poll, booth, rows, ranks, pyramid.near[cell], lane, lanes)
        for seat in range(booth.count):
            if lanes > 1:
                atomic_min(poll.keys, seated[seat], booth.keys[seat])
            else:
                poll.keys[seated[seat]] = booth.keys[seat]


@inlined
def _decide(poll: _Poll, booth: Booth, rows: Array, ranks: Array, near: Array, lane: int, lanes: int) -> None:
    """The picks come first, since they mostly win. Lanes share out the near cells, and then their fits."""
    fits, prices, step = poll.ballot.fits, poll.ballot.prices, min(lanes, NEAR)
    start, share, shares = lane % NEAR, lane // NEAR, max(lanes // NEAR, 1)
    for slot in range(share, _list_picks(poll, rows, ranks, near, start, step), shares):
        offer(booth, fits[rows[slot]], prices[rows[slot]], rows[slot], ranks[slot])
    for slot in range(_list_fits(poll, rows, ranks, near, start, step, dearest(booth), share, shares)):
        offer(booth, fits[rows[slot]], prices[rows[slot]], rows[slot], ranks[slot])


@inlined
def _list_picks(poll: _Poll, rows: Array, ranks: Array, near: Array, start: int, step: int) -> int:
    """Each once. `seen` has a bit for the low digits of each, which spares most of the looking."""
    count, seen = 0, 0
    for at in range(start, NEAR, step):
        part, rank = near[at], at * MOST_PARTS
        while part >= 0:
            pick = choice_of(poll.keys[part])
            rows[count], ranks[count], is_new = pick, rank, pick >= 0
            for slot in range(count if seen >> (pick & 31) & 1 else 0):
                is_new = is_new and rows[slot] != pick
            count, seen = count + is_new, seen | 1 << (pick & 31)
            rank, part = rank + 1, poll.parts.following[part]
    return count


@inlined
def _list_fits(
    poll: _Poll,
    rows: Array,
    ranks: Array,
    near: Array,
    start: int,
    step: int,
    most: float,
    share: int,
    shares: int,
) -> int:
    """Those that cost less than the `most`. The fits to all points can undo a wrong border."""
    parts, prices, count = poll.parts, poll.ballot.prices, 0
    for at in range(start, NEAR, step):
        part, rank = near[at], NEAR * MOST_PARTS + at * (MOST_PARTS + 1)
        if part >= 0:
            rows[count], ranks[count] = part, rank
            count += int(prices[part] < most) & int(rank & shares - 1 == share)
            part = part if parts.fits[part] != part else -1
        while part >= 0:
            rows[count], rank = parts.fits[part], rank + 1
            ranks[count], part = rank, parts.following[part]
            count += int(prices[rows[count]] < most) & int(rank & shares - 1 == share)
    return count
