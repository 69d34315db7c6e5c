"""Which columns of a table are coordinates."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from mmc_gpu.io._safety import UnusableError

LABEL, OBJECT, GROUND, HEIGHT = "ClusterID", "ObjectID", "Ground", "HeightAboveGround"  # the last is PDAL's
RESULT = re.compile(
    rf"Cluster(ID|Probability|Level\d+|Exemplar|Duplicate|Residual|Normal[XYZ]|{OBJECT}|{GROUND}|{HEIGHT})",
    re.IGNORECASE,
)
LONGITUDE, LATITUDE = ("longitude", "lon", "long", "lng"), ("latitude", "lat")
AXES = (  # the names of each axis, the most trusted first
    ("x", "easting", "east", *LONGITUDE),
    ("y", "northing", "north", *LATITUDE),
    ("z", "elevation", "elev", "altitude", "alt", "height"),
)
# What surrounds an axis in names such as POINT_X, xcoord and position.x_m.
FILLER = r"[\W_]*(?:points?|pt|coord(?:inate)?s?|pos(?:ition)?|cartesian|utm|mm|m|ft)?[\W_]*"
CLASS_NAMES = ("classification", "class", "scalar_classification")
ATTRIBUTE = re.compile(
    rf"{'|'.join(CLASS_NAMES)}|intensity|reflectance|red|green|blue|rgba?|colou?r|name|label|(gps)?time"
    r"|(.*[\W_]|object|point|[fgo])?(id|index|idx|no\.?|nr\.?|number)|point|row|col(umn)?"
    r"||unnamed: \d+|__index_level_\d+__"
)
PACKED = re.compile(
    r"(.*[\W_])?(emb(eddings?)?|vec(tors?)?|geom(etry)?|wk[tb]|coord(inate)?s|position)([\W_].*)?"
)
SCAN_COLUMNS = 9  # x y z, a normal and a colour; a wider table of fractions is an embedding
SURE_ROWS = 10  # from which whole numbers that never repeat are no accident
NAMES_SHOWN = 8


def plain(name: str) -> str:
    """A column's name without case, unit or comment mark: '//X (m)' is 'x'."""
    return re.sub(r"[(\[].*", "", name).strip("#/ \t").lower()


def find_axes(names: Sequence[str]) -> list[int]:
    """The columns named as x, y and perhaps z, or none."""
    names = [plain(name) for name in names]
    found = [_find_axis(names, spellings) for spellings in AXES]
    return [column for column in found if column is not None] if None not in found[:2] else []


def find_height(names: Sequence[str]) -> int | None:
    return _find_axis([plain(name) for name in names], AXES[2])


def _find_axis(names: list[str], spellings: Sequence[str]) -> int | None:
    for pattern in (*spellings, *(f"{FILLER}{spelling}{FILLER}" for spelling in spellings)):
        columns = [column for column, name in enumerate(names) if re.fullmatch(pattern, name)]
        if len(columns) > 1:
            both = " and ".join(dict.fromkeys(names[column] for column in columns))
            raise UnusableError(f"two columns are named {both}. Choose by number, as in --columns 1,2,3.")
        if columns:
            return columns[0]
    return None


def choose_columns(
    names: Sequence[str] | None, sample: np.ndarray, columns: str | None, xyz_first: bool = False
) -> list[int]:
    """The coordinate columns, given their names if any and the first rows.

    In `sample`, NaN stands for text and infinity for a missing number.
    `xyz_first` says that the kind of file usually begins its rows with the coordinates.
    """
    if columns is not None:
        return requested(names, sample.shape[1], columns)
    numeric = np.flatnonzero(~np.isnan(sample).all(axis=0)).tolist()
    if names is None:
        cause = f"it has {sample.shape[1]} columns and no header"
        return [numeric[column] for column in _by_values(sample[:, numeric], cause, xyz_first)]
    others = [column for column in numeric if not RESULT.fullmatch(plain(names[column]))]
    unknown = [column for column in others if not ATTRIBUTE.fullmatch(plain(names[column]))]
    axes = find_axes(names)
    if len(axes) == 3 or (axes and set(unknown) <= set(axes)):
        return axes
    unread = [name for at, name in enumerate(names) if at not in numeric and PACKED.fullmatch(plain(name))]
    if unread and len(unknown) <= SCAN_COLUMNS:
        raise ambiguous(f"its column {unread[0]!r} holds no vectors or points in a form that can be read")
    cause = f"its columns ({listed(names)}) are not named x, y, z"
    if axes or (unknown != others and len(unknown) <= SCAN_COLUMNS):
        raise ambiguous(cause)
    return [unknown[column] for column in _by_values(sample[:, unknown], cause, xyz_first=False)]


