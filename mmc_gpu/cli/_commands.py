"""What each command does. Progress goes to stderr and the summary to stdout."""

from __future__ import annotations

import sys
import time
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import numpy as np

import mmc_gpu
from mmc_gpu import datasets
from mmc_gpu._backends.select import describe, select_backend
from mmc_gpu._plot import PICTURE_SUFFIXES, plot
from mmc_gpu.io import FileError, write_labels, write_segments
from mmc_gpu.io._crs import coordinate_system
from mmc_gpu.io._las_file import open_las
from mmc_gpu.io._read import read_table
from mmc_gpu.io._safety import check_writable
from mmc_gpu.io._table import Request, Table
from mmc_gpu.io._write import check_output, count_withheld, same_file

MODEL_OPTIONS = (
    *("n_clusters", "min_cluster_size", "device", "metric", "affinity", "neighbors", "laplacian"),
    *("k_plus", "k_minus", "kappa", "alpha", "tolerance", "max_gap", "dimensions", "n_neighbors"),
)


def info(arguments: Namespace) -> None:
    _print_summary(describe())


def demo(arguments: Namespace) -> None:
    check_writable(arguments.plot, PICTURE_SUFFIXES)
    X, y = datasets.make(
        arguments.scene, arguments.points, noise=arguments.noise, random_state=arguments.seed
    )
    model = mmc_gpu.MultiManifoldClustering(int(y.max()) + 1, **_model_options(arguments))
    start = time.perf_counter()
    labels = model.fit_predict(X)
    seconds = time.perf_counter() - start
    plot(X, labels, arguments.plot)
    _print_summary(
        {
            "scene": arguments.scene,
            "points": len(X),
            "clusters": int(model.n_clusters_),
            "accuracy": f"{datasets.accuracy(y, labels):.2%}",
            "device": model.device_,
            "time": f"{seconds:.2f} s",
            "wrote": arguments.plot,
        }
    )


def cluster_file(arguments: Namespace) -> None:
    start, (source,) = time.perf_counter(), arguments.inputs
    _check_before_work(arguments)
    _announce("read", arguments)
    table = read_table(
        source, Request(arguments.columns, arguments.classes, arguments.cartesian, arguments.decimal)
    )
    check_output(arguments.output, source, color=arguments.color, dimensions=table.points.shape[1])
    located = np.isfinite(table.points).all(axis=1)
    used = located & table.wanted
    if not used.any():
        raise FileError(f"{source}: no point is left to cluster. Check --classes and --columns.")
    withheld = count_withheld(arguments.output, source, table.points)
    model = mmc_gpu.MultiManifoldClustering(**_model_options(arguments))
    labels = np.full(len(used), -1, np.int32)
    labels[used] = model.fit_predict(table.points if used.all() else table.points[used])
    _announce("write", arguments)
    _write_results(arguments, table, labels, model)
    _print_summary(
        {
            "points": f"{len(labels):,} in {table.points.shape[1]} dimensions",
            "heights": table.heights and f"converted from {table.heights.conversion}",
            "no coordinates": int((~located).sum()) or None,
            "left out": int((located & ~used).sum()) or None,
            "withheld": f"{withheld:,} too far from the rest for LAS to hold" if withheld else None,
            "clusters": int(model.n_clusters_),
            "clutter": int((labels[used] < 0).sum()),
            "settings": ", ".join(f"{name}={_brief(value)}" for name, value in model.settings_.items()),
            "device": model.device_,
            "time": f"{time.perf_counter() - start:.1f} s",
            "wrote": ", ".join(
                map(str, filter(None, [arguments.output, arguments.segments, arguments.plot]))
            ),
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
        **_model_options(arguments),
    )
    with open_las(arguments.inputs[0]) as las:  # the files agree in their units
        system = coordinate_system(las)
    _print_summary(
        {
            "points": summary.points,
            "heights": f"converted from {system.conversion}" if system.height_factor != 1 else None,
            "left out": summary.left_out or None,
            "clusters": summary.clusters,
            "clutter": summary.clutter,
            "pieces": f"{summary.pieces:,} of about {summary.piece_size:,} points or fewer",
            "device": summary.device,
            "time": f"{time.perf_counter() - start:.1f} s",
            "wrote": f"{arguments.output} ({len(arguments.inputs):,} files)",
        }
    )


def _check_before_work(arguments: Namespace) -> None:
    (source,) = arguments.inputs
    check_output(arguments.output, source, color=arguments.color)
    extras = [(arguments.plot, PICTURE_SUFFIXES), (arguments.segments, (".csv",))]
    for path, suffixes in extras:
        if path:
            check_writable(path, suffixes)
            if same_file(path, source) or same_file(path, arguments.output):
                raise FileError(f"{path}: is already the input or the output. Choose another name.")
    with select_backend(arguments.device):  # raises if the device is missing
        pass


def _write_results(arguments: Namespace, table: Table, labels: np.ndarray, model: Any) -> None:
    write_labels(arguments.output, table.points, labels, source=arguments.inputs[0], color=arguments.color)
    if arguments.segments:
        segments = model.segments_.copy()
        if table.heights:
            segments["centroid"][:, table.heights.column] /= table.heights.factor
        write_segments(arguments.segments, segments)
    if arguments.plot:
        plot(table.points, labels, arguments.plot)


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
