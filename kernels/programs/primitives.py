"""What a program may call besides arithmetic, for the CPU. Each has a namesake in language.cuh."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from mmc_gpu.kernels.programs.records import WORD
from mmc_gpu.kernels.programs.views import INT, Place, View

intrinsic: Any = extending.intrinsic  # its annotations count the typing context as an argument
RELAXED = "monotonic"  # the end of a phase orders everything else


def on_stack(view: View) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, *_: Any) -> Any:
        place = Place(context, builder, view, None, [])
        words = cgutils.alloca_once(builder, ir.ArrayType(INT, -(-place.size // WORD)))
        place = place._replace(data=builder.bitcast(words, cgutils.voidptr_t))
        cgutils.memset(builder, place.data, INT(place.size), 0)
        return place.load()

    return view, generate


@intrinsic
def blank(_: Any, like: Any) -> Any:
    """Zeros on the stack, of the same type as a record or as an array in one. `like` is not read."""
    view, generate = on_stack(like)
    return view(like), generate


@intrinsic(prefer_literal=True)
def floats(_: Any, rows: Any, columns: Any = None) -> Any:
    """Zeros on the stack. Each extent is a constant, or the `len` of an array of fixed size."""
    given = [extent for extent in (rows, columns) if isinstance(extent, types.IntegerLiteral)]
    view, generate = on_stack(View(np.dtype(float), tuple(extent.literal_value for extent in given)))
    return view(rows, types.Omitted(None) if columns is None else columns), generate


@intrinsic(prefer_literal=True)
def integers(_: Any, count: Any) -> Any:
    """The same of int32."""
    view, generate = on_stack(View(np.dtype(np.int32), (count.literal_value,)))
    return view(count), generate


@intrinsic
def clear(_: Any, record: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        place = Place.of(context, builder, record, values[0])
        cgutils.memset(builder, place.data, INT(place.size), 0)

    return types.none(record), generate


@intrinsic
def width(_: Any, table: Any) -> Any:
    """The length of a row, even if there is none."""
    return types.int64(table), lambda context, builder, _, values: Place.of(
        context, builder, table, *values
    ).lengths[1]


@intrinsic
def bits(_: Any, number: Any) -> Any:
    return types.int64(types.float64), lambda _, builder, __, values: builder.bitcast(values[0], INT)


@intrinsic
def from_bits(_: Any, word: Any) -> Any:
    return types.float64(types.int64), lambda _, builder, __, values: builder.bitcast(
        values[0], ir.DoubleType()
    )


@intrinsic
def single(_: Any, number: Any) -> Any:
    """A float32, which stays one in sums and products with others. `float` widens it again."""
    return types.float32(types.float64), lambda _, builder, __, values: builder.fptrunc(
        values[0], ir.FloatType()
    )


@intrinsic
def threads(_: Any) -> Any:
    """How many items a phase should have to keep the processor busy. No result may depend on it."""
    return types.int64(), lambda *_: INT(1)


def _shared(array: Any, operands: int, access: Callable[..., Any]) -> Any:
    """An access to an integer that other items of the phase may use too. It gives the value it found."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        place = Place.of(context, builder, array, values[0]).row(values[1])
        given = [context.cast(builder, value, types.int64, place.number) for value in values[2:]]
        found = builder.load_atomic(place.pointer, RELAXED, place.size)
        return context.cast(builder, access(builder, place.pointer, found, *given), place.number, types.int64)

    return types.int64(array, *[types.int64] * (1 + operands)), generate


def _bounding(operation: str, comparison: str) -> Callable[..., Any]:
    def access(builder: Any, pointer: Any, found: Any, value: Any) -> Any:
        with builder.if_then(builder.icmp_signed(comparison, value, found)):  # or threads fight for the line
            builder.atomic_rmw(operation, pointer, value, RELAXED)
        return found

    return access


@intrinsic
def atomic_add(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Only integers add up to the same in any order."""
    return _shared(array, 1, lambda builder, at, _, value: builder.atomic_rmw("add", at, value, RELAXED))


@intrinsic
def atomic_min(_: Any, array: Any, index: Any, value: Any) -> Any:
    return _shared(array, 1, _bounding("min", "<"))


@intrinsic
def atomic_max(_: Any, array: Any, index: Any, value: Any) -> Any:
    return _shared(array, 1, _bounding("max", ">"))


@intrinsic
def swap_if(_: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    def access(builder: Any, at: Any, _: Any, expected: Any, value: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(at, expected, value, RELAXED), 0)

    return _shared(array, 2, access)


@intrinsic
def peek(_: Any, array: Any, index: Any) -> Any:
    """Read what other items may be writing."""
    return _shared(array, 0, lambda _, __, found: found)


@intrinsic
def mark(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a value that other items may be writing too."""

    def access(builder: Any, at: Any, found: Any, value: Any) -> Any:
        with builder.if_then(builder.icmp_signed("!=", value, found)):
            builder.store_atomic(value, at, RELAXED, value.type.width // 8)
        return found

    return _shared(array, 1, access)
