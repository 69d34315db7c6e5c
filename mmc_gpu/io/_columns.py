"""Which columns of a table are coordinates."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from mmc_gpu.io._safety import UnusableError

LABEL = "ClusterID"
LONGITUDE, LATITUDE = ("longitude", "lon", "long", "lng"), ("latitude", "lat")
AXES = (  # the names of each axis, the most trusted first
    ("x", "easting", "east", *LONGITUDE),
    ("y", "northing", "north", *LATITUDE),
    ("z", "elevation", "elev", "altitude", "alt", "height"),
)
CLASS_NAMES = ("classification", "class", "scalar_classification")
ATTRIBUTES = {
    *CLASS_NAMES,
    *("intensity", "reflectance", "red", "green", "blue", "rgb", "rgba", "color", "colour"),
    *("", "id", "index", "name", "label", "time", "gpstime"),
}
SCAN_COLUMNS = 9  # x y z, a normal and a colour; a wider table of fractions is an embedding
NAMES_SHOWN = 8


def plain(name: str) -> str:
    """A column's name without case, unit or comment mark: '//X (m)' is 'x'."""
    return re.sub(r"[(\[].*", "", name).strip("#/ \t").lower()


def find_axes(names: Sequence[str]) -> list[int]:
    """The columns named as x, y and perhaps z, or none."""
    names = [plain(name) for name in names]
    found = [next((name for name in axis if name in names), None) for axis in AXES]
    if None in found[:2]:
        return []
    for name in filter(None, found):
        if names.count(name) > 1:
            raise UnusableError(f"two columns are named {name}. Choose by number, as in --columns 1,2,3.")
    return [names.index(name) for name in found if name]


def choose_columns(names: Sequence[str] | None, sample: np.ndarray, columns: str | None) -> list[int]:
    """The coordinate columns, given their names if any and the first rows (NaN where not a number)."""
    if columns is not None:
        return _requested(names, sample.shape[1], columns)
    if names is None:
        return _by_values(sample, f"it has {sample.shape[1]} columns and no header")
    others = [column for column, name in enumerate(names) if plain(name) != LABEL.lower()]
    unknown = [column for column in others if plain(names[column]) not in ATTRIBUTES]
    axes = find_axes(names)
    if len(axes) == 3 or (axes and sorted(axes) == unknown):
        return axes
    cause = f"its columns ({_listed(names)}) are not named x, y, z"
    if axes or unknown != others:
        raise _ambiguous(cause)
    return [others[column] for column in _by_values(sample[:, others], cause)]


def says_degrees(names: Sequence[str] | None, chosen: Sequence[int]) -> bool | None:
    return True if names and any(plain(names[column]) in LONGITUDE for column in chosen) else None


def class_column(names: Sequence[str] | None) -> int:
    for column, name in enumerate(names or []):
        if plain(name) in CLASS_NAMES:
            return column
    raise UnusableError("--classes needs a column named classification, and there is none.")


def fractional(sample: np.ndarray) -> np.ndarray:
    """Which columns hold fractions. Colours, intensities, classes and ids seldom do."""
    return (np.modf(sample)[0] != 0).any(axis=0, where=np.isfinite(sample))


def _by_values(sample: np.ndarray, cause: str) -> list[int]:
    width, measured = sample.shape[1], fractional(sample)
    if (width <= 3 and np.isfinite(sample).any(axis=0).all()) or (width > SCAN_COLUMNS and measured.all()):
        return list(range(width))
    if measured[:3].all() and not measured[3:].any():
        return [0, 1, 2]
    raise _ambiguous(cause)


def _ambiguous(cause: str) -> UnusableError:
    return UnusableError(
        f"{cause}, so it is unclear which are coordinates. Choose them by name or number, "
        "as in --columns 1,2,3 or --columns 2-385, or pass --columns all."
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:NAMES_SHOWN])) + (", ..." if len(names) > NAMES_SHOWN else "")


def _requested(names: Sequence[str] | None, width: int, columns: str) -> list[int]:
    if columns == "all":
        return list(range(width))
    known = [plain(name) for name in names or []]
    chosen: list[int] = []
    for item in map(plain, columns.split(",")):
        if (span := re.fullmatch(r"(\d+)(?:-(\d+))?", item)) is not None:
            first, last = int(span[1]), int(span[2] or span[1])
            if not 1 <= first <= last <= width:
                raise UnusableError(f"there is no column {item}: they are numbered 1 to {width}.")
            chosen += range(first - 1, last)
        elif item in known:
            chosen.append(known.index(item))
        else:
            choices = f"it has {_listed(names)}" if names else f"choose by number, 1 to {width}"
            raise UnusableError(f"there is no column {item!r}: {choices}.")
    return chosen
