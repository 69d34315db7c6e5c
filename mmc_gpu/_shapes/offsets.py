"""How each point lies on its chart."""

from __future__ import annotations

import math

from mmc_gpu._atlas.charts import extend
from mmc_gpu._atlas.costs import Fit
from mmc_gpu._atlas.flats import dot
from mmc_gpu._atlas.model import AtlasModel
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Records, Team, blank, items, program


def find_offsets(backend: Backend, model: AtlasModel) -> tuple[Array, Array]:
    """Each point's distance from its fit, and the normal there, in the cloud's own axes."""
    xp, space = backend.xp, model.space
    distances, normals = xp.empty(len(space.points)), xp.empty(space.points.shape)
    backend.run(_measure_offsets, model.atlas.fits, model.votes.choices, space.points, distances, normals)
    return distances[space.rows], (normals if space.basis is None else normals @ space.basis.T)[space.rows]


@program
def _measure_offsets(
    team: Team, fits: Records[Fit], homes: Array, points: Array, distances: Array, normals: Array
) -> None:
    """Each point's distance from its chart, and the direction from its foot there."""
    for point in items(team, len(homes)):
        fit = fits[homes[point]]
        chart, dimension = fit.chart, fit.dimension
        place, foot, tangents, normal = (
            blank(chart.origin),
            blank(chart.origin),
            blank(chart.frame),
            blank(chart.origin),
        )
        d = len(place)
        for a in range(d):
            place[a] = points[point, a]
        extend(chart, dimension, place, foot, tangents)
        for attempt in range(2):
            for a in range(d):
                normal[a] = chart.frame[d - 1, a] if attempt else place[a] - foot[a]
            for axis in range(dimension):
                ahead = dot(normal, tangents[axis])
                for a in range(d):
                    normal[a] -= ahead * tangents[axis, a]
            if not attempt:
                distances[point] = math.sqrt(dot(normal, normal))
            # Where there is one normal, or the offset is only rounding, the chart's own axis gives it.
            if dimension < d - 1 and distances[point] ** 2 > 1e-6 * fit.scatter:
                break
        for a in range(d):
            normals[point, a] = normal[a] / math.sqrt(dot(normal, normal))
