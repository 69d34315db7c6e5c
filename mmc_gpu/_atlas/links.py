"""Link patches by the paper's graph, and measure how their charts meet."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

from mmc_gpu._atlas.assignment import Rivals
from mmc_gpu._atlas.charts import Chart, extend
from mmc_gpu._atlas.flats import along, dot, squared_distance, variance_along
from mmc_gpu._atlas.patches import Patch, width_of
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.graph import PathRule, straight_pairs
from mmc_gpu._search.boxes import is_listed, partner_at
from mmc_gpu._search.tree import nearest
from mmc_gpu.kernels.programs import Records, Team, blank, items, program, routine, width

MAX_GAP = 4.0  # the empty stretch that a link may span, in patch radii
TURN = 1.2  # the angle at which agreement halves, over the patches' own ratio of thickness to width
STEP = 2.0  # the same for a step between two charts, in standard deviations of the noise
ROUGH = 0.2  # terrain counts as this thick for its width,
ROUGH_LIMIT = 8.0  # but no more than this many times its noise, so that exact data keeps shallow angles


class Links(NamedTuple):
    pairs: Array  # (l, 2) patches of equal dimension, the lower first; a row that starts with -1 is empty
    closeness: Array  # (l,) 1 for patches that touch, falling with the gap


def link(backend: Backend, patches: Records[Patch], rivals: Rivals, rule: PathRule) -> Links:
    """Rival patches, and those that a straight path through the centres joins across a crossing."""
    xp, centres = backend.xp, rivals.centres
    paths = straight_pairs(backend, centres.points, partial(nearest, backend, centres), rule)
    count = rivals.near.size + len(paths)
    links = Links(xp.empty((count, 2), xp.int32), xp.empty(count))
    backend.run(_link, patches, rivals.near, paths, links)
    return links


@program
def _link(team: Team, patches: Records[Patch], near: Array, paths: Array, links: Links) -> None:
    for row in items(team, len(links.pairs)):
        first, second, path = -1, -1, row - len(near) * width(near)
        if path < 0:
            first, second = partner_at(near, row)
        elif not (
            is_listed(near, paths[path, 0], paths[path, 1]) or is_listed(near, paths[path, 1], paths[path, 0])
        ):
            first, second = paths[path, 0], paths[path, 1]
        is_alike = first >= 0 and patches[first].dimension == patches[second].dimension
        gap = gap_between(patches[first], patches[second]) if is_alike else math.inf
        links.pairs[row, 0], links.pairs[row, 1] = first if gap <= MAX_GAP else -1, second
        links.closeness[row] = 1 / ((1 + 2 * gap) ** 2) ** 2


@routine
def gap_between(first: Patch, second: Patch) -> float:
    """The part of the chord beyond two standard deviations of both centres, in patch radii."""
    chord = blank(first.extent.centre)
    for a in range(len(chord)):
        chord[a] = second.extent.centre[a] - first.extent.centre[a]
    near, far = (
        variance_along(first.extent.covariance, chord),
        variance_along(second.extent.covariance, chord),
    )
    empty = dot(chord, chord) - 2 * (math.sqrt(max(near, 0.0)) + math.sqrt(max(far, 0.0)))
    return empty / (math.sqrt(dot(chord, chord)) * (width_of(first) + width_of(second))) if empty > 0 else 0.0


@routine
def mismatch(first: Patch, second: Patch, this: Chart, that: Chart) -> tuple[float, float]:
    """The squared step between two charts where their patches meet, and the squared sines of the turn."""
    meeting, here, there = blank(this.origin), blank(this.origin), blank(this.origin)
    tangents, others, dimension = blank(this.frame), blank(this.frame), first.dimension
    share = width_of(first) / (width_of(first) + width_of(second))
    for a in range(len(meeting)):
        meeting[a] = first.extent.centre[a] + share * (second.extent.centre[a] - first.extent.centre[a])
    extend(this, dimension, meeting, here, tangents)
    extend(that, dimension, meeting, there, others)
    step, turn = squared_distance(here, there), float(dimension)
    for a in range(dimension):
        step -= (along(tangents[a], here, there) ** 2 + along(others[a], here, there) ** 2) / 2
        for b in range(dimension):
            turn -= dot(tangents[a], others[b]) ** 2
    return max(step, 0.0), max(turn, 0.0)


@routine
def seam_misfits(first: Patch, second: Patch, this: Chart, that: Chart) -> tuple[float, float]:
    """The charts' squared mismatch over the patches' thickness: as faces, and as terrain."""
    step, turn = mismatch(first, second, this, that)
    normals = len(this.origin) - first.dimension
    noise = normals * (first.chart.flat_noise + first.floor + second.chart.flat_noise + second.floor) / 2
    spread = (first.extent.variances[0] + second.extent.variances[0]) / 2
    terrain = min(max(ROUGH**2 * spread * (first.dimension > 1), noise), ROUGH_LIMIT**2 * noise)
    misfit = step / STEP**2 + turn * spread / TURN**2
    return misfit / noise, misfit / terrain
