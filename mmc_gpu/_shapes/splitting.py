"""Part a cluster where one shape ends and the next begins, as the atlas does not: it follows a smooth bend.

The atlas's fits tell which clusters may be a line of spans or a bent pipe. A sample of each is divided on the
host, and every point goes with its nearest one there.
"""

from __future__ import annotations

import numpy as np

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._arrays.phases import GRID
from mmc_gpu._arrays.vectors import dot
from mmc_gpu._atlas.charts import first_term
from mmc_gpu._atlas.constants import STRAY
from mmc_gpu._atlas.costs import Fit
from mmc_gpu._atlas.model import AtlasModel
from mmc_gpu._atlas.segments import Segment
from mmc_gpu._backends import Array, Backend
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu._search.neighbors import build_index
from mmc_gpu._shapes.runs import find_runs
from mmc_gpu._shapes.spans import FEWEST, find_spans
from mmc_gpu.kernels.programs import Records, Team, atomic_add, items, program

SAMPLES = {1: 4096, 2: 2048}  # points that are divided, by dimension
# A bent pipe, by the mean squares of its normals' parts: across its best flat, and along its longest axis.
WRAPS, SWERVES = 0.8, 0.01
SLENDER, FEWEST_ON_PIPE = 6.0, 300  # its length over its thickness, and its points


def split_at_joints(backend: Backend, model: AtlasModel, cloud: Cloud, labels: Array) -> Array:
    """`labels` are the atlas's own, for a cloud in three dimensions with z up."""
    xp, segments = backend.xp, model.segments
    votes = xp.zeros((len(segments) + 1, 2), xp.int64)
    backend.run(_find_suspects, model.atlas.fits, model.atlas.labels, segments, votes)
    if not int(votes[len(segments), 0]):
        return labels
    suspects = xp.flatnonzero(votes.min(axis=1) > 0)
    numbers, unused = xp.full(len(segments) + 1, -1, xp.int32), len(segments)
    numbers[suspects] = xp.arange(len(suspects), dtype=xp.int32)
    inside = xp.flatnonzero(numbers[labels] >= 0)
    groups = Groups(backend, numbers[labels[inside]], len(suspects))
    members, offsets = inside[groups.order], backend.to_host(groups.offsets).tolist()
    for at, dimension in enumerate(backend.to_host(segments.column("dimension")[suspects])):
        rows = members[offsets[at] : offsets[at + 1]]
        if len(rows) < 2 * FEWEST:
            continue
        drawn = rows[:: -(-len(rows) // SAMPLES[min(dimension, 2)])]
        sample = backend.to_host(cloud.points[drawn])
        pieces = find_spans(sample) if dimension == 1 else find_runs(sample, _normals(backend, model, drawn))
        if pieces is not None:
            nearest = build_index(backend, cloud.points[drawn]).query(cloud.points[rows], 1)[0]
            labels[rows], unused = xp.asarray(unused + pieces)[nearest[:, 0]], unused + int(pieces.max()) + 1
    return labels


@program
def _find_suspects(
    team: Team, fits: Records[Fit], labels: Array, segments: Records[Segment], votes: Array
) -> None:
    """Both of a segment's votes come out positive if it is a curve that leaves its line, or a bent pipe.

    The last row gets the number of such segments.
    """
    for row in items(team, len(fits)):
        segment, own, d = segments[labels[row]], votes[labels[row]], len(fits[row].variances)
        extent, normal = segment.extent, fits[row].chart.frame[d - 1]
        if segment.dimension == 1:
            atomic_add(own, 0, int(segment.size >= 2 * FEWEST))
            atomic_add(own, 1, int(extent.variances[1] > STRAY * segment.noise))
        elif d == 3 and segment.size >= FEWEST_ON_PIPE:
            depth = extent.variances[d - 1]
            if STRAY**2 * segment.noise < depth < extent.variances[0] / SLENDER**2:
                atomic_add(own, 0, int(GRID * (WRAPS - dot(normal, extent.frame[d - 1]) ** 2)))
                atomic_add(own, 1, int(GRID * (dot(normal, extent.frame[0]) ** 2 - SWERVES)))
    for label in items(team, len(segments)):
        if min(votes[label, 0], votes[label, 1]) > 0:
            atomic_add(votes[len(segments)], 0, 1)


def _normals(backend: Backend, model: AtlasModel, rows: Array) -> np.ndarray:
    """Of these points' charts, where the points are."""
    atlas, places = model.atlas, backend.to_host(model.space.points[rows])
    fits = Records[Fit](backend.to_host(atlas.fits.words[model.votes.choices[rows]]), atlas.fits.dtype)
    frames = fits.column("chart.frame")
    _, du, dv, uu, uv, vv = fits.column("chart.bends")[:, first_term(2) :].T
    u, v, _ = np.einsum("nab,nb->an", frames, places - fits.column("chart.origin"))
    local = np.c_[-du - 2 * uu * u - uv * v, -dv - uv * u - 2 * vv * v, np.ones(len(u))]
    return np.einsum("nab,na->nb", frames, local / np.linalg.norm(local, axis=1, keepdims=True))
