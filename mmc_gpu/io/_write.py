"""From labels to a file of any supported kind."""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mmc_gpu._colors import label_colors
from mmc_gpu.io._columns import GROUND, HEIGHT, LABEL, OBJECT
from mmc_gpu.io._las import LAS_SUFFIXES
from mmc_gpu.io._las_extra import type_of
from mmc_gpu.io._las_file import open_las
from mmc_gpu.io._las_new import Grid, create_las
from mmc_gpu.io._las_output import Additions, check_copy, copy_las, in_runs
from mmc_gpu.io._las_waveforms import check_waveforms, copy_waveforms
from mmc_gpu.io._read import PARQUET_SUFFIXES, is_parquet
from mmc_gpu.io._safety import FileError, check_writable, reading, replacing
from mmc_gpu.io._source import system_of, with_own_heights

SPATIAL_SUFFIXES = (*LAS_SUFFIXES, ".ply")
SUFFIXES = (*SPATIAL_SUFFIXES, ".csv", *PARQUET_SUFFIXES, ".npy")
EXTRAS = ("Probability", "Residual", "NormalX", "NormalY", "NormalZ")  # the normals as PDAL names them
PLY_NAMES = {"NormalX": "nx", "NormalY": "ny", "NormalZ": "nz"}
PLY_TYPES = {"float64": "double", "float32": "float", "int32": "int", "uint8": "uchar"}
CSV_CELLS = 1_000_000  # copied into columns at a time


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
    ground: np.ndarray | None = None,
    heights: np.ndarray | None = None,
    objects: np.ndarray | None = None,
    classify: bool = False,
    levels: np.ndarray | None = None,
    exemplars: np.ndarray | None = None,
    duplicates: np.ndarray | None = None,
) -> None:
    """Write points (n, d) with their labels (n,) as LAS, LAZ, PLY, CSV or Parquet, or labels alone as NPY.

    `source` is the file that the points were read from. If it and `path` are LAS or LAZ, the output is a
    copy of it, bit for bit, plus the dimension `ClusterID`. If both are Parquet, all its columns are kept.
    Other tables get its heights in its own unit. `color` also paints each cluster in RGB. A model's
    `probabilities_`, `residuals_`, `normals_`, `ground_`, `heights_` and `objects_` may be added, and to
    Parquet its `levels_`, `exemplars_` and `duplicates_`. `classify` also gives the ground the LAS class 2.
    An existing file is replaced only once the new one is complete.

    >>> write_labels("out.laz", X, labels, source="tile.laz")  # doctest: +SKIP
    """
    path, source = Path(path), Path(source) if source else None
    points, labels = np.asarray(points, np.float64), np.asarray(labels, np.int32)
    if points.ndim != 2 or labels.shape != points.shape[:1]:
        raise ValueError(f"Expected points (n, d) and labels (n,), got {points.shape} and {labels.shape}.")
    if heights is not None:
        heights = np.asarray(heights) / system_of(source).height_factor
    named = dict(zip(EXTRAS, (probabilities, residuals, *_components(normals, points)), strict=True))
    extras = _extras(len(points), named | {GROUND: ground, HEIGHT: heights, OBJECT: objects})
    additions = Additions(tuple(extras), color, classify)
    check_output(path, source, additions, dimensions=points.shape[1])
    suffix = path.suffix.lower()
    themes = _themes(len(labels), levels, exemplars, duplicates)
    if is_parquet(path):
        results = {LABEL: labels} | {f"Cluster{name}": each for name, each in (extras | themes).items()}
        _write_parquet(path, source, points, results)
        return
    if themes:
        raise FileError(f"{path}: cannot hold levels, exemplars or duplicates. Write .parquet.")
    if source and _is_copy(path, source):
        _write_copy(path, source, {LABEL: labels} | extras, additions)
        return
    if source and suffix != ".npy":
        points = with_own_heights(points, source)
    with replacing(path) as stream:
        if suffix in LAS_SUFFIXES:
            create_las(
                path, stream, points, in_runs({LABEL: labels} | extras), additions, compress=suffix == ".laz"
            )
        elif suffix == ".ply":
            columns = _columns(np.pad(points, ((0, 0), (0, 3 - points.shape[1]))), labels, color)
            _write_ply(
                stream, columns | {PLY_NAMES.get(name, name): values for name, values in extras.items()}
            )
        elif suffix == ".csv":
            _write_csv(stream, _columns(points, labels, color) | extras)
        else:
            np.save(stream, labels)


