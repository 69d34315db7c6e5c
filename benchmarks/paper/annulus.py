"""The annulus against the full ball."""

from __future__ import annotations

from benchmarks.paper.figures import Panel, gallery
from benchmarks.paper.graph_tools import count_edges
from benchmarks.paper.methods import Plan, counts, default, describe, path_graph, published, tune
from benchmarks.paper.report import Claim, Section, percent
from benchmarks.paper.scenes import spheres

POINTS, DISTANCE = 12_000, 0.6


def run(plan: Plan) -> Section:
    draws = plan.draws(spheres, POINTS, DISTANCE)
    X, y = draws[0]
    hops = (20,) if plan.quick else (20, 30)
    settings = [counts(120, kappa, alpha) for kappa in hops for alpha in (7, 9, 12)]
    annulus = tune(published, draws, settings)
    ball = tune(published, draws, [annulus.setting | {"k_minus": 0}])
    outcomes = {
        "annulus, tuned": annulus,
        "ball, the annulus's setting": ball,
        "ball, tuned": tune(published, draws, [setting | {"k_minus": 0} for setting in settings]),
    }
    edges = {name: count_edges(path_graph(X, **outcome.setting), y) for name, outcome in outcomes.items()}
    rows: list[dict[str, object]] = [
        {"graph": name, "misclustered": outcome, "k+, k−, κ, α": describe(outcome.setting)}
        | edges[name].cells()
        | {"false share": percent(edges[name].false_share)}
        for name, outcome in outcomes.items()
    ]
    outcomes["default"] = tune(default, draws)
    rows.append({"graph": "default", "misclustered": outcomes["default"]})
    ring_edges, ball_edges, _ = edges.values()
    checks = {
        "the annulus recovers the spheres": annulus.recovered,
        "the ball with the same setting does not": not ball.recovered,
        "the annulus has the smaller share of false edges": ring_edges.false_share < ball_edges.false_share,
    }
    setup = f"{POINTS:,} points on two unit spheres whose centres are {DISTANCE} apart."
    panels = [Panel(name, X[:, [2, 0, 1]], outcome.labels) for name, outcome in outcomes.items()]
    claim = Claim("The annulus does better than the full ball", checks)
    return Section("Annulus and ball", setup, rows, [claim], gallery([panels]))
