"""Parquet: a column of vectors, or a column for each coordinate."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mmc_gpu.io._columns import class_column, find_axes, listed, requested
from mmc_gpu.io._fields import from_fields
from mmc_gpu.io._safety import UnusableError
from mmc_gpu.io._table import Request, Table


def read_parquet(path: Path, request: Request) -> Table:
    with path.open("rb") as stream:
        file = pq.ParquetFile(stream)
        names = file.schema_arrow.empty_table().flatten().column_names
        # The texts that were embedded can outweigh the vectors, so they stay on disk.
        table = file.read([field.name for field in file.schema_arrow if _holds_numbers(field.type)]).flatten()
    if not table.num_rows:
        raise UnusableError("holds no points.")
    columns = dict(zip(table.column_names, table.columns, strict=True))
    vectors = [name for name, column in columns.items() if _is_vector(column.type)]
    scalars = {name: column for name, column in columns.items() if _is_number(column.type)}
    if request.columns is not None:
        chosen = [names[column] for column in requested(names, len(names), request.columns)]
        if others := [name for name in chosen if name not in vectors and name not in scalars]:
            raise UnusableError(f"column {others[0]!r} holds no numbers.")
    else:
        # Whole numbers beside an embedding are its tokens.
        chosen = [name for name in vectors if pa.types.is_floating(columns[name].type.value_type)] or vectors
        axes = [names[column] for column in find_axes(names)]
        if len(chosen) + bool(axes) > 1:
            raise UnusableError(
                f"it is unclear which of {listed(chosen + axes)} hold the points. Name them with --columns."
            )
    if not set(chosen) & set(vectors):
        text = np.broadcast_to("", table.num_rows)
        return from_fields(
            {name: _values(scalars[name]) if name in scalars else text for name in names}, request
        )
    parts = [_matrix(name, columns[name]) if name in vectors else _values(columns[name]) for name in chosen]
    wanted = np.ones(table.num_rows, bool)
    if request.classes is not None:
        wanted = np.isin(_values(columns[names[class_column(names)]]), request.classes)
    return Table(parts[0] if len(parts) == 1 else np.column_stack(parts), wanted)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def _is_vector(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and _is_number(
        kind.value_type
    )


def _holds_numbers(kind: pa.DataType) -> bool:
    return _is_number(kind) or _is_vector(kind) or pa.types.is_struct(kind)


def _values(column: pa.ChunkedArray) -> np.ndarray:
    """Nulls become NaN."""
    return np.asarray(column.to_numpy(), np.float64)


def _matrix(name: str, column: pa.ChunkedArray) -> np.ndarray:
    """A row of NaN stands for a vector that is null or empty."""
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    present = lengths > 0
    width = lengths[present.argmax()]
    if len(odd := np.flatnonzero(present & (lengths != width))):
        raise UnusableError(
            f"row {odd[0] + 1} of {name!r} has {lengths[odd[0]]} values where others have {width}."
        )
    matrix = np.full((len(lengths), width), np.nan)
    matrix[present] = pc.list_flatten(column).to_numpy().reshape(present.sum(), width)
    return matrix
