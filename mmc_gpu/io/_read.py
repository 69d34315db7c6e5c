"""From a file of any supported kind to coordinates."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import numpy as np

from mmc_gpu.io._arrays import read_kitti, read_npy, read_npz, read_pcd, read_ply
from mmc_gpu.io._las import LAS_SUFFIXES, read_las
from mmc_gpu.io._safety import UnusableError, reading
from mmc_gpu.io._table import Request, Table
from mmc_gpu.io._text import read_text

READERS: dict[str, Callable[[Path, Request], Table]] = {
    **dict.fromkeys(LAS_SUFFIXES, read_las),
    ".ply": read_ply,
    ".pcd": read_pcd,
    ".bin": read_kitti,
    **dict.fromkeys((".csv", ".tsv", ".txt", ".xyz", ".pts", ".asc"), read_text),
    ".npy": read_npy,
    ".npz": read_npz,
}
# A degree is 100 km, so flat country with 1 m of relief to the kilometre looks this much taller than wide.
DEGREES_SLENDERNESS = 100


def read_points(
    path: str | PathLike[str], *, columns: str | None = None, cartesian: bool = False
) -> np.ndarray:
    """Read a point cloud as float64 of shape (n, d), one row per point in the file, in its order.

    Points without coordinates, such as the gaps of an organised scan, are rows of NaN.

    Parameters
    ----------
    path : LAS, LAZ, COPC, PLY, PCD, KITTI .bin, CSV, TSV, TXT, XYZ, PTS, ASC, NPY or NPZ, told by its suffix.
    columns : the coordinates, by name or by number from 1: "x,y", "2-385" or "all".
        By default the columns named x, y and z.
    cartesian : accept coordinates that seem to be longitude, latitude and height.

    Raises
    ------
    FileError : the file is damaged, ambiguous or in degrees.

    Examples
    --------
    >>> X = read_points("tile.laz")  # doctest: +SKIP
    """
    return read_table(Path(path), Request(columns, cartesian=cartesian)).points


def read_table(path: Path, request: Request) -> Table:
    with reading(path):
        if path.is_dir():
            raise UnusableError("is a folder. Name the files in it.")
        if path.suffix.lower() not in READERS:
            raise UnusableError(f"unknown kind of file. Its name must end in {', '.join(READERS)}.")
        table = READERS[path.suffix.lower()](path, request)
        if not table.points.size:
            raise UnusableError("holds no points.")
        if table.points.shape[1] == 3 and not request.cartesian:
            # Unlike min and max, these pass over NaN.
            low, high = (
                np.array([end.reduce(axis) for axis in table.points.T]) for end in (np.fmin, np.fmax)
            )
            refuse_degrees(low, high, table.in_degrees)
    return table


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