def scene_dimensions(has_ground: bool, has_objects: bool) -> tuple[str, ...]:
    return (GROUND, HEIGHT) * has_ground + (OBJECT,) * has_objects


def _components(normals: np.ndarray | None, points: np.ndarray) -> Iterable[np.ndarray | None]:
    if normals is None:
        return [None] * 3
    if np.shape(normals) != points.shape or points.shape[1] > 3:
        raise ValueError(
            f"Expected normals of shape {points.shape} in at most 3 axes, got {np.shape(normals)}."
        )
    return np.pad(normals, ((0, 0), (0, 3 - points.shape[1]))).T


def _extras(n: int, named: dict[str, np.ndarray | None]) -> dict[str, np.ndarray]:
    extras = {name: np.asarray(values, type_of(name)) for name, values in named.items() if values is not None}
    if wrong := [name for name, values in extras.items() if values.shape != (n,)]:
        raise ValueError(f"Expected one {wrong[0].lower()} for each of the {n:,} points.")
    return extras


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


def check_output(path: Path, source: Path | None, additions: Additions, *, dimensions: int = 3) -> None:
    """Refuse an output that cannot be written, cannot hold the points, or would cost the input anything."""
    check_writable(path, SUFFIXES)
    is_copy, (extras, color, classify) = source is not None and _is_copy(path, source), additions
    if classify and GROUND not in extras:
        raise ValueError("classify needs ground, which says which points get class 2.")
    if classify and path.suffix.lower() not in LAS_SUFFIXES:
        raise FileError(f"{path}: holds no LAS classes. Write .laz or .las.")
    if is_parquet(path) and color:
        raise FileError(f"{path}: holds no colour. Write .laz, .las, .ply or .csv.")
    if source and is_parquet(path) and is_parquet(source):
        from mmc_gpu.io._parquet_output import check_source

        return check_source(source, same_file(path, source))
    if source and same_file(path, source) and (color or classify or not is_copy):
        raise FileError(f"{path}: is the input, and some of its data would be lost. Choose another name.")
    if (color or extras) and path.suffix.lower() == ".npy":
        missing = "colour" if color else "extra dimensions"
        raise FileError(f"{path}: holds labels alone, with no {missing}. Write .laz, .las, .ply or .csv.")
    if source and is_copy:
        check_copy(source, additions, in_place=same_file(path, source))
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


def _write_copy(path: Path, source: Path, results: dict[str, np.ndarray], additions: Additions) -> None:
    with reading(source), open_las(source) as las:
        points = las.header.point_count
    if points != (count := len(results[LABEL])):
        raise FileError(f"{source}: holds {points:,} points, but there are {count:,} labels.")
    with replacing(path) as stream:
        compress, is_copc = path.suffix.lower() == ".laz", path.name.lower().endswith(".copc.laz")
        keep_index = is_copc or same_file(path, source)
        copy_las(source, stream, in_runs(results), additions, compress=compress, keep_index=keep_index)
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


def _write_csv(stream: BinaryIO, columns: dict[str, np.ndarray]) -> None:
    import pyarrow.csv

    stream.write(f"{','.join(columns)}\n".encode())  # Arrow would quote the names
    step = max(1, CSV_CELLS // len(columns))
    for start in range(0, len(next(iter(columns.values()))), step):
        table = pyarrow.table({name: values[start:][:step] for name, values in columns.items()})
        pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(include_header=False))
