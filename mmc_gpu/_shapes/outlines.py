"""A geometry for each cluster, drawn on the host from thinned points."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import shapely

from mmc_gpu._arrays.groups import Groups
from mmc_gpu._backends import Backend
from mmc_gpu._shapes.forms import CATENARY, LINE, PLANE, Fit
from mmc_gpu._shapes.measures import plane_normals, trace
from mmc_gpu._shapes.polygons import plane_outline, surface_outline
from mmc_gpu._shapes.polylines import curve_outline
from mmc_gpu._shapes.segments import Clusters, Segments
from mmc_gpu.kernels._threads import thread_count
from mmc_gpu.kernels.programs import Records

BUDGET = 200_000  # points that are shared among the clusters by size,
PER_SIDE = 10  # though each keeps this many times the root of its own, as its border grows so
CATENARY_VERTICES = 65


def kept_counts(sizes: np.ndarray, total: int) -> np.ndarray:
    """How many of each cluster's points draw it, in a cloud or a survey's piece of `total`."""
    shares = np.minimum(sizes / max(total, 1), 1)
    return np.minimum(sizes, np.ceil(np.maximum(PER_SIDE * np.sqrt(sizes), BUDGET * shares))).astype(int)


def draw_outlines(
    backend: Backend, clusters: Clusters, segments: Segments, is_thinned: bool = False
) -> np.ndarray:
    """In the user's coordinates, with a z of 0 for a cloud in two. None where there is too little to draw."""
    xp, d, fits = backend.xp, clusters.points.shape[1], segments.fits
    assert fits is not None, "there are shapes in two and three dimensions"
    groups, dimensions = Groups(backend, clusters.labels, len(fits)), backend.to_host(clusters.dimensions)
    starts, sizes = backend.to_host(groups.offsets[:-1]), backend.to_host(groups.sizes)
    counts = sizes if is_thinned else kept_counts(sizes, int(sizes.sum()))
    spans = [
        start + np.arange(count) * size // count
        for start, size, count in zip(starts, sizes, counts, strict=True)
    ]
    rows = groups.order[xp.asarray(np.concatenate([starts[:0], *spans]))]
    points = np.pad(backend.to_host(clusters.points[rows]), ((0, 0), (0, 3 - d)))
    texture = clusters.texture[rows]
    noises, shares, widths = map(backend.to_host, (texture.noises, texture.shares, texture.widths))
    forms, traces = fits.column("form"), trace(fits, np.linspace(0, 1, CATENARY_VERTICES))
    areas = np.nan_to_num(segments.table["area"] / clusters.scale / clusters.scale)

    def draw(cluster: int, span: tuple[int, int]) -> shapely.Geometry | None:
        if forms[cluster] in (LINE, CATENARY):
            return shapely.MultiLineString(
                [traces[cluster, [0, -1]] if forms[cluster] == LINE else traces[cluster]]
            )
        own = np.arange(*span)
        own = own[noises[own] > 0] if dimensions[cluster] else own
        stretch = shares[own] * sizes[cluster] / counts[cluster]
        if dimensions[cluster] == 2 and stretch.any():
            stretch *= areas[cluster] / stretch.sum()
        if dimensions[cluster] == 1:
            return curve_outline(points[own], stretch, noises[own])
        if forms[cluster] == PLANE:
            return plane_outline(points[own], stretch, widths[own], *_plane_of(fits[cluster : cluster + 1]))
        return surface_outline(points[own], stretch, widths[own])

    outlines = np.empty(len(fits), object)
    with ThreadPoolExecutor(thread_count()) as threads:  # Qhull and GEOS release the interpreter
        outlines[:] = list(threads.map(draw, range(len(fits)), pairwise([0, *np.cumsum(counts)])))
    centre = np.pad(clusters.centre, (0, 3 - d))
    return shapely.transform(outlines, lambda places: places * clusters.scale + centre, include_z=True)


def _plane_of(fit: Records[Fit]) -> tuple[np.ndarray, np.ndarray]:
    """A point of it, and its normal."""
    (p,), (frame,) = fit.column("values"), fit.column("frame")
    return fit.column("origin")[0] + fit.column("scale")[0] * p[0] * frame[2], plane_normals(fit)[0]
