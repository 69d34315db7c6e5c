"""Roof faces, against the two methods that surveyors use. The paper makes no claim here."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from benchmarks import rivals
from benchmarks.paper.figures import Panel, gallery
from benchmarks.paper.methods import Outcome, Plan, counts, default, grid, published, tune
from benchmarks.paper.report import Section
from benchmarks.paper.scenes import Scene
from mmc_gpu import datasets

TOLERANCES = (0.05, 0.1, 0.2, 0.4)  # metres
HOUSES = 12


def _generated(plan: Plan) -> dict[str, list[Scene]]:
    """Single houses with their walls, as a footprint would cut them out of a scan."""
    sets = {}
    for name, (n, noise) in {"dense, 3 cm noise": (5000, 0.03), "sparse, 8 cm noise": (1200, 0.08)}.items():
        lots = [
            datasets.town(n, noise=noise, random_state=seed) for seed in range(HOUSES // (1 + plan.quick))
        ]
        sets[name] = [(X[y > 0], y[y > 0]) for X, y in lots]
    return sets


def _read(folder: Path) -> dict[str, list[Scene]]:
    """Files form a set when their names agree up to the first underscore."""
    sets: dict[str, list[Scene]] = {}
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as file:
            X, first = np.unique(file["X"], axis=0, return_index=True)
            name = path.stem.partition("_")[0] if "_" in path.stem else folder.name
            sets.setdefault(name, []).append((X, file["y"][first]))
    return sets


def _contest(roofs: list[Scene]) -> dict[str, Outcome]:
    paths = [counts(k, k // 3, alpha) for k in (15, 30, 60) for alpha in (5, 10, 15)]
    return {
        "default": tune(lambda X, _: default(X), roofs),
        "RANSAC": tune(lambda X, _, **s: rivals.sequential_ransac(X, **s), roofs, grid(tolerance=TOLERANCES)),
        "region growing": tune(
            lambda X, _, **s: rivals.region_growing(X, **s),
            roofs,
            grid(tolerance=TOLERANCES[1:], angle=(10, 20, 35)),
        ),
        "default, count given": tune(default, roofs),
        "published, count given": tune(published, roofs, paths),
    }


def run(plan: Plan) -> Section:
    sets = _generated(plan) if plan.roofs is None else _read(plan.roofs)
    results = {name: _contest(roofs) for name, roofs in sets.items()}
    rows: list[dict[str, object]] = [
        {"set": name, "roofs": len(sets[name]), **row} for name, row in results.items()
    ]
    source = "Generated houses with walls" if plan.roofs is None else f"The roofs in `{plan.roofs.name}`"
    setup = (
        f"{source}. Each method but the default gets the best single setting for each set. "
        "A point of a face that is called clutter counts as misclustered."
    )
    panels = [[Panel(m, sets[name][0][0], o.labels) for m, o in row.items()] for name, row in results.items()]
    return Section("Roofs", setup, rows, figure=gallery(panels))