def refuse_counters(points: np.ndarray, chosen: Sequence[int]) -> None:
    """Refuse a column that numbers the rows. A grid's x repeats, and an id does not."""
    whole = ~fractional(points[:1000])
    for column in np.flatnonzero(whole).tolist():
        steps = np.diff(np.sort(points[:, column]))
        counts_up = len(points) > 2 and (np.diff(points[:, column]) == 1).all()
        if counts_up or (len(points) >= SURE_ROWS and whole.sum() == 1 and (steps >= 1).all()):
            raise ambiguous(f"column {chosen[column] + 1} looks like an id")


def refuse_attributes(sample: np.ndarray) -> None:
    """Refuse a plain array that may be a scan, with colours, intensities or normals after x, y and z."""
    sample = sample[np.isfinite(sample).all(axis=1)]
    xyz, rest = sample[:, :3], sample[:, 3:]
    if not rest.size or sample.shape[1] > SCAN_COLUMNS or not fractional(xyz).all():
        return
    triples = [rest[:, start : start + 3] for start in range(rest.shape[1] - 2)]
    signs = {
        "whole numbers": not fractional(rest).all(),
        "values from 0 to 1": _in_unit_interval(rest).any() and not _in_unit_interval(xyz).all(),
        "multiples of 1/255": np.isclose(255 * rest, np.round(255 * rest), rtol=0, atol=1e-3)
        .all(axis=0)
        .any(),
        "unit vectors": any(np.allclose(np.linalg.norm(each, axis=1), 1, atol=1e-2) for each in triples),
    }
    for sign, is_shown in signs.items():
        if is_shown:
            raise UnusableError(
                f"three columns of fractions are followed by {sign}, which may be colours, intensities or "
                "normals. Pass --columns 1,2,3 or --columns all."
            )


def says_degrees(names: Sequence[str] | None, chosen: Sequence[int]) -> bool | None:
    return (
        True if names and _find_axis([plain(names[c]) for c in chosen[:3]], LONGITUDE) is not None else None
    )


def class_column(names: Sequence[str] | None) -> int:
    for column, name in enumerate(names or []):
        if plain(name) in CLASS_NAMES:
            return column
    raise UnusableError("--classes needs a column named classification, and there is none.")


def fractional(sample: np.ndarray) -> np.ndarray:
    """Which columns hold fractions. Colours, intensities, classes and ids seldom do."""
    return (np.modf(sample)[0] != 0).any(axis=0, where=np.isfinite(sample))


def _in_unit_interval(sample: np.ndarray) -> np.ndarray:
    return (sample.min(axis=0) >= 0) & (sample.max(axis=0) <= 1)


def _by_values(sample: np.ndarray, cause: str, xyz_first: bool) -> list[int]:
    width, measured = sample.shape[1], fractional(sample)
    if 0 < width <= 3:
        return list(range(width))
    if xyz_first:
        # Whole numbers that run ahead of later fractions may be a scan's rows and columns.
        runs = ~measured[:2] & (np.fmax.reduce(sample[:, :2]) > np.fmin.reduce(sample[:, :2]))
        if not (runs.any() and measured[3:].any()):
            return [0, 1, 2]
    elif width > SCAN_COLUMNS and measured.all():
        return list(range(width))
    elif width and measured[:3].all() and not measured[3:].any():
        return [0, 1, 2]
    raise ambiguous(cause)


def ambiguous(cause: str) -> UnusableError:
    return UnusableError(
        f"{cause}, so it is unclear which are coordinates. Choose them by name or number, "
        "as in --columns 1,2,3 or --columns 2-385, or pass --columns all."
    )


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:NAMES_SHOWN])) + (", ..." if len(names) > NAMES_SHOWN else "")


def requested(names: Sequence[str] | None, width: int, columns: str) -> list[int]:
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
            choices = f"it has {listed(names)}" if names else f"choose by number, 1 to {width}"
            raise UnusableError(f"there is no column {item!r}: {choices}.")
    return chosen
