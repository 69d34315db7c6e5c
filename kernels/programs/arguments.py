"""A program's arguments as both processors take them: their kinds, and a flat list of their words."""

from __future__ import annotations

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


def flatten(names: Iterable[str], values: Iterable[Any], array_type: type, words: list[Any]) -> BundleKind:
    """Append to `words`. A program sees bare pointers, so whatever else would be misread is refused here."""
    kinds: list[Kind] = []
    for name, value in zip(names := tuple(names), values, strict=True):
        if isinstance(value, tuple):
            kinds.append(flatten(value._fields, value, array_type, words))  # type: ignore[attr-defined]
        elif isinstance(value, int | float | np.number | np.bool_):
            number = value.item() if isinstance(value, np.generic) else value
            kinds.append(type(number))
            words.append(number)
        else:
            array, ndim = (value.words, 1) if isinstance(value, Records) else (value, np.ndim(value))
            if not (isinstance(array, array_type) and ndim and array.flags.c_contiguous):  # type: ignore[attr-defined]
                raise TypeError(f"'{name}' must be a number or a C-contiguous array of this back end")
            kinds.append(ArrayKind(value.dtype, ndim))
            words += [array, *array.shape[:ndim]]  # type: ignore[attr-defined]
    return BundleKind(names, tuple(kinds))


def word_count(kind: Kind) -> int:
    if isinstance(kind, BundleKind):
        return sum(map(word_count, kind.kinds))
    return 1 + kind.ndim if isinstance(kind, ArrayKind) else 1


def parameters(program: Any) -> tuple[str, ...]:
    """Their names, after the team."""
    return tuple(program.__code__.co_varnames[1 : program.__code__.co_argcount])
