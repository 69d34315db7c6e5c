"""Sums over the pairs of groups that are linked, kept up to date while the groups merge."""

from __future__ import annotations

from typing import NamedTuple

from mmc_gpu._arrays.phases import claim, scatter
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Team, atomic_add, items, routine, width


class Pairs(NamedTuple):
    """A row for each link. When two come to join the same groups, one takes over the other's sums."""

    ends: Array  # (l, 2) groups, the lower first; a row that starts with -1 is empty
    sums: Array  # (l, w) integers, which add up to the same in any order
    is_new: Array  # whether the last round changed a side
    is_refused: Array  # for the caller to note that a pair will not merge as it is
    table: Array  # hashes a pair to its row

    @classmethod
    def over(cls, backend: Backend, ends: Array, sums: Array) -> Pairs:
        xp, count = backend.xp, len(ends)
        flags = xp.empty((2, count), bool)
        return cls(ends, sums, flags[0], flags[1], xp.empty(2 * count, xp.int32))


@routine
def follow(team: Team, pairs: Pairs, labels: Array, has_grown: Array, is_first_round: bool) -> None:
    """`labels` gives what each group of the last round is now part of."""
    ends = pairs.ends
    for row in items(team, len(ends)):
        pairs.is_new[row], pairs.table[2 * row], pairs.table[2 * row + 1] = False, -1, -1
        if ends[row, 0] >= 0:
            first, second = labels[ends[row, 0]], labels[ends[row, 1]]
            if first == second:
                ends[row, 0] = -1
            elif is_first_round or has_grown[first] + has_grown[second] > 0:
                ends[row, 0], ends[row, 1], pairs.is_new[row] = min(first, second), max(first, second), True
    for row in items(team, len(ends)):
        kept = _enter(pairs, row) if pairs.is_new[row] else row
        if kept != row:
            ends[row, 0], pairs.is_new[row] = -1, False
            for column in range(width(pairs.sums)):
                atomic_add(pairs.sums[kept], column, pairs.sums[row, column])


@routine
def _enter(pairs: Pairs, row: int) -> int:
    """The first row to be entered for this row's pair. Which that is varies from run to run."""
    first, second = pairs.ends[row, 0], pairs.ends[row, 1]
    slot = scatter(first, second, len(pairs.table))
    while True:
        found = claim(pairs.table, slot, row)
        if found < 0:
            return row
        if pairs.ends[found, 0] == first and pairs.ends[found, 1] == second:
            return found
        slot = slot + 1 if slot + 1 < len(pairs.table) else 0
