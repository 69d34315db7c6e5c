"""Reading LAS, LAZ and COPC, chunk by chunk."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmc_gpu.io._columns import choose_columns
from mmc_gpu.io._las_checks import check_counts
from mmc_gpu.io._safety import UnusableError
from mmc_gpu.io._table import Request, Table

if TYPE_CHECKING:
    import laspy

LAS_SUFFIXES = (".las", ".laz")
CHUNK = 1_000_000  # points; twenty LAZ blocks, which decode in parallel
MODEL_TYPE_KEY, GEOGRAPHIC_MODEL = 1024, 2  # from the GeoTIFF specification


@contextmanager
def open_las(path: Path, geometry_only: bool = False) -> Iterator[laspy.LasReader]:
    import laspy

    fields = laspy.DecompressionSelection.all()
    if geometry_only:
        fields = fields.base() | fields.Z | fields.CLASSIFICATION | fields.FLAGS
    with path.open("rb") as stream:
        check_counts(stream, path.stat().st_size)
        stream.seek(0)
        yield laspy.LasReader(stream, closefd=False, decompression_selection=fields)


def read_las(path: Path, request: Request) -> Table:
    with open_las(path, geometry_only=request.columns is None) as reader:
        chunks = [las_table(records, request) for records in reader.chunk_iterator(CHUNK)]
    if not chunks:
        raise UnusableError("holds no points.")
    points, wanted = (np.concatenate([getattr(c, name) for c in chunks]) for name in ("points", "wanted"))
    return Table(points, wanted, declares_degrees(reader.header))


def las_table(records: laspy.ScaleAwarePointRecord, request: Request) -> Table:
    names = ["x", "y", "z", *list(records.point_format.dimension_names)[3:]]
    chosen = choose_columns(names, np.empty((0, len(names))), request.columns or "x,y,z")
    points = np.column_stack([np.asarray(records[names[column]], np.float64) for column in chosen])
    wanted = np.asarray(records.withheld) == 0  # the specification counts withheld points as deleted
    if request.classes is not None:
        wanted &= np.isin(records.classification, request.classes)
    return Table(points, wanted)


def projection_records(header: laspy.LasHeader) -> list[Any]:
    return [record for record in [*header.vlrs, *(header.evlrs or [])] if record.user_id == "LASF_Projection"]


def declares_degrees(header: laspy.LasHeader) -> bool | None:
    """Whether the file's coordinate system is geographic; None if it states none."""
    for record in projection_records(header):
        if kind := re.search(r"\b(PROJ|GEOG)CR?S\s*\[", getattr(record, "string", "")):
            return kind[1] == "GEOG"  # a projected system comes before the geographic one it is based on
        for key in getattr(record, "geo_keys", []):
            if key.id == MODEL_TYPE_KEY:
                return bool(key.value_offset == GEOGRAPHIC_MODEL)
    return None
