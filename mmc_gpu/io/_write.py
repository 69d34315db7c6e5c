"""From labels to a file of any supported kind."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Sequence
from io import TextIOWrapper
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mmc_gpu._colors import label_colors
from mmc_gpu.io._columns import LABEL
from mmc_gpu.io._las import CHUNK, LAS_SUFFIXES
from mmc_gpu.io._las_file import open_las
from mmc_gpu.io._las_new import Grid, create_las
from mmc_gpu.io._las_output import check_copy, copy_las
from mmc_gpu.io._las_waveforms import check_waveforms, copy_waveforms
from mmc_gpu.io._read import PARQUET_SUFFIXES, is_parquet
from mmc_gpu.io._safety import FileError, check_writable, reading, replacing
from mmc_gpu.io._source import with_own_heights

SPATIAL_SUFFIXES = (*LAS_SUFFIXES, ".ply")
SUFFIXES = (*SPATIAL_SUFFIXES, ".csv", *PARQUET_SUFFIXES, ".npy")
EXTRAS = ("Probability", "Residual", "NormalX", "NormalY", "NormalZ")  # the normals as PDAL names them
PLY_NAMES = {"NormalX": "nx", "NormalY": "ny", "NormalZ": "nz"}
PLY_TYPES = {"float64": "double", "float32": "float", "int32": "int", "uint8": "uchar"}
CSV_CELLS = 1_000_000  # turned into Python numbers at a time


def write_labels(
    path: str | PathLike[str],
    points: np.ndarray,
    labels: np.ndarray,
    *,
    source: str | PathLike[str] | None = None,
    color: bool = False,
    probabilities: np.ndarray | None = None,
    residuals: np.ndarray | None = None,
    normals: np.ndarray | None = None,
    levels: np.ndarray | None = None,
    exemplars: np.ndarray | None = None,
    duplicates: np.ndarray | None = None,
) -> None:
    """Write points (n, d) with their labels (n,) as LAS, LAZ, PLY, CSV or Parquet, or labels alone as NPY.

    `source` is the file that the points were read from. If it and `path` are LAS or LAZ, the output is a
    copy of it, bit for bit, plus the dimension `ClusterID`. If both are Parquet, all its columns are kept.
    Other tables get its heights in its own unit. `color` also paints each cluster in RGB. A model's
    `probabilities_`, `residuals_` and `normals_` may be added as float32 dimensions, and to Parquet its
    `levels_`, `exemplars_` and `duplicates_`. An existing file is replaced only once the new one is complete.

    >>> write_labels("out.laz", X, labels, source="tile.laz")  # doctest: +SKIP
    """
    path, source = Path(path), Path(source) if source else None
    points, labels = np.asarray(points, np.float64), np.asarray(labels, np.int32)
    if points.ndim != 2 or labels.shape != points.shape[:1]:
        raise ValueError(f"Expected points (n, d) and labels (n,), got {points.shape} and {labels.shape}.")
    extras = _extras(points, probabilities, residuals, normals)
    check_output(path, source, color=color, extras=tuple(extras), dimensions=points.shape[1])
    suffix = path.suffix.lower()
    themes = _themes(len(labels), levels, exemplars, duplicates)
    if is_parquet(path):
        results = {LABEL: labels} | {f"Cluster{name}": each for name, each in (extras | themes).items()}
        _write_parquet(path, source, points, results)
        return
    if themes:
        raise FileError(f"{path}: cannot hold levels, exemplars or duplicates. Write .parquet.")
    if source and _is_copy(path, source):
        _write_copy(path, source, labels, color, extras)
        return
    if source and suffix != ".npy":
        points = with_own_heights(points, source)
    with replacing(path) as stream:
        if suffix in LAS_SUFFIXES:
            create_las(path, stream, points, labels, compress=suffix == ".laz", color=color, extras=extras)
        elif suffix == ".ply":
            columns = _columns(np.pad(points, ((0, 0), (0, 3 - points.shape[1]))), labels, color)
            _write_ply(
                stream, columns | {PLY_NAMES.get(name, name): values for name, values in extras.items()}
            )
        elif suffix == ".csv":
            write_csv(stream, _columns(points, labels, color) | extras)
        else:
            np.save(stream, labels)


def _extras(
    points: np.ndarray,
    probabilities: np.ndarray | None,
    residuals: np.ndarray | None,
    normals: np.ndarray | None,
) -> dict[str, np.ndarray]:
    extras = {
        name: values
        for name, values in zip(EXTRAS, (probabilities, residuals), strict=False)
        if values is not None
    }
    if normals is not None:
        if np.shape(normals) != points.shape or points.shape[1] > 3:
            raise ValueError(
                f"Expected normals of shape {points.shape} in at most 3 axes, got {np.shape(normals)}."
            )
        extras |= zip(EXTRAS[2:], np.pad(normals, ((0, 0), (0, 3 - points.shape[1]))).T, strict=True)
    if wrong := [name for name, values in extras.items() if np.shape(values) != points.shape[:1]]:
        raise ValueError(f"Expected one {wrong[0].lower()} for each of the {len(points):,} points.")
    return {name: np.asarray(values, np.float32) for name, values in extras.items()}


def _themes(
    n: int, levels: np.ndarray | None, exemplars: np.ndarray | None, duplicates: np.ndarray | None
) -> dict[str, np.ndarray]:
    themes = {f"Level{at}": level for at, level in enumerate(() if levels is None else np.asarray(levels))}
    if exemplars is not None:
        themes["Exemplar"] = np.isin(np.arange(n), exemplars)
    if duplicates is not None:
        themes["Duplicate"] = np.asarray(duplicates)
    if wrong := [name for name, values in themes.items() if values.shape != (n,)]:
        raise ValueError(
            f"Expected one {wrong[0].lower().rstrip('0123456789')} for each of the {n:,} points."
        )
    return themes


def check_output(
    path: Path, source: Path | None, *, color: bool, extras: Sequence[str] = (), dimensions: int = 3
) -> None:
    """Refuse an output that cannot be written, cannot hold the points, or would cost the input anything."""
    check_writable(path, SUFFIXES)
    is_copy = source is not None and _is_copy(path, source)
    if is_parquet(path) and color:
        raise FileError(f"{path}: holds no colour. Write .laz, .las, .ply or .csv.")
    if source and is_parquet(path) and is_parquet(source):
        from mmc_gpu.io._parquet_output import check_source

        return check_source(source, same_file(path, source))
    if source and same_file(path, source) and (color or not is_copy):
        raise FileError(f"{path}: is the input, and some of its data would be lost. Choose another name.")
    if (color or extras) and path.suffix.lower() == ".npy":
        missing = "colour" if color else "extra dimensions"
        raise FileError(f"{path}: holds labels alone, with no {missing}. Write .laz, .las, .ply or .csv.")
    if source and is_copy:
        check_copy(source, color=color, extras=extras, in_place=same_file(path, source))
        check_waveforms(source, path)
    elif dimensions > 3 and path.suffix.lower() in SPATIAL_SUFFIXES:
        raise FileError(
            f"{path}: cannot hold points of {dimensions} dimensions. Write .parquet, .npy or .csv."
        )


def count_withheld(path: Path, source: Path, points: np.ndarray) -> int:
    """How many points with coordinates a new LAS or LAZ cannot place. Raises if it cannot hold the cloud."""
    if path.suffix.lower() not in LAS_SUFFIXES or _is_copy(path, source):
        return 0
    return int((np.isfinite(points).all(axis=1) & ~Grid.around(points, path).held.all(axis=1)).sum())


def same_file(first: Path, second: Path) -> bool:
    return (
        first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()
    )


def _write_parquet(
    path: Path, source: Path | None, points: np.ndarray, results: dict[str, np.ndarray]
) -> None:
    from mmc_gpu.io._parquet_output import copy_parquet, create_parquet

    with replacing(path) as stream:
        if source and is_parquet(source):
            return copy_parquet(source, stream, results)
        points = with_own_heights(points, source) if source else points
        axes = dict(zip("xyz", points.T, strict=False)) if points.shape[1] <= 3 else {"embedding": points}
        create_parquet(stream, axes, results)


def _is_copy(path: Path, source: Path) -> bool:
    return path.suffix.lower() in LAS_SUFFIXES and source.suffix.lower() in LAS_SUFFIXES


def _write_copy(
    path: Path, source: Path, labels: np.ndarray, color: bool, extras: dict[str, np.ndarray]
) -> None:
    with reading(source), open_las(source) as las:
        points = las.header.point_count
    if points != len(labels):
        raise FileError(f"{source}: holds {points:,} points, but there are {len(labels):,} labels.")
    with replacing(path) as stream:
        copy_las(
            source,
            stream,
            lambda row: labels[row:][:CHUNK],
            compress=path.suffix.lower() == ".laz",
            color=color,
            extras=extras,
            keep_index=same_file(path, source) or path.name.lower().endswith(".copc.laz"),
        )
        copy_waveforms(source, path)


def axis_names(vectors: np.ndarray) -> Iterable[str]:
    width = vectors.shape[1]
    return "xyz"[:width] if width <= 3 else [f"x{axis}" for axis in range(1, width + 1)]


def _columns(points: np.ndarray, labels: np.ndarray, color: bool) -> dict[str, np.ndarray]:
    columns = dict(zip(axis_names(points), points.T, strict=True))
    if color:
        columns |= zip(("red", "green", "blue"), label_colors(labels).T, strict=True)
    return columns | {LABEL: labels}


def _write_ply(stream: BinaryIO, columns: dict[str, np.ndarray]) -> None:
    layout = [(name, values.dtype.newbyteorder("<")) for name, values in columns.items()]
    records = np.rec.fromarrays(list(columns.values()), dtype=layout)
    properties = [f"property {PLY_TYPES[values.dtype.name]} {name}" for name, values in columns.items()]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(records)}", *properties]
    stream.write("\n".join([*header, "end_header\n"]).encode())
    stream.write(records.data)


def write_csv(stream: BinaryIO, columns: dict[str, np.ndarray]) -> None:
    text = TextIOWrapper(stream, encoding="ascii", newline="")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    step = max(1, CSV_CELLS // len(columns))
    for start in range(0, len(next(iter(columns.values()))), step):
        writer.writerows(zip(*(values[start:][:step].tolist() for values in columns.values()), strict=True))
    text.detach()
