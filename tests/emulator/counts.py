"""What an array operation would cost in real CuPy: the kernels it compiles, and the bytes it moves."""

import numpy as np

ALLOCATORS = ("empty", "empty_like", "zeros", "zeros_like")  # the last two call memset
GATHERS = ("take", "take_along_axis", "getitem", "searchsorted")
SORTS = ("argpartition", "argsort", "lexsort", "median", "partition", "sort", "tocsr", "unique")
# Kernels behind the routines that take several, by CuPy's source. Sorting and linear algebra are precompiled.
KERNELS = {"bincount": 3, "cumsum": 3, "flatnonzero": 3, "median": 3, "nonzero": 3, "tocsr": 6, "unique": 6}


def arrays_in(value):
    if isinstance(value, np.ndarray | np.generic):
        return [np.asarray(value)]
    return [array for each in value for array in arrays_in(each)] if isinstance(value, tuple | list) else []


def cost(name, operands, result):
    """The kernels, each known by its operation, dtypes and layout, and the bytes read and written."""
    given, made = arrays_in(operands), arrays_in(result)
    is_in_place = name == "setitem" or name.startswith("__i") or name.endswith(".at")
    is_view = made and all(any(np.may_share_memory(each, other) for other in given) for each in made)
    if name.startswith("empty") or (is_view and not is_in_place) or not any(each.size for each in made):
        return set(), 0
    written = sum(each.nbytes for each in made)
    if name in ALLOCATORS:
        return set(), written
    read = [min(each.nbytes, written) if name in GATHERS else each.nbytes for each in given]
    # CuPy folds the axes of contiguous arrays of one shape into one.
    shapes = {each.shape for each in given if each.ndim}
    is_flat = len(shapes) <= 1 and all(each.flags.c_contiguous for each in given)
    layout = "flat" if is_flat else tuple(each.ndim for each in given)
    key = name, tuple(each.dtype.str for each in (*given, *made)), layout, made[0].ndim == 0
    return {(*key, part) for part in range(KERNELS.get(name, 1))}, sum(read) + written
