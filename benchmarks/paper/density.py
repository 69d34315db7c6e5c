"""Uneven density: the radius form against the neighbour form, and degree normalisation."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.paper.figures import Panel, gallery
from benchmarks.paper.graph_tools import degree_normalized, low_modes
from benchmarks.paper.methods import COMPARABLE, Plan, default, on_graph, path_graph, radii, tune
from benchmarks.paper.report import Claim, Section
from benchmarks.paper.scenes import Scene, thinned
from mmc_gpu import datasets

EQUAL = 1.15  # the largest ratio between eigenvalues that count as one repeated value


def _cone_and_sparse_plane(random_state: int) -> Scene:
    return thinned(datasets.make("cone_plane", 10_000, random_state=random_state), [3200, 1400])


def _radius_graph(X: np.ndarray, **setting: Any) -> sparse.csr_matrix:
    return path_graph(X, **radii(X, **setting))


def run(plan: Plan) -> Section:
    scenes = {
        "lines": plan.draws(datasets.make, "uneven_lines", 2500),
        "cone and plane": plan.draws(_cone_and_sparse_plane),
    }
    graphs = {
        "neighbour form": path_graph,
        "radius form": _radius_graph,
        "radius form, degree-normalised": lambda X, **setting: degree_normalized(_radius_graph(X, **setting)),
    }
    found = {
        scene: {name: tune(on_graph(build), draws, plan.path_grid((6, 12))) for name, build in graphs.items()}
        | {"default": tune(default, draws)}
        for scene, draws in scenes.items()
    }
    forms, normalised = {}, {}
    for scene, outcomes in found.items():
        by_counts, by_radii, by_degrees, _ = outcomes.values()
        forms[f"{scene}: the radius form recovers them"] = by_radii.recovered
        forms[f"{scene}: the neighbour form does not"] = not by_counts.recovered
        normalised[f"{scene}: it clusters no worse"] = by_degrees.error <= by_radii.error + COMPARABLE
    before, after = _spread_on_uneven_sphere()
    normalised[f"it brings the uneven sphere's ratio from above {EQUAL} to below"] = after < EQUAL < before
    setup = (
        "Two lines of 2,500 points in all, and a cone through a plane of 4,600; in each, one manifold is "
        "about three times as dense as the other. Separately, a sphere is sampled four times as densely at "
        "the poles as at the equator. Its first three nonzero eigenvalues should be equal: the largest is "
        f"{before:.2f} times the smallest without degree normalisation, and {after:.2f} times with it."
    )
    claims = [
        Claim("Under uneven density the radius form succeeds where the neighbour form fails", forms),
        Claim("Degree normalisation removes the effect of density", normalised),
    ]
    rows: list[dict[str, object]] = [{"scene": scene, **outcomes} for scene, outcomes in found.items()]
    panels = [
        [Panel(name, scenes[scene][0][0], o.labels) for name, o in found[scene].items()] for scene in scenes
    ]
    return Section("Uneven density", setup, rows, claims, gallery(panels))


def _spread_on_uneven_sphere() -> list[float]:
    X, y = datasets.make("two_spheres", 32_000)
    X = X[(y == 0) & (np.random.default_rng(1).random(len(X)) < 0.25 + 0.75 * X[:, 2] ** 2)]
    graph = path_graph(X, eps_plus=0.3, eps_minus=0.2, r=0.2, alpha=20)
    spectra = [low_modes(each, X, 4, "normalized")[0] for each in (graph, degree_normalized(graph))]
    return [values[3] / values[1] for values in spectra]
