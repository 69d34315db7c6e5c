"""Tables whose rows are structs, so that a program takes one array where it would take a dozen."""

from __future__ import annotations

import functools
import hashlib
import math
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeAlias, TypeVar, cast, get_args, get_type_hints, overload

import numpy as np

WORD = 8  # bytes; records are aligned to it

# A field is an int (32 bits), a float, a bool, another record, or an array: its dtype and its shape for
# points of d coordinates.
Long: TypeAlias = Annotated[int, np.int64, lambda d: ()]
Single: TypeAlias = Annotated[float, np.float32, lambda d: ()]  # to save memory; it is widened as it is read
Singles: TypeAlias = Annotated[Any, np.float32, lambda d: (d,)]
Vector: TypeAlias = Annotated[Any, np.float64, lambda d: (d,)]
Matrix: TypeAlias = Annotated[Any, np.float64, lambda d: (d, d)]
_SCALARS: dict[type, type] = {int: np.int32, float: np.float64, bool: np.bool_}


class Record:
    """A subclass's annotations are its fields. Instances exist only inside programs."""


Row = TypeVar("Row", bound=Record)


@functools.cache
def layout(kind: Any, d: int) -> np.dtype:
    """The fields as C would place them."""
    fields, end = {}, 0
    for name, hint in get_type_hints(kind, vars(sys.modules[kind.__module__]), include_extras=True).items():
        if get_args(hint):
            _, base, shape = get_args(hint)
            dtype = np.dtype((base, shape(d)))
        else:
            dtype = np.dtype(_SCALARS.get(hint) or layout(hint, d))
        offset = end + -end % min(dtype.base.itemsize, WORD)
        fields[name], end = (dtype, offset), offset + dtype.itemsize
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype(
        {"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": end + -end % WORD}
    )


@functools.cache
def name_of(description: object) -> str:
    """An identifier that is the same in every process, since compiled code is kept on disk."""
    return hashlib.sha256(repr(description).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Records(Generic[Row]):
    """CuPy's arrays hold only numbers, so the rows lie in a table of words."""

    words: Any
    dtype: np.dtype

    @classmethod
    def empty(cls, xp: Any, kind: type[Row], count: int, d: int = 0) -> Records[Row]:
        dtype = layout(cast(Hashable, kind), d)
        return cls(xp.empty((count, dtype.itemsize // WORD), np.int64), dtype)

    def none_of(self, kind: Any, d: int) -> Records[Any]:
        """No rows of another kind, for a program that needs only the type, to make a `blank` of it."""
        return Records(self.words[:0], layout(kind, d))

    def __len__(self) -> int:
        return len(self.words)

    @overload
    def __getitem__(self, rows: int) -> Row: ...

    @overload
    def __getitem__(self, rows: slice) -> Records[Row]: ...

    def __getitem__(self, rows: int | slice) -> Any:
        """A program takes one row, and the host a slice."""
        return Records(self.words[rows], self.dtype)

    def __setitem__(self, row: int, record: Row) -> None:
        raise TypeError("Only a program can write a row. The host writes to a column.")

    def column(self, path: str) -> Any:
        """A view of one field in every row, such as "extent.centre"."""
        dtype, offset = self.dtype, 0
        for name in path.split("."):
            dtype, offset = dtype[name], offset + fields_of(dtype)[name][1]
        start = offset // dtype.base.itemsize
        numbers = self.words.view(dtype.base)[:, start : start + math.prod(dtype.shape)]
        return numbers.reshape(len(self), *dtype.shape)


def fields_of(dtype: np.dtype) -> Any:
    """The dtype and offset of each field, by name."""
    return dtype.fields or {}
