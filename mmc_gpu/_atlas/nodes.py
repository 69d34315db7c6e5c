"""The fits that points have chosen, as the nodes of a graph, and what their points say of them."""

from __future__ import annotations

import math
from typing import NamedTuple

from mmc_gpu._arrays.phases import GRID, accumulate, fill
from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.cells import Octave
from mmc_gpu._atlas.constants import NEAR
from mmc_gpu._atlas.fits import Fit
from mmc_gpu._atlas.votes import Ballot, Votes
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Records, Team, atomic_add, atomic_min, items, program

TALLIES = VOTERS, EVIDENCE, HEIGHTS, SQUARES = range(4)


class Nodes(NamedTuple):
    """In the order of their first points."""

    fits: Records[Fit]
    rows: Array  # on the ballot
    tallies: Array  # sums over their points, on the grid
    homes: Array  # the node that each point lies on, or -1


def count_votes(backend: Backend, cells: Octave, ballot: Ballot, votes: Votes) -> Nodes:
    """`cells` are those of the finest octave."""
    xp, n = backend.xp, len(votes.choices)
    firsts, numbers = xp.empty(len(ballot.fits), xp.int32), xp.zeros(n + 1, xp.int32)
    backend.run(_number, votes, firsts, numbers)
    count = int(numbers[n])
    fits = Records(xp.empty((count, ballot.fits.words.shape[1]), xp.int64), ballot.fits.dtype)
    nodes = Nodes(fits, xp.empty(count, xp.int32), xp.zeros((count, len(TALLIES)), xp.int64), xp.empty(n, xp.int32))
    backend.run(_tally, cells, ballot, votes, firsts, numbers, xp.empty((len(cells.near), 2), xp.int32), nodes)
    return nodes


@program
def _number(team: Team, votes: Votes, firsts: Array, numbers: Array) -> None:
    fill(team, firsts, len(votes.choices))
    for point in items(team, len(votes.choices)):
        if votes.strays[point] < 1:
            atomic_min(firsts, votes.choices[point], point)
    for row in items(team, len(firsts)):
        if firsts[row] < len(votes.choices):
            numbers[firsts[row] + 1] = 1
    accumulate(team, numbers)


@program
def _tally(
    team: Team, cells: Octave, ballot: Ballot, votes: Votes, firsts: Array, numbers: Array, counts: Array, nodes: Nodes
) -> None:
    for row in items(team, len(firsts)):
        if firsts[row] < len(votes.choices):
            nodes.fits[numbers[firsts[row]]], nodes.rows[numbers[firsts[row]]] = ballot.fits[row], row
    for cell in items(team, len(counts)):
        start, stop, off = cells.children.offsets[cell], cells.children.offsets[cell + 1], 0
        for child in range(start, stop):
            off += votes.strays[cells.children.members[child]] >= 1
        counts[cell, 0], counts[cell, 1] = off, stop - start
    for cell in items(team, len(counts)):
        off, around = 0, 0
        for rank in range(min(NEAR, len(counts))):
            other = max(cells.near[cell, rank], 0)
            off, around = off + counts[other, 0], around + counts[other, 1]
        for child in range(cells.children.offsets[cell], cells.children.offsets[cell + 1]):
            point = cells.children.members[child]
            nodes.homes[point], stray = -1, votes.strays[point]
            if stray < 1:
                node = numbers[firsts[votes.choices[point]]]
                nodes.homes[point], tallies = node, nodes.tallies[node]
                # In foliage, some neighbourhoods are thin by chance.
                evidence = -math.log(max(nodes.fits[node].thickness, 1 / 3)) - c.FOLIAGE * off / around
                atomic_add(tallies, VOTERS, 1)
                atomic_add(tallies, EVIDENCE, int(GRID * evidence))
                atomic_add(tallies, HEIGHTS, int(GRID * stray))
                atomic_add(tallies, SQUARES, int(GRID * stray**2))
