"""Outlines as a GeoPackage, through GDAL."""

from __future__ import annotations

import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np

from mmc_gpu._objects.inventory import RECORD, box_bases
from mmc_gpu.io._crs import System
from mmc_gpu.io._layers import check_replaceable, sign
from mmc_gpu.io._safety import FileError, check_writable, reading, replacing
from mmc_gpu.io._segments import flat_columns
from mmc_gpu.io._source import system_of

LAYERS = {"surfaces": "MultiPolygon Z", "curves": "MultiLineString Z", "objects": "MultiPolygon Z"}
Parts = Iterable[tuple[np.ndarray, np.ndarray]]  # runs of segments, each with their outlines


def write_outlines(
    path: str | PathLike[str],
    segments: np.ndarray,
    outlines: np.ndarray,
    *,
    objects: np.ndarray | None = None,
    source: str | PathLike[str] | None = None,
) -> None:
    """Write a model's `outlines_` with the fields of its `segments_`, as the layers `surfaces` and `curves`.

    Its `object_table_` may be added as the layer `objects`, with the base of each box.
    If `source`, the file that the points were read from, states a coordinate system, the layers get that.
    Of an existing GeoPackage, only layers that are still as this function wrote them are replaced.

    >>> write_outlines("site.gpkg", model.segments_, model.outlines_, source="site.laz")  # doctest: +SKIP
    """
    if len(segments) != len(outlines):
        raise ValueError(f"There are {len(segments):,} segments but {len(outlines):,} outlines.")
    write_outline_parts(Path(path), [(segments, outlines)], system_of(source), objects)


def write_outline_parts(path: Path, parts: Parts, system: System, objects: np.ndarray | None = None) -> None:
    with (
        _drafted(path, parts, system, objects) as draft,
        draft.open("rb") as written,
        replacing(path) as stream,
    ):
        shutil.copyfileobj(written, stream)


def check_outlines(path: Path, system: System, has_objects: bool = False) -> None:
    """Write empty layers into a copy, so that whatever would fail after the work fails now."""
    from mmc_gpu._shapes.segments import empty_table

    objects = np.empty(0, RECORD) if has_objects else None
    with _drafted(path, [(empty_table(0, 3), np.empty(0, object))], system, objects):
        pass


@contextmanager
def _drafted(path: Path, parts: Parts, system: System, objects: np.ndarray | None) -> Iterator[Path]:
    """The new file, under a name of ours: GDAL finds addresses and archives in a path."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError
    from pyproj.exceptions import CRSError

    check_writable(path, (".gpkg",))
    layers = [layer for layer in LAYERS if layer != "objects" or objects is not None]
    if path.with_name(f"{path.name}-wal").exists():
        raise FileError(f"{path}: is open in another program. Close it, or choose another name.")
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        draft = Path(folder) / "outlines.gpkg"
        if path.exists() and path.stat().st_size:
            with reading(path):
                check_replaceable(shutil.copyfile(path, draft), layers)
                pyogrio.list_layers(draft)  # the writer would start afresh on a file that it cannot open
        try:
            for index, (segments, outlines) in enumerate(parts):
                is_curve = segments["dimension"] == 1
                for layer, rows in (("surfaces", ~is_curve), ("curves", is_curve)):
                    _write_layer(draft, layer, segments[rows], outlines[rows], system, append=index > 0)
            if objects is not None:
                _write_layer(draft, "objects", objects, box_bases(objects), system, append=False)
        except (CRSError, DataLayerError, DataSourceError) as error:
            raise FileError(f"{path}: cannot be written: {str(error)[:200]}") from error
        sign(draft, layers)
        yield draft


def _write_layer(
    path: Path, layer: str, table: np.ndarray, outlines: np.ndarray, system: System, *, append: bool
) -> None:
    import pyogrio.raw
    import shapely

    heights, columns = np.array([1, 1, system.height_factor]), flat_columns(table, system)
    shapes = shapely.to_wkb(shapely.transform(outlines, lambda places: places / heights, include_z=True))
    fields = [each.astype(object if each.dtype.kind == "U" else each.dtype) for each in columns.values()]
    options = {"layer": layer, "geometry_type": LAYERS[layer], "crs": system.wkt(), "append": append}
    pyogrio.raw.write(path, shapes, fields, list(columns), driver="GPKG", **options)
