"""The files that one input gives: whether they can be written, and then what goes into each."""

from __future__ import annotations

from argparse import Namespace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from mmc_gpu._objects.inventory import box_bases
from mmc_gpu._plot import check_picture, plot
from mmc_gpu.io import FileError, write_labels
from mmc_gpu.io._las_output import Additions
from mmc_gpu.io._outlines import check_outlines, write_outline_parts
from mmc_gpu.io._read import is_parquet
from mmc_gpu.io._safety import check_writable
from mmc_gpu.io._segments import with_heights_over, write_table
from mmc_gpu.io._table import Table, Z
from mmc_gpu.io._write import EXTRAS, check_output, same_file, scene_dimensions

# What a row that was not used gets.
MISSING: dict[str, np.generic] = {
    **dict.fromkeys(("residuals", "normals", "heights"), np.float32(np.nan)),
    **dict.fromkeys(("objects", "levels", "duplicates"), np.int32(-1)),
    "probabilities": np.float32(0),
    "ground": np.False_,
}


def reports(arguments: Namespace) -> list[Path]:
    """The files beside the output."""
    return list(
        filter(None, (arguments.segments, arguments.object_table, arguments.outlines, arguments.plot))
    )


def check_names(arguments: Namespace) -> None:
    """Before the input is read."""
    (source,) = arguments.inputs
    check_output(arguments.output, source, _additions(arguments))
    if arguments.plot:
        check_picture(arguments.plot)
    for path, suffix in (
        (arguments.segments, ".csv"),
        (arguments.object_table, ".csv"),
        (arguments.outlines, ".gpkg"),
    ):
        if path:
            check_writable(path, [suffix])
    for path in reports(arguments):
        if same_file(path, source) or same_file(path, arguments.output):
            raise FileError(f"{path}: is already the input or the output. Choose another name.")
    for first, second in combinations(reports(arguments), 2):
        if same_file(first, second):
            raise FileError(f"{second}: is named for two tables. Choose another name for one.")


def check_for_table(arguments: Namespace, table: Table) -> None:
    (source,), d = arguments.inputs, table.points.shape[1]
    check_output(arguments.output, source, _additions(arguments), dimensions=d)
    if arguments.ground and d != 3:
        raise FileError(
            f"{source}: the ground and objects need points in three dimensions, and these have {d}."
        )
    if arguments.ground and table.heights and table.heights.column != Z:
        raise FileError(f"{source}: the ground and objects need z as the last of --columns.")
    if arguments.outlines and d not in (2, 3):
        raise FileError(f"{source}: outlines need points in two or three dimensions, and these have {d}.")
    if arguments.outlines:
        check_outlines(arguments.outlines, table.system, arguments.objects)


def write(arguments: Namespace, table: Table, used: np.ndarray, labels: np.ndarray, model: Any) -> None:
    (source,), points, heights = arguments.inputs, table.points, table.heights
    results = _by_row(_attributes(arguments, points.shape[1], model), used, model)
    options: dict[str, Any] = {"source": source, "color": arguments.color, "classify": arguments.classify}
    write_labels(arguments.output, points, labels, **options, **results)
    for path, name in (arguments.segments, "segments_"), (arguments.object_table, "object_table_"):
        if path:
            records = getattr(model, name)
            if heights and table.system.height_factor == 1:  # z was chosen among other columns
                records = with_heights_over(records, heights.column, heights.factor)
            write_table(path, records, table.system)
    outlines = model.outlines_ if arguments.outlines else None
    objects = model.object_table_ if arguments.outlines and arguments.objects else None
    if arguments.outlines:
        write_outline_parts(arguments.outlines, [(model.segments_, model.outlines_)], table.system, objects)
    if arguments.plot:
        shown, names = results.get("objects", labels), _names(source, points.shape[1], used, model)
        outlines = outlines if objects is None else box_bases(objects)
        plot(points, shown, arguments.plot, outlines, names=names, ground=results.get("ground"))


def _additions(arguments: Namespace) -> Additions:
    extras = EXTRAS * arguments.extra_dims + scene_dimensions(arguments.ground, arguments.objects)
    return Additions(extras, arguments.color, arguments.classify)


def _attributes(arguments: Namespace, d: int, model: Any) -> list[str]:
    """Those that are written beside the labels."""
    names = ["probabilities", "residuals", "normals"][: 3 if d <= 3 else 2] * arguments.extra_dims
    if is_parquet(arguments.output):
        is_scan = model.settings_["model"] != "neighbors" and d <= 3
        names += ["probabilities", *(() if is_scan else ("levels", "duplicates", "exemplars"))]
    return names + ["ground", "heights"] * arguments.ground + ["objects"] * arguments.objects


def _by_row(names: list[str], used: np.ndarray, model: Any) -> dict[str, Any]:
    results = {}
    for name in names:
        values = getattr(model, f"{name}_")
        if name == "exemplars":
            results[name] = np.flatnonzero(used)[values[values >= 0]]
        else:
            values = values.T if name == "levels" else values
            rows = np.full((len(used), *values.shape[1:]), MISSING[name])
            rows[used] = values
            results[name] = rows.T if name == "levels" else rows
    return results


def _names(source: Path, d: int, used: np.ndarray, model: Any) -> list[str] | None:
    """For a picture of embeddings, the text of each cluster's most typical row."""
    if d <= 3 or not is_parquet(source):
        return None
    from mmc_gpu.io._parquet_output import texts_of

    return texts_of(source, np.flatnonzero(used)[model.exemplars_[:, 0]])
