"""The main theorem: the spectrum of two crossing spheres tends to that of two separate ones."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

import mmc_gpu
from benchmarks.paper.graph_tools import low_modes, without_false_edges
from benchmarks.paper.methods import Plan, Setting, counts, path_graph, radii
from benchmarks.paper.report import Claim, Section
from benchmarks.paper.scenes import spheres
from benchmarks.rivals import neighbor_graph

LEVELS = np.array([0, 2, 6, 12])  # l(l + 1)
MULTIPLICITIES = (2, 6, 10)
LIMIT = np.repeat(LEVELS, [*MULTIPLICITIES, 2])  # two more show whether the third group ends
NEAR_ZERO = 0.2  # a tenth of the first nonzero level
RIGHT_ANGLE = 2**0.5  # the distance between the centres of unit spheres that cross at 90°
RADIUS, NEIGHBOR, PLAIN = "published, radius form", "published, neighbour form", "plain neighbours"
CLEANED, DEFAULT = "radius form, false edges removed", "default"


def schedule(n: int) -> Setting:
    """The paper's rates for surfaces (remark 16): eps and alpha as n^(-1/5), and r as eps²."""
    growth = (n / 4000) ** 0.2
    return counts(round(160 * growth**3), round(32 * growth), 14 / growth)


def spectra(n: int) -> dict[str, np.ndarray]:
    """The lowest eigenvalues of each graph's D − W, scaled to fit `LIMIT` best."""
    X, y = spheres(n, RIGHT_ANGLE)
    setting = schedule(n)
    by_radii = path_graph(X, **radii(X, **setting))
    graphs = {
        PLAIN: neighbor_graph(X, setting["kappa"]),
        RADIUS: by_radii,
        NEIGHBOR: path_graph(X, **setting),
        CLEANED: without_false_edges(by_radii, y),
    }
    found = {name: low_modes(graph, X, len(LIMIT), "unnormalized")[0] for name, graph in graphs.items()}
    model = mmc_gpu.MultiManifoldClustering(2, laplacian="unnormalized", device="cpu").fit(X)
    found[DEFAULT] = model.spectrum(len(LIMIT))[0]
    return {name: values * (values @ LIMIT) / (values @ values) for name, values in found.items()}


def misfit(values: np.ndarray) -> float:
    return float(np.linalg.norm(values - LIMIT) / np.linalg.norm(LIMIT))


def multiplicities(values: np.ndarray) -> tuple[int, ...]:
    """How many eigenvalues lie nearest to 0, to 2 and to 6."""
    return tuple(np.bincount(np.abs(values[:, None] - LEVELS).argmin(axis=1), minlength=3)[:3].tolist())


def run(plan: Plan) -> Section:
    sizes = (3000, 6000, 12_000) if plan.quick else (3000, 10_000, 30_000)
    found = [spectra(n) for n in sizes]
    last = found[-1]
    rows: list[dict[str, object]] = [
        {"graph": name}
        | {f"misfit, n = {n:,}": f"{misfit(each[name]):.3f}" for n, each in zip(sizes, found, strict=True)}
        | {"second eigenvalue": f"{values[1]:.2f}", "multiplicities": str(multiplicities(values))[1:-1]}
        for name, values in last.items()
    ]
    checks = {}
    for form in (RADIUS, NEIGHBOR):
        falls = all(misfit(more[form]) < misfit(fewer[form]) for fewer, more in pairwise(found))
        checks[f"{form}: the misfit falls at each step in n"] = falls
        checks[f"{form}: the multiplicities are 2, 6, 10"] = multiplicities(last[form]) == MULTIPLICITIES
        checks[f"{form}: the second eigenvalue is below {NEAR_ZERO}"] = last[form][1] < NEAR_ZERO
    setup = (
        f"Two unit spheres cross at right angles. The lowest {len(LIMIT)} eigenvalues of D − W are scaled "
        "to fit l(l + 1); the misfit is their relative distance from it. The last two columns are for the "
        "largest n, and count each eigenvalue towards the nearest level. Parameters follow the paper's "
        "rates, untuned."
    )
    claim = Claim("The low spectrum tends to that of the separate manifolds", checks)
    return Section("Spectral convergence", setup, rows, [claim], _figure(last, sizes[-1]))


def _figure(found: dict[str, np.ndarray], n: int) -> Figure:
    figure, ranks = Figure(figsize=(8, 4), layout="constrained"), np.arange(1, len(LIMIT) + 1)
    axes = figure.add_subplot(xlabel="rank", ylabel="scaled eigenvalue", xticks=ranks, yticks=LEVELS)
    axes.set_title(f"Two crossing unit spheres, {n:,} points")
    axes.step(ranks, LIMIT, where="mid", color="0.7", label="two separate spheres")
    for (name, values), marker in zip(found.items(), "x^vso", strict=True):
        axes.plot(ranks, values, marker, fillstyle="none", label=name)
    axes.legend(frameon=False)
    return figure
