"""Which cells show the ground: those that are left when the prominent ones have been peeled off."""

from __future__ import annotations

from typing import NamedTuple

from mmc_gpu._arrays.phases import count_labels
from mmc_gpu._backends import Array, Backend
from mmc_gpu._objects import constants as c
from mmc_gpu._objects.plan import DIRECTIONS, Plan
from mmc_gpu._objects.profiles import ANY, CLOSED, Plateaus, Profiles, find_prominence, trace
from mmc_gpu.kernels.programs import Team, items, program, routine


class Poll(NamedTuple):
    """A vote within each face."""

    faces: Array  # of each voter, or -1
    ayes: Array  # the same, but -1 for a voter that says no
    voters: Array  # by face
    counts: Array  # of its ayes

    @classmethod
    def among(cls, backend: Backend, faces: Array, count: int) -> Poll:
        return cls._make([faces, backend.xp.empty_like(faces), *backend.xp.empty((2, count), "int32")])


@routine
def count_poll(team: Team, poll: Poll) -> None:
    count_labels(team, poll.faces, poll.voters)
    count_labels(team, poll.ayes, poll.counts)


@routine
def is_carried(poll: Poll, face: int) -> bool:
    return 2 * poll.counts[face] > poll.voters[face]


def peel(backend: Backend, plan: Plan, faces: Array, count: int) -> Profiles:
    """`faces` has each point's, below `count`, or -1. At least one cell is kept."""
    profiles, poll = Profiles.over(backend, plan), Poll.among(backend, faces.take(plan.lows), count)
    backend.run(_peel, plan, profiles, Plateaus.over(backend, plan), poll)
    if not bool(profiles.is_kept.any()):
        profiles.is_kept[backend.xp.argmin(plan.sites[:, 2])] = True
    return profiles


@program
def _peel(team: Team, plan: Plan, profiles: Profiles, plateaus: Plateaus, poll: Poll) -> None:
    """Pits go late: until the canopy is off, every glimpse of a forest's floor is one."""
    is_kept, bar = profiles.is_kept, c.PROMINENT * c.LADDER**c.ROUNDS
    for turn in range(c.ROUNDS + 1):
        is_for_pits = turn == c.ROUNDS - 1
        bar = bar if is_for_pits else bar / c.LADDER
        trace(team, plan, profiles)
        find_prominence(team, plan, profiles, plateaus, -1.0 if is_for_pits else 1.0)
        for cell in items(team, len(is_kept)):
            own, face, is_suspect = plateaus.prominence[cell], poll.faces[cell], not is_kept[cell]
            if is_kept[cell] and is_for_pits:
                is_kept[cell] = _lines_over(own, CLOSED, c.SUNKEN) < DIRECTIONS
            elif is_kept[cell]:
                # A plateau at the scan's border, or a very wide one, goes only with most of its face.
                least = bar if face >= 0 else bar / c.ROUGH
                is_enclosed = _lines_over(own, ANY, c.ENCLOSED * least) == DIRECTIONS
                is_suspect = is_enclosed or _lines_over(own, ANY, least) >= 2
                is_raised = _lines_over(own, CLOSED, least) + _lines_over(own, CLOSED, c.DOUBLY * least) >= 2
                is_kept[cell] = not is_raised and (face >= 0 or not is_suspect)
            poll.ayes[cell] = face if is_suspect else -1
        count_poll(team, poll)
        for cell in items(team, len(is_kept)):
            if poll.faces[cell] >= 0 and is_carried(poll, poll.faces[cell]):
                is_kept[cell] = False


@routine
def _lines_over(prominence: Array, kind: int, bar: float) -> int:
    count = 0
    for direction in range(DIRECTIONS):
        count += prominence[direction, kind] > bar
    return count
