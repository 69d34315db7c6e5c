"""Vectors of `WIDTH` numbers for Numba: the CPU's counterpart of a warp.

Numba vectorises only long loops, and the search needs many short ones. LLVM lowers these vectors to
whatever the processor has, from SSE2 and NEON to AVX-512.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

WIDTH = 16  # of 8-byte lanes: two AVX-512 registers, which hide each other's latency

intrinsic: Any = extending.intrinsic  # its annotations count the typing context as an argument


class Lanes(types.Type):
    """The Numba type of a vector of floats or of int64."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _vector(manager.lookup(lanes.dtype).get_value_type()))


def _vector(element: ir.Type) -> ir.VectorType:
    return ir.VectorType(element, WIDTH)


def _emit(signature: Any, body: Callable[..., Any]) -> tuple[Any, Any]:
    """What `intrinsic` expects, from a function of the IR builder and the arguments."""
    return signature, lambda context, builder, _, arguments: body(builder, *arguments)


def _row_pointer(context: Any, builder: Any, table_type: Any, table: Any, row: Any) -> Any:
    data = context.make_array(table_type)(context, builder, table).data
    vector = context.get_value_type(Lanes(table_type.dtype))
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row])


@intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    """One row of a C-contiguous (rows, WIDTH) table."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_row_pointer(context, builder, table, *arguments), align=4)

    return Lanes(table.dtype)(table, types.intp), generate


@intrinsic
def store(_: Any, table: Any, row: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row_pointer(context, builder, table, *arguments[:2]), align=4)

    return types.void(table, types.intp, values), generate


def _spread(builder: Any, value: Any) -> Any:
    empty = _vector(value.type)(ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, _vector(ir.IntType(32))(None))


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """The same value in every lane."""
    return _emit(Lanes(types.unliteral(value))(types.unliteral(value)), _spread)


def _less(builder: Any, a: Any, b: Any) -> Any:
    compare = builder.icmp_signed if isinstance(a.type.element, ir.IntType) else builder.fcmp_ordered
    return compare("<", a, b)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _emit(a(a, b), lambda builder, a, b: builder.select(_less(builder, a, b), a, b))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _emit(a(a, b), lambda builder, a, b: builder.select(_less(builder, b, a), a, b))


@intrinsic
def any_less(_: Any, a: Any, b: Any) -> Any:
    def body(builder: Any, a: Any, b: Any) -> Any:
        ballot = builder.bitcast(_less(builder, a, b), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", ballot, ballot.type(0))

    return _emit(types.boolean(a, b), body)


@intrinsic
def least(_: Any, keys: Any) -> Any:
    """The smallest of the int64 lanes."""

    def body(builder: Any, keys: Any) -> Any:
        kind = ir.FunctionType(keys.type.element, [keys.type])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.smin.v{WIDTH}i64")
        return builder.call(reduce, [keys])

    return _emit(types.int64(keys), body)


@intrinsic
def sort_keys(_: Any, squared: Any, position: Any) -> Any:
    """int64 keys that order by distance, then position: the float32 bits of one above those of the other."""

    def body(builder: Any, squared: Any, position: Any) -> Any:
        bits = builder.bitcast(builder.fptrunc(squared, _vector(ir.FloatType())), _vector(ir.IntType(32)))
        wide = _vector(position.type)
        return builder.or_(builder.shl(builder.zext(bits, wide), wide(32)), _spread(builder, position))

    return _emit(Lanes(types.int64)(squared, types.int64), body)


@intrinsic
def add_square(_: Any, total: Any, step: Any) -> Any:
    """With one rounding, as CUDA's `fma`."""

    def body(builder: Any, totals: Any, steps: Any) -> Any:
        kind, name = ir.FunctionType(steps.type, [steps.type] * 3), f"llvm.fma.v{WIDTH}f{step.dtype.bitwidth}"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, name), [steps, steps, totals]
        )

    return _emit(total(total, step), body)


def _define_arithmetic(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _emit(a(a, b), lambda builder, a, b: getattr(builder, instruction)(a, b))

    @overload(operation)
    def _(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return (
            implementation if a == b and isinstance(a, Lanes) and isinstance(a.dtype, types.Float) else None
        )


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
