"""What each command does. Progress goes to stderr and the summary to stdout."""

from __future__ import annotations

import sys
import time
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import mmc_gpu
from mmc_gpu import datasets
from mmc_gpu._backends.select import describe, select_backend
from mmc_gpu._plot import can_draw, check_picture, plot
from mmc_gpu.cli import _results
from mmc_gpu.io import FileError
from mmc_gpu.io._read import read_table
from mmc_gpu.io._source import system_of
from mmc_gpu.io._table import Request, Table
from mmc_gpu.io._write import count_withheld

DEMO_PICTURE = Path("mmc-gpu-demo.png")
MODEL_OPTIONS = (
    *("n_clusters", "min_cluster_size", "device", "metric", "affinity", "neighbors", "laplacian"),
    *("k_plus", "k_minus", "kappa", "alpha", "tolerance", "max_gap", "dimensions", "n_neighbors"),
)


def info(arguments: Namespace) -> None:
    _print_summary(describe())


def demo(arguments: Namespace) -> None:
    picture = arguments.plot or (DEMO_PICTURE if can_draw() else None)
    if picture:
        check_picture(picture)
    is_town = arguments.scene == "town"
    if is_town:
        X, y = datasets.town(arguments.points, random_state=arguments.seed)
        X = X + np.random.default_rng(arguments.seed).normal(0, arguments.noise, X.shape)
    else:
        X, y = datasets.make(
            arguments.scene, arguments.points, noise=arguments.noise, random_state=arguments.seed
        )
    model = mmc_gpu.MultiManifoldClustering(
        None if is_town else int(y.max()) + 1, **_model_options(arguments)
    )
    first = _seconds_to_fit(model, X)
    warm, labels = _seconds_to_fit(model.set_params(verbose=False), X), model.labels_
    if picture:
        plot(X, labels, picture, model.outlines_ if is_town else None)
    _print_summary(
        {
            "scene": arguments.scene,
            "points": len(X),
            "clusters": int(model.n_clusters_),
            "accuracy": f"{datasets.accuracy(y, labels):.2%}",
            "device": model.device_,
            "time": f"{warm:.2f} s",
            "start-up": f"{max(first - warm, 0):.1f} s to compile or load the kernels",
            "wrote": picture or "no picture, which needs the 'plot' extra",
        }
    )


def _seconds_to_fit(model: Any, X: np.ndarray) -> float:
    start = time.perf_counter()
    model.fit(X)
    return time.perf_counter() - start


def cluster_file(arguments: Namespace) -> None:
    start, (source,) = time.perf_counter(), arguments.inputs
    model = mmc_gpu.MultiManifoldClustering(**_model_options(arguments))
    model._checked_options()
    _results.check_names(arguments)
    with select_backend(arguments.device):  # raises if the device is missing
        pass
    _announce("read", arguments)
    table = read_table(
        source, Request(arguments.columns, arguments.classes, arguments.cartesian, arguments.decimal)
    )
    _results.check_for_table(arguments, table)
    located = np.isfinite(table.points).all(axis=1)
    used = located & table.wanted
    if not used.any():
        raise FileError(f"{source}: no point is left to cluster. Check --classes and --columns.")
    withheld = count_withheld(arguments.output, source, table.points)
    labels = np.full(len(used), -1, np.int32)
    weights = _read_weights(arguments, table)[used] if arguments.weights else None
    labels[used] = model.fit_predict(
        table.points if used.all() else table.points[used], sample_weight=weights
    )
    _announce("write", arguments)
    _results.write(arguments, table, used, labels, model)
    _print_summary(
        {
            "points": f"{len(labels):,} in {table.points.shape[1]} dimensions",
            "heights": table.heights and f"converted from {table.heights.conversion}",
            "no coordinates": int((~located).sum()) or None,
            "left out": int((located & ~used).sum()) or None,
            "withheld": f"{withheld:,} too far from the rest for LAS to hold" if withheld else None,
            "clusters": int(model.n_clusters_),
            "clutter": int((labels[used] < 0).sum()),
            "ground": int(model.ground_.sum()) if arguments.ground else None,
            "objects": int(model.objects_.max()) + 1 if arguments.objects else None,
            "settings": ", ".join(f"{name}={_brief(value)}" for name, value in model.settings_.items()),
            "device": model.device_,
            "time": f"{time.perf_counter() - start:.1f} s",
            "wrote": _listed(arguments.output, *_results.reports(arguments)),
        }
    )


def cluster_survey(arguments: Namespace) -> None:
    from mmc_gpu import distributed

    start = time.perf_counter()
    local = distributed.LocalWorkers(arguments.workers, arguments.worker_memory)
    summary = distributed.cluster_files(
        arguments.inputs,
        arguments.output,
        client=arguments.scheduler or local,
        piece_size=arguments.piece_size,
        classes=arguments.classes,
        cartesian=arguments.cartesian,
        color=arguments.color,
        segments=arguments.segments,
        outlines=arguments.outlines,
        ground=arguments.ground,
        classify=arguments.classify,
        objects=arguments.objects,
        object_table=arguments.object_table,
        **_model_options(arguments),
    )
    files = f"{arguments.output} ({len(arguments.inputs):,} files)"
    system = system_of(arguments.inputs[0])  # the files agree in their units
    _print_summary(
        {
            "points": summary.points,
            "heights": f"converted from {system.conversion}" if system.height_factor != 1 else None,
            "left out": summary.left_out or None,
            "clusters": summary.clusters,
            "clutter": summary.clutter,
            "ground": summary.ground,
            "objects": summary.objects,
            "pieces": f"{summary.pieces:,} of about {summary.piece_size:,} points or fewer",
            "device": summary.device,
            "time": f"{time.perf_counter() - start:.1f} s",
            "wrote": _listed(files, *_results.reports(arguments)),
        }
    )


def _read_weights(arguments: Namespace, table: Table) -> np.ndarray:
    (source,), points = arguments.inputs, table.points
    weights = read_table(source, Request(arguments.weights, cartesian=True, decimal=arguments.decimal)).points
    if weights.shape != (len(points), 1):
        raise FileError(f"{source}: --weights must name one column with a number for each row.")
    if not arguments.columns and (points == weights).all(axis=0).any():
        raise FileError(f"{source}: the weights were taken for a coordinate too. Name those with --columns.")
    return weights[:, 0]


def _listed(*outputs: object) -> str:
    return ", ".join(str(output) for output in outputs if output)


def _model_options(arguments: Namespace) -> dict[str, Any]:
    """Options that were not given keep the estimator's defaults."""
    given = {name: value for name in MODEL_OPTIONS if (value := getattr(arguments, name, None)) is not None}
    return given | {"random_state": arguments.seed, "verbose": _shows_progress(arguments)}


def _shows_progress(arguments: Namespace) -> bool:
    return sys.stderr.isatty() if arguments.progress is None else arguments.progress


def _announce(stage: str, arguments: Namespace) -> None:
    if _shows_progress(arguments):
        print(f"{stage} ...", file=sys.stderr, flush=True)


def _brief(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _print_summary(facts: Mapping[str, object]) -> None:
    shown = {name: value for name, value in facts.items() if value is not None}
    width = max(map(len, shown))
    for name, value in shown.items():
        print(f"{name:<{width}}  {f'{value:,}' if isinstance(value, int) else value}")
