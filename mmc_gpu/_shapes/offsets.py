"""How each point lies on its chart."""

from __future__ import annotations

import math

from mmc_gpu._arrays.vectors import dot
from mmc_gpu._atlas.charts import Chart, extend
from mmc_gpu._atlas.costs import Fit, scatter_of
from mmc_gpu._atlas.model import AtlasModel
from mmc_gpu._backends import Array, Backend
from mmc_gpu._shapes.samples import Tile
from mmc_gpu.kernels.programs import Records, Team, blank, floats, items, program, routine


def find_offsets(
    backend: Backend, model: AtlasModel, tiles: Records[Tile], homes: Array
) -> tuple[Array, Array]:
    """Each point's distance from its tile or else its fit, and the normal there, in the cloud's own axes."""
    xp, space = backend.xp, model.space
    distances, normals = xp.empty(len(space.points)), xp.empty(space.points.shape)
    backend.run(
        _measure, model.atlas.fits, model.votes.choices, tiles, homes, space.points, distances, normals
    )
    return distances[space.rows], (
        normals if space.basis is None else normals @ backend.xp.asarray(space.basis.T)
    )[space.rows]


@program
def _measure(
    team: Team,
    fits: Records[Fit],
    choices: Array,
    tiles: Records[Tile],
    homes: Array,
    points: Array,
    distances: Array,
    normals: Array,
) -> None:
    for point in items(team, len(homes)):
        fit, home = fits[choices[point]], homes[point]
        chart = tiles[home].chart if home >= 0 else fit.chart
        dimension = tiles[home].dimension if home >= 0 else fit.dimension
        distances[point] = _offset(chart, dimension, scatter_of(fit), points[point], normals[point])


@routine
def _offset(chart: Chart, dimension: int, noise: float, point: Array, direction: Array) -> float:
    """The distance from the chart. `direction` gets that from the point's foot there."""
    place, foot, normal = blank(chart.origin), blank(chart.origin), blank(chart.origin)
    tangents, d, distance = floats(len(place), len(place)), len(place), 0.0
    for a in range(d):
        place[a] = point[a]
    extend(chart, dimension, place, foot, tangents)
    for attempt in range(2):
        for a in range(d):
            normal[a] = chart.frame[d - 1, a] if attempt else place[a] - foot[a]
        for axis in range(dimension):
            ahead = dot(normal, tangents[axis])
            for a in range(d):
                normal[a] -= ahead * tangents[axis, a]
        if not attempt:
            distance = math.sqrt(dot(normal, normal))
        # Where there is one normal, or the offset is only rounding, the chart's own axis gives it.
        if dimension < d - 1 and distance**2 > 1e-6 * noise:
            break
    for a in range(d):
        direction[a] = normal[a] / math.sqrt(dot(normal, normal))
    return distance
