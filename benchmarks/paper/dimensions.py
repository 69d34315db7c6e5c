"""Manifolds of different dimensions: whose modes come first, and in which order they are split."""

from __future__ import annotations

import numpy as np
from scipy import sparse

import mmc_gpu
from benchmarks.paper.figures import Panel, gallery
from benchmarks.paper.graph_tools import low_modes
from benchmarks.paper.methods import (
    Method,
    Plan,
    Setting,
    counts,
    default,
    path_graph,
    published,
    published_radii,
    tune,
)
from benchmarks.paper.report import Claim, Section
from benchmarks.paper.scenes import thinned
from mmc_gpu import datasets

EACH = 2500  # the theorem gives all manifolds comparable numbers of points
MODES = 8  # those of the sphere with l = 1 and l = 2
NAMES = np.array(["P1", "P2", "L1", "L2"])
PART = 0.2  # a cluster is said to hold a manifold when it has this share of its points


def spectrum(plan: Plan) -> Section:
    X, y = datasets.make("sphere_line", 40_000)
    near = np.abs(X[:, 2]) < 1.5
    X, y = thinned((X[near], y[near]), [EACH, EACH])
    graphs = {
        "radius form": path_graph(X, eps_plus=0.35, eps_minus=0.25, r=0.2, alpha=15),
        "neighbour form": path_graph(X, **counts(80, 20, 15)),
    }
    model = mmc_gpu.MultiManifoldClustering(2, device="cpu").fit(X)
    used, first = np.unique(model.nodes_, return_index=True)
    cells = model.affinity_matrix_[used][:, used].astype(float)
    owners = {}
    for laplacian in ("unnormalized", "normalized"):
        for form, graph in graphs.items():
            owners[form, laplacian] = _owners(graph, X, y == 1, laplacian)
        owners["default", laplacian] = _owners(cells, X[first], y[first] == 1, laplacian)
    rows: list[dict[str, object]] = [
        {"graph": form, "Laplacian": laplacian, "modes, lowest first": f"`{letters}`"}
        for (form, laplacian), letters in owners.items()
    ]
    setup = (
        f"A unit sphere and a line of length 3 through it, with {EACH:,} points each. After the first two, "
        f"each of the next {MODES} eigenvectors is marked by where most of it lies: on the sphere (S) or "
        "the line (L)."
    )
    held = "L" not in owners["radius form", "unnormalized"]
    checks = {"in the theorem's setting, D − W on the radius form, every mode is the sphere's": held}
    claim = Claim("The low nonzero spectrum comes from the manifolds of highest dimension", checks)
    return Section("Mixed dimensions", setup, rows, [claim])


def _owners(graph: sparse.csr_matrix, X: np.ndarray, on_line: np.ndarray, laplacian: str) -> str:
    mass = graph.sum(axis=1).A1 if laplacian == "normalized" else np.ones(len(X))
    energy = mass[:, None] * low_modes(graph, X, 2 + MODES, laplacian)[1][:, 2:] ** 2
    return "".join(np.where(energy[on_line].sum(axis=0) > energy[~on_line].sum(axis=0), "L", "S"))


def planes_and_lines(plan: Plan) -> Section:
    X, y = datasets.make("planes_lines", 4000)
    sizes = (120,) if plan.quick else (120, 240)
    settings = [counts(k_plus, 20, alpha) for k_plus in sizes for alpha in (7, 10)]
    theory = [setting | {"laplacian": "unnormalized"} for setting in settings]
    methods: dict[str, tuple[Method, Setting]] = {
        "radius form, D − W": (published_radii, tune(published_radii, [(X, y)], theory).setting),
        "neighbour form, normalised": (published, tune(published, [(X, y)], settings).setting),
        "default": (default, {}),
    }
    labels = {
        name: {K: fit(X, K, **setting) for K in range(2, 6)} for name, (fit, setting) in methods.items()
    }
    rows: list[dict[str, object]] = [
        {"K": K} | {name: _grouping(y, found[K]) for name, found in labels.items()} for K in range(2, 6)
    ]
    seen = {K: {_grouping(y, labels[name][K]) for name in methods if name != "default"} for K in range(2, 6)}
    checks = {
        "K = 2 parts the lines from the planes": "L1+L2, P1+P2" in seen[2],
        "K = 3 parts the planes and keeps the lines together": "L1+L2, P1, P2" in seen[3],
        "K = 4 gives the four manifolds": "L1, L2, P1, P2" in seen[4],
        "K = 5 halves a plane, not a line": bool(seen[5] & {"L1, L2, P1, P1, P2", "L1, L2, P1, P2, P2"}),
    }
    setup = (
        "4,000 points on two planes (P) and two lines (L); the published method is tuned at K = 4. A cell "
        f"names, for each cluster, the manifolds of which it holds {PART:.0%} or more. "
        "A criterion is met when either published form meets it."
    )
    panels = [
        [Panel(f"{name}, K = {K}", X, each) for K, each in found.items()] for name, found in labels.items()
    ]
    claim = Claim("Planes are told apart, and then split, before lines", checks)
    return Section("Planes and lines", setup, rows, [claim], gallery(panels))


def _grouping(y: np.ndarray, labels: np.ndarray) -> str:
    shares = [
        np.bincount(y[labels == label], minlength=len(NAMES)) / np.bincount(y) for label in np.unique(labels)
    ]
    return ", ".join(sorted("+".join(NAMES[share >= PART]) or "scrap" for share in shares))
