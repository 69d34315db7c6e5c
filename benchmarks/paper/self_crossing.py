"""A curve that crosses itself should be cut as if it did not."""

from __future__ import annotations

import numpy as np

from benchmarks.paper.figures import Panel, gallery
from benchmarks.paper.graph_tools import ball_graph
from benchmarks.paper.methods import Plan, counts, default, published, radii
from benchmarks.paper.report import Claim, Section
from benchmarks.rivals import graph_labels, neighbor_graph
from mmc_gpu import datasets

POINTS, CLUSTERS = 3000, 3  # two clusters would be two arcs on any graph
STRETCHES = 100  # each votes for one label, so that a few stray points make no arc


def arcs(X: np.ndarray, labels: np.ndarray) -> int:
    """How often the label changes on one trip along the curve (sin t, sin t cos t)."""
    along = np.argsort(np.arctan2(X[:, 0], X[:, 1] / X[:, 0]))
    votes = np.array([np.bincount(part).argmax() for part in np.array_split(labels[along], STRETCHES)])
    return int((votes != np.roll(votes, 1)).sum())


def run(plan: Plan) -> Section:
    X, _ = datasets.make("figure_eight", POINTS)
    rule = radii(X, **counts(120, 20, 15))
    found = {
        "published": published(X, CLUSTERS, **rule),
        "plain neighbours": graph_labels(neighbor_graph(X, 120), X, CLUSTERS),
        "plain ε-graph": graph_labels(ball_graph(X, rule["eps_plus"]), X, CLUSTERS),
        "default": default(X, CLUSTERS),
    }
    seen = {name: arcs(X, labels) for name, labels in found.items()}
    checks = {
        "each of the published method's clusters is one arc": seen["published"] == CLUSTERS,
        "that holds for neither plain graph": CLUSTERS
        not in (seen["plain neighbours"], seen["plain ε-graph"]),
    }
    setup = (
        f"{POINTS:,} points on a figure of eight, in {CLUSTERS} clusters, radius form, untuned. "
        f"A loop that does not cross itself falls into {CLUSTERS} arcs."
    )
    claim = Claim("A self-crossing curve is clustered as a simple one", checks)
    panels = [Panel(name, X, labels) for name, labels in found.items()]
    return Section("Self-crossing curve", setup, [{"": "arcs", **seen}], [claim], gallery([panels]))
