"""Misclustering rates against the paper's rivals, on its five scenes and on pairs of digits."""

from __future__ import annotations

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from benchmarks import rivals
from benchmarks.paper.figures import Panel, gallery
from benchmarks.paper.methods import (
    COMPARABLE,
    Outcome,
    Plan,
    Setting,
    counts,
    default,
    grid,
    on_graph,
    published,
    tune,
)
from benchmarks.paper.report import Claim, Section, percent
from benchmarks.paper.scenes import Scene
from mmc_gpu import datasets

POINTS = 3000
SCENES = {
    "three planes": "three_planes",
    "two spheres": "two_spheres",
    "sphere and plane": "sphere_plane",
    "two planes and a line": "planes_line",
    "sphere and line": "sphere_line",
}
PAIRS = [(0, 2), (0, 7), (1, 8), (2, 3), (3, 5), (4, 9), (7, 9), (8, 9)]
DIGIT_AXES = 10

Results = dict[str, dict[str, Outcome]]  # by scene, then by method


def _contest(
    plan: Plan, draws: list[Scene], paths: list[Setting], tangents: list[Setting]
) -> dict[str, Outcome]:
    sparse_flats = grid(k=(10,) if plan.quick else (10, 25), sparsity=(0.1, 1, 10))
    return {
        "default": tune(default, draws),
        "published, untuned": tune(published, draws),
        "published": tune(published, draws, paths),
        "geodesic": tune(on_graph(rivals.geodesic_graph), draws, paths),
        "hop to hop": tune(on_graph(rivals.hop_to_hop_graph), draws, paths),
        "local PCA": tune(on_graph(rivals.local_pca_graph), draws, tangents),
        "SMCE": tune(on_graph(rivals.smce_graph), draws, sparse_flats),
        "plain": tune(on_graph(rivals.neighbor_graph), draws, grid(k=(5, 10, 20, 40))),
    }


def _means(results: Results) -> dict[str, float]:
    methods = next(iter(results.values()))
    return {method: float(np.mean([row[method].error for row in results.values()])) for method in methods}


def _rows(heading: str, results: Results) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = [{heading: name, **row} for name, row in results.items()]
    return [*rows, {heading: "mean", **{method: percent(mean) for method, mean in _means(results).items()}}]


def synthetic(plan: Plan) -> Section:
    scenes = {scene: plan.draws(datasets.make, name, POINTS) for scene, name in SCENES.items()}
    paths = plan.path_grid((10, 15, 20))
    # Tangents turn along a curved surface, so this rival needs nearer pairs than paths do.
    sizes = (30, 60) if plan.quick else (15, 30, 60, 120)
    tangents = [counts(k, 10, alpha) for k in sizes for alpha in (10, 18, 25)]
    results = {scene: _contest(plan, draws, paths, tangents) for scene, draws in scenes.items()}
    means = _means(results)
    lower = {rival: means["published"] < mean for rival, mean in means.items()}
    close = abs(means["published"] - means["geodesic"]) <= COMPARABLE
    claims = [
        Claim(
            "The method beats local PCA, SMCE and plain spectral clustering",
            {
                f"its mean rate is below that of {rival}": lower[rival]
                for rival in ("local PCA", "SMCE", "plain")
            },
        ),
        Claim(
            "Angles to the chord beat angles from hop to hop", {"the mean rate is lower": lower["hop to hop"]}
        ),
        Claim("Checking the geodesic alone does about as well", {"the mean rates are comparable": close}),
    ]
    shown = ("default", "published", "local PCA", "SMCE")
    panels = [
        [Panel(f"{m}: {results[s][m]}", scenes[s][0][0], results[s][m].labels) for s in scenes] for m in shown
    ]
    return Section(
        "Five scenes", f"{POINTS:,} points each.", _rows("scene", results), claims, gallery(panels)
    )


def digits(plan: Plan) -> Section:
    if plan.digits is None:
        (images, values), source = load_digits(return_X_y=True), "scikit-learn's 8 × 8 digits"
    else:
        with np.load(plan.digits) as file:
            images, values, source = file["X"], file["y"], f"The digits in `{plan.digits.name}`"
    sizes, angles = (15, 45) if plan.quick else (9, 15, 30, 60), (30, 45, 60)
    paths = [counts(k, 2 * k // 3, alpha) for k in sizes for alpha in angles]
    tangents = [
        counts(k, 20, alpha) | {"dimension": m} for k in sizes[:2] for m in (1, 2) for alpha in angles
    ]
    results = {
        f"{a} and {b}": _contest(plan, [_pair(images, values, a, b)], paths, tangents)
        for a, b in PAIRS[:: 1 + plan.quick]
    }
    gains = [row["plain"].error - row["published"].error for row in results.values()]
    means = _means(results)
    checks = {
        "it is comparable or better on every pair": min(gains) >= -COMPARABLE,
        "it is more than comparably better on some pair": max(gains) > COMPARABLE,
    }
    claims = [
        Claim("On digits the method matches plain spectral clustering, and sometimes beats it", checks),
        Claim(
            "Local PCA does poorly on digits",
            {"its mean rate is above the method's": means["local PCA"] > means["published"] + COMPARABLE},
        ),
    ]
    setup = f"{source}; each pair's pixels are reduced to {DIGIT_AXES} principal axes. Tuning is per pair."
    return Section("Pairs of digits", setup, _rows("digits", results), claims)


def _pair(images: np.ndarray, values: np.ndarray, a: int, b: int) -> Scene:
    if not np.isin([a, b], values).all():
        raise ValueError(f"The digits file has no {a} or no {b} in y. It needs all of 0 to 9.")
    chosen = np.isin(values, [a, b])
    distinct, first = np.unique(images[chosen].reshape(chosen.sum(), -1), axis=0, return_index=True)
    return PCA(DIGIT_AXES, random_state=0).fit_transform(distinct.astype(float)), (
        values[chosen][first] == b
    ).astype(int)
