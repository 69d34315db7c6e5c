"""From a file of any supported kind to coordinates."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import numpy as np

from mmc_gpu.io._arrays import read_bin, read_npy, read_npz
from mmc_gpu.io._fields import SAMPLE_ROWS
from mmc_gpu.io._las import LAS_SUFFIXES, read_las
from mmc_gpu.io._las_new import NO_DATA
from mmc_gpu.io._pcd import read_pcd
from mmc_gpu.io._ply import read_ply
from mmc_gpu.io._safety import UnusableError, reading
from mmc_gpu.io._scans import read_e57, read_ptx
from mmc_gpu.io._table import Request, Table

PARQUET_SUFFIXES = (".parquet", ".pq", ".geoparquet")


def _read_text(path: Path, request: Request) -> Table:
    from mmc_gpu.io._text import read_text  # Arrow is slow to import

    return read_text(path, request)


def _read_parquet(path: Path, request: Request) -> Table:
    from mmc_gpu.io._parquet import read_parquet

    return read_parquet(path, request)


READERS: dict[str, Callable[[Path, Request], Table]] = {
    **dict.fromkeys(LAS_SUFFIXES, read_las),
    ".ply": read_ply,
    ".pcd": read_pcd,
    ".e57": read_e57,
    ".ptx": read_ptx,
    ".bin": read_bin,
    **dict.fromkeys((".csv", ".tsv", ".txt", ".xyz", ".pts", ".asc"), _read_text),
    **dict.fromkeys(PARQUET_SUFFIXES, _read_parquet),
    ".npy": read_npy,
    ".npz": read_npz,
}
# A degree is 100 km, so flat country with 1 m of relief to the kilometre looks this much taller than wide.
DEGREES_SLENDERNESS = 100
NO_DATA_MARKS = (-9999, -32767, -32768, -99999)


def read_points(
    path: str | PathLike[str],
    *,
    columns: str | None = None,
    cartesian: bool = False,
    decimal: str | None = None,
) -> np.ndarray:
    """Read a point cloud as float64 of shape (n, d), one row per point in the file, in its order.

    Points without coordinates, such as the gaps of an organised scan, are rows of NaN.
    Where a file states another unit for its heights, they are converted to that of x and y.

    Parameters
    ----------
    path : LAS, LAZ, COPC, E57, PTX, PLY, PCD, a KITTI or nuScenes .bin, CSV, TSV, TXT, XYZ, PTS, ASC,
        Parquet, NPY or NPZ, told by its suffix.
    columns : the coordinates, by name or by number from 1: "x,y", "2-385" or "all".
        By default the columns named x, y and z, or the one that holds a vector or a point in each cell.
    cartesian : accept coordinates that seem to be longitude, latitude and height.
    decimal : "point" or "comma", the decimal mark of a text file. Needed only where "1,610" could be either.

    Raises
    ------
    FileError : the file is damaged, ambiguous or in degrees.

    Examples
    --------
    >>> X = read_points("tile.laz")  # doctest: +SKIP
    """
    return read_table(Path(path), Request(columns, cartesian=cartesian, decimal=decimal)).points


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET_SUFFIXES


def read_table(path: Path, request: Request) -> Table:
    with reading(path):
        if path.is_dir():
            raise UnusableError("is a folder. Name the files in it.")
        if path.suffix.lower() not in READERS:
            raise UnusableError(f"unknown kind of file. Its name must end in {', '.join(READERS)}.")
        table = READERS[path.suffix.lower()](path, request)
        if not table.points.size:
            raise UnusableError("holds no points.")
        if table.points.shape[1] == 3 and not request.cartesian and _may_be_degrees(table.points):
            low, high = np.transpose([_measured_range(axis) for axis in table.points.T])
            refuse_degrees(low, high, table.in_degrees)
    return table


def _may_be_degrees(points: np.ndarray) -> bool:
    """A sample settles it for most clouds, and spares a pass over all their points."""
    sample = points[:: 1 + len(points) // SAMPLE_ROWS, :2]
    return not any(abs(end) > 360 for axis in sample.T for end in _measured_range(axis))


def _measured_range(axis: np.ndarray) -> tuple[float, float]:
    """Without NaN and no-data marks, one of which would make any small scan look like degrees."""
    measured = axis[(np.abs(axis) < NO_DATA) & ~np.isin(axis, NO_DATA_MARKS)]
    return (measured.min(), measured.max()) if len(measured) else (np.nan, np.nan)


def refuse_degrees(low: np.ndarray, high: np.ndarray, declared: bool | None) -> None:
    """Refuse a bounding box in degrees and metres, where every angle between surfaces would be wrong."""
    extent = high - low
    on_globe = (np.abs([low[:2], high[:2]]) <= 360).all()
    slender = extent[2] > DEGREES_SLENDERNESS * extent[:2].max() > 0
    if on_globe and (slender if declared is None else declared):
        zone = (32601 if low[1] >= 0 else 32701) + int((low[0] + 180) % 360 // 6)
        raise UnusableError(
            f"its coordinates {'are' if declared else 'look like'} degrees, with heights in another unit. "
            f"Reproject it first, for example to UTM: pdal translate IN OUT.laz reprojection "
            f"--filters.reprojection.out_srs=EPSG:{zone} (or pass --cartesian if they are not degrees)."
        )
