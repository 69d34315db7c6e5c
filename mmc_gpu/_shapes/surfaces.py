"""A chart for each tile. The fits that the points chose are as wide as can be, and miss gentle relief."""

from __future__ import annotations

from mmc_gpu._arrays.cholesky import add_row, factor, solve_backward, solve_forward
from mmc_gpu._arrays.vectors import along, dot
from mmc_gpu._atlas.charts import fill_terms, most_tangents, set_chart, term_count
from mmc_gpu._backends import Array
from mmc_gpu._shapes.samples import Tile
from mmc_gpu.kernels.programs import blank, floats, routine

CHANCE_GAIN = 3.0  # a bend must explain this many times what noise alone would


@routine
def fit_chart(tile: Tile, points: Array) -> None:
    """Least-squares quadratics over its flat, shrunk towards that where noise explains them."""
    flat, chart, dimension, d = tile.extent, tile.chart, tile.dimension, len(tile.extent.centre)
    bends = blank(tile.bends)
    terms, local = blank(bends[0]), blank(flat.centre)
    gram, freedom = floats(len(terms), len(terms)), tile.sampled - term_count(dimension)
    if freedom < term_count(dimension):
        return
    for slot in range(tile.sampled):
        for a in range(d):
            local[a] = along(flat.frame[a], points[tile.members[slot]], flat.centre)
        fill_terms(terms, dimension, local)
        add_row(gram, terms)
        for normal in range(1, d):
            for term in range(len(terms)):
                bends[normal, term] += terms[term] * local[normal] if normal >= dimension else 0.0
    factor(gram)
    for normal in range(dimension, d):
        bend, gain = bends[normal], 0.0
        solve_forward(gram, bend)
        noise = max(tile.sampled * flat.variances[normal] - dot(bend, bend), 0.0) / freedom
        for term in range(1 + most_tangents(d), len(terms)):
            gain += bend[term] ** 2
        chance = CHANCE_GAIN * (term_count(dimension) - 1 - dimension) * noise
        for term in range(1 + most_tangents(d), len(terms)):
            bend[term] *= 1 - chance / gain if gain > chance else 0.0
        solve_backward(gram, bend)
        tile.noise += noise / (d - dimension)
    set_chart(chart, flat, bends)
