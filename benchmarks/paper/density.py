"""Uneven density: the radius form against the neighbour form, and degree normalisation."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.paper.figures import Panel, gallery
from benchmarks.paper.graph_tools import degree_normalized, low_modes
from benchmarks.paper.methods import (
    COMPARABLE,
    Outcome,
    Plan,
    Setting,
    counts,
    default,
    on_graph,
    path_graph,
    radii,
    tune,
)
from benchmarks.paper.report import Claim, Section
from benchmarks.paper.scenes import Scene, thinned
from mmc_gpu import datasets

EQUAL = 1.15  # the largest ratio between eigenvalues that count as one repeated value


def _cone_and_sparse_plane(random_state: int) -> Scene:
    return thinned(datasets.make("cone_plane", 10_000, random_state=random_state), [3200, 1400])


def _radius_graph(X: np.ndarray, **setting: Any) -> sparse.csr_matrix:
    return path_graph(X, **radii(X, **setting))


def _normalized_graph(X: np.ndarray, **setting: Any) -> sparse.csr_matrix:
    return degree_normalized(_radius_graph(X, **setting))


def _contest(draws: list[Scene], by_counts: list[Setting], by_radii: list[Setting]) -> dict[str, Outcome]:
    radius = tune(on_graph(_radius_graph), draws, by_radii)
    return {
        "neighbour form": tune(on_graph(path_graph), draws, by_counts),
        "radius form": radius,
        "the same, degree-normalised": tune(on_graph(_normalized_graph), draws, [radius.setting]),
        "default": tune(default, draws),
    }


def run(plan: Plan) -> Section:
    on_lines = 4250 if plan.quick else 8500
    scenes = {
        "lines": [datasets.make("uneven_lines", on_lines)],
        "cone and plane": plan.draws(_cone_and_sparse_plane),
    }
    settings = plan.path_grid((6, 12))
    # A ball that suits the sparse line holds hundreds of collinear points of the dense one, which is slow:
    # hence one draw and one setting.
    radius_settings = {"lines": [counts(120, 20, 6)], "cone and plane": settings}
    found = {scene: _contest(draws, settings, radius_settings[scene]) for scene, draws in scenes.items()}
    forms, normalised = {}, {}
    for scene, outcomes in found.items():
        by_counts, by_radii, by_degrees, _ = outcomes.values()
        forms[f"{scene}: the radius form recovers them"] = by_radii.recovered
        forms[f"{scene}: the neighbour form does not"] = not by_counts.recovered
        normalised[f"{scene}: it clusters no worse"] = by_degrees.error <= by_radii.error + COMPARABLE
    before, after = _spread_on_uneven_sphere()
    normalised[f"it brings the uneven sphere's ratio from above {EQUAL} to below"] = after < EQUAL < before
    setup = (
        f"Two lines of {on_lines:,} points in all, and a cone through a plane of 4,600; in each, one "
        "manifold is about three times as dense as the other. Separately, a sphere is sampled four times "
        "as densely at the poles as at the equator. Its first three nonzero eigenvalues should be equal: "
        f"the largest is {before:.2f} times the smallest without degree normalisation, and {after:.2f} "
        "times with it."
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
