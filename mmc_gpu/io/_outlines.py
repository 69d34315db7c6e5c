"""Outlines as a GeoPackage, through GDAL."""

from __future__ import annotations

import re
import shutil
import tempfile
import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np

from mmc_gpu.io._safety import FileError, check_writable, reading, replacing
from mmc_gpu.io._segments import flat_columns, in_own_heights, system_of

LAYERS = {"surfaces": "MultiPolygon Z", "curves": "MultiLineString Z"}
SIGNATURE = re.compile(rb"SQLite format 3.{53}GP", re.DOTALL)  # and then the application's id


def write_outlines(
    path: str | PathLike[str],
    segments: np.ndarray,
    outlines: np.ndarray,
    *,
    source: str | PathLike[str] | None = None,
) -> None:
    """Write a model's `outlines_` with the fields of its `segments_`, as the layers `surfaces` and `curves`.

    If `source`, the file that the points were read from, is LAS or LAZ, the layers get its coordinate system
    and its unit of height. Any other layers of an existing GeoPackage are kept.

    >>> write_outlines("site.gpkg", model.segments_, model.outlines_, source="site.laz")  # doctest: +SKIP
    """
    if len(segments) != len(outlines):
        raise ValueError(f"There are {len(segments):,} segments but {len(outlines):,} outlines.")
    write_outline_parts(Path(path), [(segments, outlines)], Path(source) if source else None)


def write_outline_parts(
    path: Path, parts: Iterable[tuple[np.ndarray, np.ndarray]], source: Path | None
) -> None:
    import pyogrio.raw
    import shapely

    check_outlines(path)
    system = system_of(source)
    heights, crs = np.array([1, 1, system.height_factor]), system.wkt()
    # GDAL finds addresses and archives in a path, so it gets one of ours.
    with replacing(path) as stream, tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        draft = Path(folder) / "outlines.gpkg"
        if path.exists() and path.stat().st_size:
            shutil.copyfile(path, draft)
            with reading(path):  # the writer would start afresh on a file that it cannot open
                pyogrio.list_layers(draft)
        for index, (segments, outlines) in enumerate(parts):
            shapes = shapely.to_wkb(
                shapely.transform(outlines, lambda places: places / heights, include_z=True)
            )
            columns = flat_columns(in_own_heights(segments, system))
            for (layer, kind), is_curve in zip(LAYERS.items(), (False, True), strict=True):
                rows = (segments["dimension"] == 1) == is_curve
                fields = [
                    each[rows].astype(object) if each.dtype.kind == "U" else each[rows]
                    for each in columns.values()
                ]
                options = {
                    "layer": layer,
                    "driver": "GPKG",
                    "geometry_type": kind,
                    "crs": crs,
                    "append": index > 0,
                }
                pyogrio.raw.write(draft, shapes[rows], fields, list(columns), **options)
        with draft.open("rb") as written:
            shutil.copyfileobj(written, stream)


def check_outlines(path: Path) -> None:
    check_writable(path, (".gpkg",))
    if path.exists() and path.stat().st_size:
        with reading(path), path.open("rb") as stream:
            if not SIGNATURE.match(stream.read(72)):
                raise FileError(f"{path}: exists, and is no GeoPackage. Choose another name.")
    if path.with_name(f"{path.name}-wal").exists():
        raise FileError(
            f"{path}: is open in another program, such as QGIS. Close it, or choose another name."
        )
