"""What programs are built from: running totals, lists by label, keys and hash tables."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import (
    Team,
    atomic_add,
    bits,
    from_bits,
    items,
    peek,
    routine,
    swap_if,
    threads,
)

RUN = 64  # elements that one item walks through
SHORT_RUN = 8
NO_KEY = 2**63 - 1
LOW = 2**32 - 1  # the half of a key that names an item
GOLDEN = 2654435761  # 2^32 over the golden ratio: its multiples spread evenly
GRID = 2.0**24  # steps in 1, for floats that must add up the same in any order; totals may reach 5e11


@routine
def sortable(number: float) -> int:
    """An integer that sorts as the number does."""
    word = bits(number)
    return word ^ NO_KEY if word < 0 else word


@routine
def from_sortable(word: int) -> float:
    return from_bits(word ^ NO_KEY if word < 0 else word)


@routine
def key_of(cost: float, item: int) -> int:
    """Keys sort by cost, to six digits, and then by item."""
    return sortable(cost) & ~LOW | item


@routine
def step_for(total: float) -> float:
    """A power of two in whose steps numbers of this total fit an integer."""
    return from_bits((max(bits(total) >> 52, 58) - 57) << 52)


@routine
def step_of(total: Array) -> float:
    """The same for a total that has stayed on the device, as an array of one."""
    return step_for(total[0])


@routine
def run_for(count: int, most: int) -> int:
    """The elements that one item should take. Runs save work, but few of them would leave a GPU idle."""
    return min(max(count // threads(), 1), most)


@routine
def shared_run(count: int) -> int:
    """The same where all items add to the same few numbers."""
    return max(run_for(count, RUN), SHORT_RUN)


@routine
def lanes_for(count: int, most: int) -> int:
    """The items that should share one element: a power of two, and 1 on the CPU."""
    lanes = 1
    while lanes < most and 2 * lanes * count <= threads():
        lanes *= 2
    return lanes


@routine
def fill(team: Team, array: Array, value: int) -> None:
    for at in items(team, len(array)):
        array[at] = value


@routine
def accumulate(team: Team, counts: Array) -> None:
    """Running totals in place, by Brent and Kung's scheme with runs in place of pairs."""
    n, stride = len(counts), 1
    while stride < n:
        for run in items(team, (n // stride + RUN - 1) // RUN):
            so_far = 0
            for at in range((run * RUN + 1) * stride - 1, min((run + 1) * RUN * stride, n), stride):
                so_far += counts[at]
                counts[at] = so_far
        stride *= RUN
    while stride > RUN:
        stride //= RUN
        step = stride // RUN
        for run in items(team, n // stride):
            start = (run + 1) * stride - 1
            before = counts[start]
            for at in range(start + step, min(start + stride, n), step):
                counts[at] += before


@routine
def count_labels(team: Team, labels: Array, counts: Array) -> None:
    """Labels of -1 are left out. Equal labels are mostly adjacent, and are then added at once."""
    fill(team, counts, 0)
    length = shared_run(len(labels))
    for run in items(team, (len(labels) + length - 1) // length):
        start, stop = run * length, min(run * length + length, len(labels))
        for at in range(run * length + 1, stop + 1):
            if at == stop or labels[at] != labels[start]:
                if labels[start] >= 0:
                    atomic_add(counts, labels[start], at - start)
                start = at


@routine
def sort_run(values: Array, start: int, stop: int) -> None:
    """Shell's sort, for one item. It is quick on short runs, and not slow on long ones."""
    gap = 1
    while 32 * gap < stop - start:
        gap = 3 * gap + 1
    while gap > 0:
        for at in range(start + gap, stop):
            value, hole = values[at], at
            while hole - gap >= start and values[hole - gap] > value:
                values[hole] = values[hole - gap]
                hole -= gap
            values[hole] = value
        gap //= 3


class Lists(NamedTuple):
    """The items of label g, in order, are `members[offsets[g] : offsets[g + 1]]`."""

    offsets: Array
    members: Array

    @classmethod
    def empty(cls, backend: Backend, labels: int, members: int) -> Lists:
        memory = backend.xp.empty(labels + 1 + members, np.int32)
        return cls(memory[: labels + 1], memory[labels + 1 :])


@routine
def list_by_label(team: Team, labels: Array, lists: Lists) -> None:
    """For labels with few items each. Items labelled -1 are left out."""
    count_labels(team, labels, lists.offsets)
    accumulate(team, lists.offsets)
    for step in items(team, len(labels)):
        at = len(labels) - 1 - step  # lists fill from their ends
        if labels[at] >= 0:
            lists.members[atomic_add(lists.offsets, labels[at], -1) - 1] = at
    for label in items(team, len(lists.offsets) - 1):
        sort_run(lists.members, lists.offsets[label], lists.offsets[label + 1])


@routine
def scatter(first: int, second: int, size: int) -> int:
    """A hash of a pair of ids, below `size`."""
    mixed = ((first * GOLDEN & LOW) >> 1 ^ second) * GOLDEN & LOW
    return (mixed >> 1) * size >> 31


@routine
def claim(keys: Array, slot: int, key: int) -> int:
    """Put the key in the slot if that holds -1. Returns what it held."""
    found = peek(keys, slot)
    return swap_if(keys, slot, -1, key) if found == -1 else found


@routine
def slot_for(keys: Array, first: int, second: int) -> int:
    """A pair's place in a hash table that starts as -1 and never fills. It varies from run to run."""
    key, slot = first << 32 | second, scatter(first, second, len(keys))
    while True:
        found = claim(keys, slot, key)
        if found == -1 or found == key:
            return slot
        slot = slot + 1 if slot + 1 < len(keys) else 0
