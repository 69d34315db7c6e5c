"""The grammar of the command line."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from mmc_gpu import datasets
from mmc_gpu._backends.select import DEVICES
from mmc_gpu.cli import _commands

NEEDS_TILED = ("piece_size", "workers", "worker_memory")
NEEDS_ONE_FILE = ("plot", "extra_dims", "columns", "decimal", "weights")
NEEDS_PLACES = ("outlines", "ground")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="mmc-gpu", description="Cluster points into the curves and surfaces they lie on."
    )
    commands = parser.add_subparsers(required=True, dest="command")
    cluster = commands.add_parser("cluster", help="label the points of a file, or of a whole survey")
    _cluster_arguments(cluster)
    _demo_arguments(commands.add_parser("demo", help="cluster a generated scene and save a picture"))
    commands.add_parser("info", help="show the hardware and libraries found").set_defaults(run=_commands.info)
    arguments = parser.parse_args(argv)
    if arguments.command == "cluster":
        arguments.tiled |= arguments.scheduler is not None
        arguments.objects |= arguments.object_table is not None
        arguments.ground |= arguments.objects or arguments.classify
        if problem := _conflict(arguments):
            cluster.exit(2, f"mmc-gpu: {problem}\n")
        arguments.run = _commands.cluster_survey if arguments.tiled else _commands.cluster_file
    return arguments


def _conflict(arguments: argparse.Namespace) -> str | None:
    def given(names: Sequence[str]) -> str:
        return ", ".join(f"--{name.replace('_', '-')}" for name in names if getattr(arguments, name))

    if not arguments.tiled and len(arguments.inputs) > 1:
        return "several inputs are clustered as one survey: add --tiled, and give -o a folder."
    if not arguments.tiled and given(NEEDS_TILED):
        return f"{given(NEEDS_TILED)} can only be used with --tiled."
    if arguments.tiled and given(NEEDS_ONE_FILE):
        return f"{given(NEEDS_ONE_FILE)} cannot be used with --tiled."
    if given(NEEDS_PLACES) and arguments.metric == "cosine":
        return f"{given(NEEDS_PLACES)} cannot be used with --metric cosine, which moves the points."
    if arguments.scheduler and (arguments.workers or arguments.worker_memory):
        return (
            "--workers and --worker-memory size a local cluster; with --scheduler, the workers exist already."
        )
    return None


def count(text: str) -> int:
    """A positive integer, which may be written 2e6."""
    value = float(text)
    if value < 1 or not value.is_integer():
        raise ValueError(text)
    return int(value)


def integers(text: str) -> list[int]:
    return [int(item) for item in text.split(",")]


def _common_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", choices=DEVICES, default="auto", help="where to run (default: a GPU if there is one)")
    add("--seed", type=int, default=0, help="the same seed gives the same labels (default: 0)")
    add(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="report each stage (default: on a terminal)",
    )


def _demo_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--scene",
        choices=[*datasets.NAMES, "town"],
        default="two_spheres",
        metavar="NAME",
        help="one of: %(choices)s",
    )
    add("--points", type=count, default=100_000, metavar="N", help="default: %(default)s")
    add(
        "--noise", type=float, default=0.0, help="standard deviation; all but the town are a few units across"
    )
    add("--plot", type=Path, metavar="FILE", help=f"default: {_commands.DEMO_PICTURE}")
    _common_arguments(parser)
    parser.set_defaults(run=_commands.demo)


def _cluster_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="LAS, LAZ, E57, PTX, PLY, PCD, BIN, text, Parquet, NPY or NPZ",
    )
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="LAS, LAZ, PLY, CSV, Parquet or NPY; a folder with --tiled",
    )
    add(
        "-k", "--n-clusters", type=count, metavar="N", help="default: found from the data, with clutter as -1"
    )
    _common_arguments(parser)

    add = parser.add_argument_group("input").add_argument
    add("--classes", type=integers, metavar="2,6", help="cluster only these LAS classes; the rest get -1")
    add("--columns", metavar="LIST", help="the coordinates, by name or number: x,y or 2-385 or all")
    add("--weights", metavar="COLUMN", help="how many times each row counts, by name or number")
    add("--decimal", choices=("point", "comma"), help="the decimal mark of text, where 1,610 could be either")
    add("--cartesian", action="store_true", help="accept coordinates that seem to be in degrees")

    add = parser.add_argument_group("output").add_argument
    add("--color", action="store_true", help="also paint each cluster in RGB, over any existing colour")
    add("--plot", type=Path, metavar="FILE.png", help="save a picture")
    add("--segments", type=Path, metavar="FILE.csv", help="save each cluster's shape and measures")
    add("--outlines", type=Path, metavar="FILE.gpkg", help="save them with a 3-D polygon or line for each")
    add(
        "--extra-dims",
        action="store_true",
        help="add each point's probability, residual and normal to the output",
    )

    add = parser.add_argument_group("ground and objects (scans with z up)").add_argument
    add("--ground", action="store_true", help="add Ground and HeightAboveGround to the output")
    add(
        "--classify",
        action="store_true",
        help="also give the ground the LAS class 2, and take it from the rest",
    )
    add("--objects", action="store_true", help="also add an ObjectID for each building, car, pole or tree")
    add("--object-table", type=Path, metavar="FILE.csv", help="also save each object's place, box and height")

    add = parser.add_argument_group("method (by default chosen from the data)").add_argument
    add("--min-cluster-size", type=count, metavar="N", help="without -k, no cluster has fewer points")
    add("--tolerance", type=float, metavar="LENGTH", help="relief and steps smaller than this are noise")
    add("--max-gap", type=float, metavar="LENGTH", help="without -k, no cluster spans a wider gap")
    add("--dimensions", type=integers, metavar="1,2", help="1 looks only for curves, 2 only for surfaces")
    add("--metric", choices=("euclidean", "cosine"), help="cosine suits embeddings")
    add(
        "--affinity",
        choices=("tangent", "path", "neighbors"),
        help="path is the paper's method as published; neighbors ignores tangents",
    )
    add("--n-neighbors", type=count, metavar="N", help="for --affinity neighbors")
    add("--neighbors", choices=("auto", "exact", "faiss"), help="the neighbour search")
    add("--laplacian", choices=("normalized", "unnormalized"))
    add("--k-plus", type=count, metavar="N", help="outer edge of the annulus, in neighbours")
    add("--k-minus", type=int, metavar="N", help="inner edge of the annulus, in neighbours")
    add("--kappa", type=count, metavar="N", help="length of a hop, in neighbours")
    add("--alpha", type=float, metavar="DEGREES", help="largest angle between a hop and the chord")

    add = parser.add_argument_group("surveys larger than memory (LAS and LAZ)").add_argument
    add("--tiled", action="store_true", help="cluster all inputs together, piece by piece, on Dask")
    add("--piece-size", type=count, metavar="POINTS", help="default: from the workers' memory")
    add("--workers", type=count, metavar="N", help="of the local cluster (default: one per GPU or core)")
    add("--worker-memory", metavar="SIZE", help="such as 8GiB (default: an equal share of this machine's)")
    add(
        "--scheduler", metavar="ADDRESS", help="use this Dask cluster instead of a local one; implies --tiled"
    )
