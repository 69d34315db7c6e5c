"""Numba's types for what a program sees, the same as those of language.cuh.

Numba's own arrays and records would not do. They count references and wrap negative indices, which slows
both the compiler and the code, and their cached code names a record by a number that varies by process.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from mmc_gpu.kernels.programs.arguments import ArrayKind, BundleKind, Kind, word_count
from mmc_gpu.kernels.programs.records import fields_of, name_of

INT = ir.IntType(64)
_NUMBERS: dict[Any, Any] = {"i": types.int64, "f": types.float64, "b": types.boolean}


class View(types.Type):
    """An array or, with no axes, a record. Extents of None are known only when the program runs."""

    def __init__(self, layout: np.dtype, extents: tuple[int | None, ...]) -> None:
        self.layout, self.extents = layout, extents
        super().__init__(f"View{name_of((layout, extents))}")


class Bundle(types.Type):
    """A named tuple of arguments, as a pointer to their words."""

    def __init__(self, kind: BundleKind) -> None:
        self.kind = kind
        super().__init__(f"Bundle{name_of(kind)}")


@register_model(View)
class _ViewModel(models.StructModel):
    def __init__(self, manager: Any, view: View) -> None:
        lengths = [(f"length{axis}", types.int64) for axis in range(view.extents.count(None))]
        super().__init__(manager, view, [("data", types.voidptr), *lengths])


@register_model(Bundle)
class _BundleModel(models.PrimitiveModel):
    def __init__(self, manager: Any, bundle: Bundle) -> None:
        super().__init__(manager, bundle, INT.as_pointer())


def type_of(layout: np.dtype, extents: tuple[int | None, ...]) -> Any:
    """Numbers are widened as they are read."""
    return View(layout, extents) if extents or layout.names else _NUMBERS[layout.kind]


class Place(NamedTuple):
    """Memory, in the code that `builder` is generating."""

    context: Any
    builder: Any
    view: View
    data: Any
    lengths: list[Any]

    @classmethod
    def of(cls, context: Any, builder: Any, view: View, value: Any) -> Place:
        data, *given = cgutils.unpack_tuple(builder, value)
        return cls(context, builder, view, data, given or [INT(extent) for extent in view.extents])

    def row(self, index: Any) -> Place:
        if not isinstance(index.type, ir.IntType):
            place = self
            for each in cgutils.unpack_tuple(self.builder, index):
                place = place.row(each)
            return place
        for factor in (*self.lengths[1:], INT(self.view.layout.itemsize)):
            index = self.builder.mul(index, factor, flags=["nsw"])
        return self._moved(View(self.view.layout, self.view.extents[1:]), index, self.lengths[1:])

    def field(self, name: str) -> Place:
        dtype, offset = fields_of(self.view.layout)[name]
        return self._moved(View(dtype.base, dtype.shape), INT(offset), [])

    def _moved(self, view: View, offset: Any, lengths: list[Any]) -> Place:
        return self._replace(view=view, data=self.builder.gep(self.data, [offset], True), lengths=lengths)

    @property
    def number(self) -> Any:
        return from_dtype(self.view.layout)

    @property
    def pointer(self) -> Any:
        return self.builder.bitcast(self.data, self.context.get_data_type(self.number).as_pointer())

    @property
    def size(self) -> int:
        return self.view.layout.itemsize * int(np.prod(self.view.extents))  # type: ignore[arg-type]

    def load(self) -> Any:
        context, builder, result = self.context, self.builder, type_of(self.view.layout, self.view.extents)
        if isinstance(result, View):
            return cgutils.make_anonymous_struct(
                builder, [self.data, *self.lengths[: result.extents.count(None)]]
            )
        return context.cast(
            builder, context.unpack_value(builder, self.number, self.pointer), self.number, result
        )

    def store(self, value: Any, given: Any) -> None:
        context, builder = self.context, self.builder
        if isinstance(given, View):
            if given.layout != self.view.layout:
                raise TypeError(f"cannot copy {given.layout} to {self.view.layout} but number by number")
            cgutils.raw_memmove(builder, self.data, builder.extract_value(value, 0), INT(self.size), 1)
        else:
            context.pack_value(
                builder, self.number, context.cast(builder, value, given, self.number), self.pointer
            )


def _indexed(view: Any, index: Any) -> tuple[Any, Any]:
    """The types of an element and of its index."""
    depth = len(index) if isinstance(index, types.BaseTuple) else 1
    plain = types.UniTuple(types.int64, depth) if isinstance(index, types.BaseTuple) else types.int64
    return type_of(view.layout, view.extents[depth:]), plain


@templates.infer_global(operator.getitem)
class _GetItem(templates.AbstractTemplate):
    def generic(self, arguments: Any, _: Any) -> Any:
        if not isinstance(arguments[0], View):
            return None
        element, index = _indexed(*arguments)
        return templates.signature(element, arguments[0], index)


@templates.infer_global(operator.setitem)
class _SetItem(templates.AbstractTemplate):
    def generic(self, arguments: Any, _: Any) -> Any:
        if not isinstance(arguments[0], View):
            return None
        element, index = _indexed(*arguments[:2])
        return templates.signature(types.none, arguments[0], index, element)


@templates.infer_global(len)
class _Length(templates.AbstractTemplate):
    def generic(self, arguments: Any, _: Any) -> Any:
        if not isinstance(view := arguments[0], View):
            return None
        return templates.signature(types.literal(view.extents[0]) if view.extents[0] else types.int64, view)


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):
    key = View

    def generic_resolve(self, view: View, name: str) -> Any:  # type: ignore[override]
        return (
            type_of(view.layout[name].base, view.layout[name].shape)
            if name in fields_of(view.layout)
            else None
        )


@templates.infer_getattr
class _Members(templates.AttributeTemplate):
    key = Bundle

    def generic_resolve(self, bundle: Bundle, name: str) -> Any:  # type: ignore[override]
        names, kinds = bundle.kind
        return type_of_argument(kinds[names.index(name)]) if name in names else None


def type_of_argument(kind: Kind) -> Any:
    if isinstance(kind, ArrayKind):
        return View(kind.dtype, (None,) * kind.ndim)
    return Bundle(kind) if isinstance(kind, BundleKind) else _NUMBERS[np.dtype(kind).kind]


@lower_builtin(operator.getitem, View, types.Any)
def _get_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return Place.of(context, builder, signature.args[0], values[0]).row(values[1]).load()


@lower_builtin(operator.setitem, View, types.Any, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    Place.of(context, builder, signature.args[0], values[0]).row(values[1]).store(
        values[2], signature.args[2]
    )
    return context.get_dummy_value()


@lower_builtin(len, View)
def _length(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return Place.of(context, builder, signature.args[0], values[0]).lengths[0]


@lower_getattr_generic(View)
def _get_field(context: Any, builder: Any, view: View, value: Any, name: str) -> Any:
    return Place.of(context, builder, view, value).field(name).load()


@lower_setattr_generic(View)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    Place.of(context, builder, signature.args[0], values[0]).field(name).store(values[1], signature.args[1])


@lower_getattr_generic(Bundle)
def member(context: Any, builder: Any, bundle: Bundle, words: Any, name: str) -> Any:
    names, kinds = bundle.kind
    kind, start = kinds[names.index(name)], sum(map(word_count, kinds[: names.index(name)]))
    if isinstance(kind, BundleKind):
        return builder.gep(words, [INT(start)])
    first, *lengths = loads = [
        builder.load(builder.gep(words, [INT(start + at)])) for at in range(word_count(kind))
    ]
    for load in loads:
        load.set_metadata("invariant.load", builder.module.add_metadata([]))  # so that it leaves the loops
    if isinstance(kind, ArrayKind):
        return cgutils.make_anonymous_struct(builder, [builder.inttoptr(first, cgutils.voidptr_t), *lengths])
    if kind is float:
        return builder.bitcast(first, ir.DoubleType())
    return context.cast(builder, first, types.int64, type_of_argument(kind))
