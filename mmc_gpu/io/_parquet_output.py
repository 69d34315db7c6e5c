"""Results as Parquet: new columns beside all those of a Parquet source, or else beside the points."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mmc_gpu.io._arrow import SAMPLE_ROWS
from mmc_gpu.io._columns import RESULT
from mmc_gpu.io._safety import FileError, reading

OURS = {b"written by": b"mmc_gpu"}  # marks the columns that a later run may replace
COLUMN_LISTS = b"ARROW:schema", b"org.apache.spark.sql.parquet.row.metadata"  # they would hide the new ones
RUN_BYTES = 2**27  # of the source, decoded at a time


def check_source(source: Path, in_place: bool) -> None:
    with reading(source), source.open("rb") as stream:
        file = _open(stream)
        kinds = {file.schema.column(at).physical_type for at in range(len(file.schema))}
    if taken := [field.name for field in _theirs(file.schema_arrow) if RESULT.fullmatch(field.name)]:
        raise FileError(f"{source}: its column {taken[0]!r} has the name of a result. Rename or drop it.")
    if in_place and "INT96" in kinds:
        raise FileError(
            f"{source}: a copy keeps its INT96 times only to the microsecond. Choose another name."
        )


def copy_parquet(source: Path, stream: BinaryIO, results: dict[str, np.ndarray]) -> None:
    added = _table(results)
    with reading(source), source.open("rb") as original:
        file = _open(original)
        schema, rows = file.schema_arrow, file.metadata.num_rows
        notes = (file.metadata.metadata or {}) | (schema.metadata or {})
    if rows != len(added):
        raise FileError(f"{source}: holds {rows:,} rows, but there are {len(added):,} labels.")
    kept, start = [at for at, field in enumerate(schema) if not _is_ours(field)], 0
    notes = {key: note for key, note in notes.items() if key not in COLUMN_LISTS}
    schema = pa.schema([*_theirs(schema), *added.schema], notes)
    with pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        for run in _runs(source):
            columns = *run.select(kept).columns, *added.slice(start, len(run)).columns
            writer.write_table(pa.Table.from_arrays(columns, schema=schema))
            start += len(run)


def create_parquet(stream: BinaryIO, points: dict[str, np.ndarray], results: dict[str, np.ndarray]) -> None:
    """A column of points with two axes becomes one of vectors."""
    table = _table(results)
    for at, (name, values) in enumerate(points.items()):
        column = (
            pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]) if values.ndim > 1 else values
        )
        table = table.add_column(at, name, [column])
    pq.write_table(table, stream, compression="zstd")


def texts_of(source: Path, rows: np.ndarray) -> list[str] | None:
    """Those rows of the wordiest column, or None if there is no text."""
    with reading(source), source.open("rb") as stream:
        file = _open(stream)
        head = next(file.iter_batches(SAMPLE_ROWS))
        words = {
            field.name: pc.sum(pc.count_substring(head[field.name].cast(pa.large_string()), " ")).as_py() or 0
            for field in head.schema
            if field.type in (pa.string(), pa.large_string(), pa.string_view())
        }
        if not words:
            return None
        column = file.read([max(words, key=words.__getitem__)])[0].cast(pa.large_string())
        return column.take(rows).fill_null("").to_pylist()


def _open(stream: BinaryIO) -> pq.ParquetFile:
    """In nanoseconds, the dates that Spark writes would wrap around outside the years 1677 to 2262."""
    return pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")


def _runs(source: Path) -> Iterator[pa.RecordBatch]:
    with reading(source), source.open("rb") as stream:
        file = _open(stream)
        size = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
        yield from file.iter_batches(min(max(RUN_BYTES * file.metadata.num_rows // (size + 1), 1), 2**20))


def _table(results: dict[str, np.ndarray]) -> pa.Table:
    fields = [
        pa.field(name, pa.from_numpy_dtype(each.dtype), metadata=OURS) for name, each in results.items()
    ]
    return pa.table(list(results.values()), schema=pa.schema(fields))


def _is_ours(field: pa.Field) -> bool:
    return bool(RESULT.fullmatch(field.name)) and OURS.items() <= (field.metadata or {}).items()


def _theirs(schema: pa.Schema) -> list[pa.Field]:
    return [field for field in schema if not _is_ours(field)]
