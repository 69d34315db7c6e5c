"""How the crossing angle, noise and the sample size bear on the graph and on the clusters."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.paper.figures import Panel, gallery
from benchmarks.paper.graph_tools import Edges, count_edges
from benchmarks.paper.methods import (
    COMPARABLE,
    Outcome,
    Plan,
    Setting,
    counts,
    default,
    describe,
    path_graph,
    published,
    tune,
)
from benchmarks.paper.report import Claim, Section
from benchmarks.paper.scenes import Scene
from benchmarks.rivals.graphs import local_axes, nearest
from mmc_gpu import datasets

COUNTED = counts(120, 20, 10)  # edges are counted at one setting, so that rows can be compared
EDGES = f"Edges are counted on the first draw at k+, k−, κ, α = {describe(COUNTED)}."
SMALL_NOISE, MIDDLE_NOISE, LARGE_NOISE = 0.001, 0.01, 0.03
DENOISING_NEIGHBORS = 40


class Step(NamedTuple):
    X: np.ndarray
    published: Outcome
    default: Outcome
    edges: Edges


def _step(draws: list[Scene], settings: list[Setting]) -> Step:
    X, y = draws[0]
    return Step(
        X, tune(published, draws, settings), tune(default, draws), count_edges(path_graph(X, **COUNTED), y)
    )


def _rows(heading: str, steps: dict[str, Step]) -> list[dict[str, object]]:
    return [
        {heading: name, "published": step.published, "its k+, k−, κ, α": describe(step.published.setting)}
        | {"default": step.default, **step.edges.cells()}
        for name, step in steps.items()
    ]


def _figure(steps: dict[str, Step]) -> Figure:
    top = [Panel(f"published, {name}", step.X, step.published.labels) for name, step in steps.items()]
    return gallery(
        [top, [Panel(f"default, {name}", step.X, step.default.labels) for name, step in steps.items()]]
    )


def angle(plan: Plan) -> Section:
    n, settings = 4000, plan.path_grid((4, 7, 10))
    steps = {f"{a}°": _step(plan.draws(datasets.crossing_planes, n, a), settings) for a in (75, 50, 30, 10)}
    checks = {f"the planes are recovered at {a}": steps[a].published.recovered for a in ("75°", "50°", "30°")}
    checks["they are not at 10°"] = not steps["10°"].published.recovered
    claim = Claim("Planes are separated down to 30°, but not at 10°", checks)
    return Section(
        "Crossing angle",
        f"{n:,} points on two planes. {EDGES}",
        _rows("angle", steps),
        [claim],
        _figure(steps),
    )


def centred(X: np.ndarray) -> np.ndarray:
    """Each point moved to the mean of itself and its neighbours."""
    return (X + X[nearest(X, DENOISING_NEIGHBORS)[1]].sum(axis=1)) / (DENOISING_NEIGHBORS + 1)


def projected(X: np.ndarray) -> np.ndarray:
    """Each point moved onto the best line through its neighbourhood."""
    centres, tangents = centred(X), local_axes(X, DENOISING_NEIGHBORS)[1][:, :, -1]
    return centres + tangents * ((X - centres) * tangents).sum(axis=1, keepdims=True)


def noise(plan: Plan) -> Section:
    n = 1500
    sizes = (120,) if plan.quick else (120, 240)
    settings = [counts(k_plus, 20, alpha) for k_plus in sizes for alpha in (5, 10, 20)]
    levels = (0, SMALL_NOISE, MIDDLE_NOISE, LARGE_NOISE)
    scenes = {f"{level:g}": plan.draws(datasets.make, "three_lines", n, noise=level) for level in levels}
    for denoise in (centred, projected):
        scenes[f"{LARGE_NOISE}, {denoise.__name__}"] = [(denoise(X), y) for X, y in scenes[f"{LARGE_NOISE}"]]
    steps = {name: _step(draws, settings) for name, draws in scenes.items()}
    clean, small, _, large, *denoised = steps.values()
    sensitive = {
        "the lines are recovered under the least noise": small.published.recovered,
        "they are not under the most": not large.published.recovered,
        "that noise removes true edges": large.edges.true < clean.edges.true,
        "it adds false ones": large.edges.false > clean.edges.false,
    }
    no_cure = {
        f"the {name} points cluster no better": step.published.error >= large.published.error - COMPARABLE
        for name, step in zip(("centred", "projected"), denoised, strict=True)
    }
    no_cure["both denoisers add true edges"] = all(step.edges.true > large.edges.true for step in denoised)
    setup = (
        f"{n:,} points on three lines of length 2 through one point; the noise is a standard deviation. The "
        f"denoisers move each point to the mean of its {DENOISING_NEIGHBORS} neighbours (centred) or onto "
        "their best line (projected). Noise mixes the lines near the crossing, so no method can reach 0%. "
        f"{EDGES}"
    )
    claims = [
        Claim("The method is sensitive to noise", sensitive),
        Claim("Simple denoising does not help", no_cure),
    ]
    return Section("Noise", setup, _rows("noise", steps), claims, _figure(steps))


def sample_size(plan: Plan) -> Section:
    sizes, settings = (250, 500, 1000, 2000, 4000), plan.path_grid((5, 10, 15))
    steps = {f"{n:,}": _step(plan.draws(datasets.make, "three_planes", n), settings) for n in sizes}
    recovered = [step.published.recovered for step in steps.values()]
    held = not recovered[0] and recovered[-1] and recovered == sorted(recovered)
    checks = {"the planes are missed up to some n, and recovered from twice that on": held}
    claim = Claim("Doubling a small sample turns failure into success", checks)
    return Section(
        "Sample size", f"Three planes through one line. {EDGES}", _rows("n", steps), [claim], _figure(steps)
    )
