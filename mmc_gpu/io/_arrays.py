"""Formats that their libraries hand over as whole arrays: PLY, PCD, KITTI, NPY and NPZ."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mmc_gpu.io._columns import (
    SCAN_COLUMNS,
    choose_columns,
    class_column,
    find_axes,
    fractional,
    says_degrees,
)
from mmc_gpu.io._safety import UnusableError
from mmc_gpu.io._table import Request, Table

SAMPLE_ROWS = 1000
KITTI_RECORD = np.dtype([(name, "<f4") for name in ("x", "y", "z", "reflectance")])
POINT_ARRAYS = ("X", "points", "xyz", "embeddings")  # in an archive that holds several matrices


def read_ply(path: Path, request: Request) -> Table:
    from trimesh.exchange.ply import load_ply

    with path.open("rb") as stream:
        loaded = load_ply(stream, fix_texture=False, skip_materials=True)
    elements = loaded["metadata"]["_ply_raw"]
    for name, element in elements.items():
        held = element["length"] and len(element["data"][next(iter(element["properties"]))])
        _check_count(element["length"], held, f"{name} rows")
    vertex = elements.get("vertex")
    if not vertex or not vertex["length"]:
        raise UnusableError("holds no points.")
    scalars = [name for name, kind in vertex["properties"].items() if "," not in kind]
    fields = {name: np.ravel(vertex["data"][name]) for name in scalars}
    return _from_fields(fields, request)


def read_pcd(path: Path, request: Request) -> Table:
    from pypcd4 import PointCloud

    with warnings.catch_warnings(action="ignore"):  # of missing rows, which are counted below
        cloud = PointCloud.from_path(path)
    _check_count(cloud.metadata.points, cloud.pc_data.size, "points")
    return _from_fields(_fields(cloud.pc_data.ravel()), request)


def read_kitti(path: Path, request: Request) -> Table:
    if path.stat().st_size % KITTI_RECORD.itemsize:
        raise UnusableError("truncated, or not a KITTI scan of four float32 values to a point.")
    return _from_fields(_fields(np.fromfile(path, KITTI_RECORD)), request)


def read_npy(path: Path, request: Request) -> Table:
    # Mapping checks the header against the file's size before anything is allocated, and cannot unpickle.
    return _from_array(np.lib.format.open_memmap(path, mode="r"), request)


def read_npz(path: Path, request: Request) -> Table:
    with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
        if len(axes := find_axes(archive.files)) == 3:
            return _from_fields({archive.files[axis]: archive[archive.files[axis]] for axis in axes}, request)
        names = [name for name in POINT_ARRAYS if name in archive.files]
        names = names or [name for name in archive.files if len(archive) == 1 or archive[name].ndim == 2]
        if len(names) != 1:
            raise UnusableError(
                f"it is unclear which of {archive.files} holds the points. Name that array X."
            )
        return _from_array(archive[names[0]], request)


def _check_count(claimed: int, held: int, what: str) -> None:
    if held < claimed:
        raise UnusableError(f"truncated: its header claims {claimed:,} {what} and it holds {held:,}.")


def _fields(records: np.ndarray) -> dict[str, np.ndarray]:
    return {name: records[name] for name in records.dtype.names or ()}


def _from_fields(fields: Mapping[str, np.ndarray], request: Request) -> Table:
    names, values = list(fields), list(fields.values())
    numeric = [v[:SAMPLE_ROWS] if v.ndim == 1 and v.dtype.kind in "biuf" else np.nan for v in values]
    with np.errstate(invalid="ignore"):  # colours packed into floats can be signalling NaNs
        sample = np.column_stack(np.broadcast_arrays(*numeric)).astype(np.float64)
    chosen = choose_columns(names, sample, request.columns)
    points = np.stack([values[column] for column in chosen], axis=1, dtype=np.float64)
    wanted = np.ones(len(points), bool)
    if request.classes is not None:
        wanted = np.isin(values[class_column(names)], request.classes)
    return Table(points, wanted, says_degrees(names, chosen))


def _from_array(array: np.ndarray, request: Request) -> Table:
    if array.dtype.names:
        return _from_fields(_fields(array.ravel()), request)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise UnusableError(f"holds {array.dtype} of shape {array.shape}, not real numbers of shape (n, d).")
    if request.classes is not None:
        raise UnusableError("--classes needs a column named classification, and a plain array has no names.")
    sample = array[:SAMPLE_ROWS].astype(np.float64)
    measured = fractional(sample)
    if (
        request.columns is None
        and len(measured) <= SCAN_COLUMNS
        and measured[:3].all()
        and not measured.all()
    ):
        raise UnusableError(
            "three columns of fractions are followed by whole numbers, which may be colour or intensity. "
            "Pass --columns 1,2,3 or --columns all."
        )
    chosen = choose_columns(None, sample, request.columns or "all")
    return Table(np.asarray(array.take(chosen, axis=1), np.float64), np.ones(len(array), bool))
