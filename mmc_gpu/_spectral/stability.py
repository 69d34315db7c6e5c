"""Choose the clusters in a hierarchy, with no count.

A group's *contrast* is the log of how much harder it is to cut in two than to cut off, both as ratio cuts.
The height at which the groups have the most contrast says how large a cluster is here. Then each branch gives
the groups of most contrast, less a toll for being larger or smaller than that.
"""

from __future__ import annotations

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._backends import Array, Backend
from mmc_gpu._spectral.hierarchy import Hierarchy, Level

# Links, in mean degrees of a point, that are presumed across every cut. They keep a sealed speck's contrast
# small, and give some to a single row with many copies.
UNSEEN_OUTER, UNSEEN_INNER = 0.1, 0.03
# The contrast that parts need to beat the graph as one cluster is this, plus what even the dull groups of
# about a neighbourhood's size have: chance gives more to the parts of a plane than to those of a solid.
WHOLE, WHOLE_RANGE, FINE = 1.1, (0.5, 1.2), (16, 64)
CLEAR = 3.0  # more contrast counts for no more, or a remote group would beat its own distinct parts
SEALED = 5.0  # the contrast by which the toll for being small has faded, so that rare classes are kept
TOLL_ABOVE, TOLL_BELOW = 2.5, 1.5  # for each factor of e from the usual size; lumping is the worse fault
WORST = -1.0  # the contrast after tolls at which a group's points are better off with their neighbours
GRID = 2.0**16  # running sums are taken in integers, since floats may round differently from run to run


def stable_groups(backend: Backend, hierarchy: Hierarchy, smallest: int, unit: float) -> Array:
    """A label for each node, or -1. `unit` is the weight of one point's links."""
    xp, levels = backend.xp, hierarchy.levels
    total = float(levels[0].mass.sum())
    contrasts = [_contrasts(backend, level, total, smallest, unit) for level in levels]
    whole = _whole_contrast(backend, levels, contrasts)
    contrasts = [
        xp.where(level.mass[level.merged] == total, whole, each)
        for level, each in zip(levels, contrasts, strict=True)
    ]
    usual = _usual_log_size(backend, levels, contrasts)

    best, takes = xp.zeros(len(levels[0].mass)), []
    for level, contrast in zip(levels, contrasts, strict=True):
        mass = level.mass[level.merged]
        excess = xp.log(mass) - usual
        below = TOLL_BELOW * xp.maximum(-excess, 0) * xp.clip((SEALED - contrast) / (SEALED - CLEAR), 0, 1)
        worth = mass * (xp.minimum(contrast, CLEAR) - xp.maximum(TOLL_ABOVE * excess, below) - WORST)
        best = Groups(backend, level.parents, len(level.mass)).sum(best)
        takes.append(level.merged[worth > best[level.merged]])
        best[level.merged] = xp.maximum(best[level.merged], worth)

    labels, count = xp.full(len(best), -1, xp.int32), 0
    for level, taken in zip(levels[::-1], takes[::-1], strict=True):
        free = taken[labels[taken] < 0]
        labels[free], count = count + xp.arange(len(free)), count + len(free)
        labels = labels[level.parents]
    return labels


def _contrasts(backend: Backend, level: Level, total: float, smallest: int, unit: float) -> Array:
    """Of the groups that this level made."""
    xp, mass = backend.xp, level.mass[level.merged]
    inner = (level.joints / unit + UNSEEN_INNER) / level.sides
    outer = (level.outer[level.merged] / unit + UNSEEN_OUTER) * total / (mass * xp.maximum(total - mass, 1))
    return xp.where(mass < smallest, -xp.inf, xp.log(inner / outer))


def _whole_contrast(backend: Backend, levels: list[Level], contrasts: list[Array]) -> Array:
    xp = backend.xp
    mass, every = xp.concatenate([level.mass[level.merged] for level in levels]), xp.concatenate(contrasts)
    is_fine = (mass >= FINE[0]) & (mass < FINE[1]) & (every > -xp.inf)
    fine, count = xp.where(is_fine, every, 0), xp.maximum(is_fine.sum(), 1)
    mean = fine.sum() / count
    spread = xp.sqrt((xp.square(fine - mean) * is_fine).sum() / count)
    return xp.clip(WHOLE + mean - spread, *WHOLE_RANGE)


def _usual_log_size(backend: Backend, levels: list[Level], contrasts: list[Array]) -> Array:
    """The mean log size of a point's group, at the height where the mean contrast is greatest."""
    xp, nodes = backend.xp, levels[0].mass
    sums, heights, steps = xp.zeros((len(nodes), 2)), [], []
    for level, contrast in zip(levels, contrasts, strict=True):
        sums = Groups(backend, level.parents, len(level.mass)).sum(sums)
        mass = level.mass[level.merged]
        made = xp.rint(GRID * mass[:, None] * xp.stack([xp.clip(contrast, 0, CLEAR), xp.log(mass)], axis=1))
        heights.append(level.heights[level.merged])
        steps.append((made - sums[level.merged]).astype(xp.int64))
        sums[level.merged] = made
    running = xp.cumsum(xp.concatenate(steps)[xp.argsort(xp.concatenate(heights), kind="stable")], axis=0)
    running = running[len(nodes) - 1 :]  # from where every node is in
    return running[running[:, 0].argmax(), 1] / (GRID * nodes.sum())
