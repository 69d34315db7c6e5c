"""Bottlenecks compete with crossings for the first eigenvectors, and the ratio cut decides between them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.paper.figures import Panel, gallery
from benchmarks.paper.graph_tools import ball_graph, low_modes
from benchmarks.paper.methods import RECOVERED, Plan, counts, default, error, path_graph, radii, tune
from benchmarks.paper.report import Claim, Section, percent
from mmc_gpu import datasets

POINTS = 6000
TURNS = np.radians(np.arange(0, 180, 1))
FIRST, SECOND, MIXED = "first eigenvector", "second eigenvector", "least ratio cut"


def ratio_cut(graph: sparse.csr_matrix, side: np.ndarray) -> float:
    inside = int(side.sum())
    if inside in (0, len(side)):
        return np.inf
    return float((graph @ side)[side == 0].sum() * (1 / inside + 1 / (len(side) - inside)))


def partitions(graph: sparse.csr_matrix, X: np.ndarray) -> dict[str, np.ndarray]:
    """The signs of the first two nontrivial eigenvectors, and of their combination of least ratio cut."""
    vectors = low_modes(graph, X, 3, "normalized")[1]
    # When the graph is in pieces, the constant is spread over the first vectors, so take it out of all.
    left, _, right = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    first, second = np.linalg.qr(left[:, :2] @ right[:2, 1:])[0].T
    sides = [(np.cos(turn) * first + np.sin(turn) * second > 0).astype(int) for turn in TURNS]
    best = min(sides, key=lambda side: ratio_cut(graph, side))
    return {FIRST: sides[0], SECOND: sides[len(TURNS) // 2], MIXED: best}


def _by_ratio_cut(X: np.ndarray, n_clusters: int, **setting: Any) -> np.ndarray:
    return partitions(path_graph(X, **setting), X)[MIXED]


def run(plan: Plan) -> Section:
    rows: list[dict[str, object]] = []
    panels, checks = [], {}
    sizes = (240,) if plan.quick else (120, 240, 400)
    settings = [counts(k_plus, 20, alpha) for k_plus in sizes for alpha in (10, 14, 18)]
    for scene, name in {"dumbbell and plane": "dumbbell_plane", "dollar sign": "dollar_sign"}.items():
        X, y = datasets.make(name, POINTS)
        rule = tune(_by_ratio_cut, [(X, y)], settings).setting
        graph = path_graph(X, **rule)
        found = partitions(graph, X)
        found["ε-graph, least ratio cut"] = plain = partitions(ball_graph(X, radii(X, **rule)["r"]), X)[MIXED]
        found["default"] = default(X, 2)
        rows.append(
            {"scene": scene}
            | {
                how: f"{percent(error(y, side))} ({ratio_cut(graph, side):.3f})"
                for how, side in found.items()
            }
        )
        panels.append([Panel(how, X[:, [1, 0, 2]], side) for how, side in found.items()])
        checks[f"{scene}: the first eigenvector misses the manifolds"] = error(y, found[FIRST]) > RECOVERED
        checks[f"{scene}: the least ratio cut recovers them"] = error(y, found[MIXED]) <= RECOVERED
        checks[f"{scene}: on a plain ε-graph it does not"] = error(y, plain) > RECOVERED
    setup = (
        f"{POINTS:,} points, neighbour form. Each partition is the sign of an eigenvector, or of the "
        "combination of the two with the least ratio cut. In brackets is its ratio cut on the published "
        "graph."
    )
    claim = Claim("Bottlenecks mislead the first eigenvector, and the ratio cut puts that right", checks)
    return Section("Bottlenecks", setup, rows, [claim], gallery(panels))
