"""A program's arguments as both processors take them: their kinds, and a flat list of their words."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mmc_gpu.kernels.programs.records import Records


class ArrayKind(NamedTuple):
    """Its words are the array itself and the length of each axis."""

    dtype: np.dtype
    ndim: int


class BundleKind(NamedTuple):
    """Of a named tuple of arguments."""

    names: tuple[str, ...]
    kinds: tuple[Any, ...]


Kind: TypeAlias = ArrayKind | BundleKind | type


def flatten(values: Iterable[Any], array_type: type, words: list[Any], layout: list[Any]) -> None:
    """Append to `words`, and to `layout` what `kind_of` needs. Only this runs at every launch."""
    for value in values:
        array = value.words if type(value) is Records else value
        if isinstance(array, array_type):
            shape = array.shape if array is value else array.shape[:1]  # type: ignore[attr-defined]
            words += array, *shape
            layout += value.dtype, len(shape) if array.flags.c_contiguous else 0  # type: ignore[attr-defined]
        elif isinstance(value, tuple):
            layout.append(type(value))
            flatten(value, array_type, words, layout)
        else:
            words.append(number := value.item() if isinstance(value, np.generic) else value)
            layout.append(type(number))


@functools.cache
def kind_of(program: Any, layout: tuple[Any, ...]) -> BundleKind:
    """A program sees bare pointers, so whatever else would be misread is refused here."""
    entries, names = iter(layout), program.__code__.co_varnames[1 : program.__code__.co_argcount]

    def read(name: str) -> Kind:
        entry = next(entries, None)
        if isinstance(entry, np.dtype):
            if ndim := next(entries):
                return ArrayKind(entry, ndim)
        elif entry in (int, float, bool):
            return entry
        elif fields := getattr(entry, "_fields", None):
            return BundleKind(fields, tuple(map(read, fields)))
        raise TypeError(f"'{name}' must be a number or a C-contiguous array of this back end")

    kind = BundleKind(names, tuple(map(read, names)))
    if next(entries, None) is not None:
        raise TypeError(f"{program.__name__} takes only {', '.join(names)}")
    return kind


def word_count(kind: Kind) -> int:
    if isinstance(kind, BundleKind):
        return sum(map(word_count, kind.kinds))
    return 1 + kind.ndim if isinstance(kind, ArrayKind) else 1
