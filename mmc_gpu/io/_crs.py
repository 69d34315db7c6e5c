"""A LAS file's coordinate system, as pyproj reads it: its units, and whether it is another file's."""

from __future__ import annotations

import math
import re
import warnings
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from mmc_gpu.io import _las_geokeys as geokeys
from mmc_gpu.io._las_file import LasFile

if TYPE_CHECKING:
    from pyproj import CRS

PROJECTION_USER, WKT, KEYS, KEY_NUMBERS = b"LASF_Projection", 2112, 34735, 34736
HORIZONTAL_NODE, VERTICAL_NODE = r"\b(PROJ|GEOG)CR?S\s*\[", r"\bVERT_?CR?S\s*\["
SAME_UNIT = 1e-6  # more than a rounded factor is off by, and less than the two kinds of foot differ
SAME_PARAMETER = 1e-8  # relative; false eastings are rounded differently in feet and in metres


class Unit(NamedTuple):
    name: str
    metres: float

    def matches(self, other: Unit) -> bool:
        return math.isclose(self.metres, other.metres, rel_tol=SAME_UNIT)


@dataclass(frozen=True)
class System:
    """Each field is None where the file does not say."""

    horizontal: CRS | None = None
    vertical: CRS | None = None
    unit: Unit | None = None  # of x and y, if they are lengths
    height_unit: Unit | None = None
    in_degrees: bool | None = None
    wording: object = None  # to compare where pyproj finds no `horizontal` in it

    @property
    def height_factor(self) -> float:
        """Takes heights to the unit of x and y."""
        if self.unit and self.height_unit and not self.unit.matches(self.height_unit):
            return self.height_unit.metres / self.unit.metres
        return 1

    @property
    def conversion(self) -> str:
        return " to ".join(unit.name for unit in (self.height_unit, self.unit) if unit)

    def wkt(self) -> str | None:
        """For another file to state. It has the vertical system too, if that is in the heights' unit."""
        if not self.horizontal:
            return None
        if (
            self.vertical
            and self.height_unit
            and self.height_unit.matches(_axis_unit(self.vertical.axis_info[0]))
        ):
            from pyproj.crs import CompoundCRS

            return CompoundCRS(
                f"{self.horizontal.name} + {self.vertical.name}", [self.horizontal, self.vertical]
            ).to_wkt()
        return self.horizontal.to_wkt()

    def conflict(self, other: System) -> str | None:
        """What keeps the points of two files from being one cloud."""
        if self.wording and other.wording and not self._same_plan(other):
            return "coordinate systems"
        ours, theirs = (system.height_unit or system.unit for system in (self, other))
        if not (ours.matches(theirs) if ours and theirs else self.height_factor == other.height_factor):
            return f"vertical units ({' and '.join(u.name if u else 'none stated' for u in (ours, theirs))})"
        if self.vertical and other.vertical and not _same_datum(self.vertical, other.vertical):
            return f"vertical coordinate systems ({self.vertical.name} and {other.vertical.name})"
        return None

    def _same_plan(self, other: System) -> bool:
        if self.unit and other.unit and not self.unit.matches(other.unit):
            return False
        if self.horizontal and other.horizontal:
            return _same_horizontal(self.horizontal, other.horizontal)
        return self.wording == other.wording


def coordinate_system(las: LasFile) -> System:
    wkt, keys, numbers = (las.first_data((PROJECTION_USER, number)) for number in (WKT, KEYS, KEY_NUMBERS))
    text = wkt.partition(b"\0")[0].decode(errors="replace").strip("'\" \r\n")
    return _system(text, keys, numbers, las.header.global_encoding.wkt)


@lru_cache
def _system(text: str, directory: bytes, numbers: bytes, wkt_rules: bool) -> System:
    """Where there are both, the header says which rules, and the other may add the unit of height."""
    from_wkt = _from_wkt(text) if text else System()
    from_keys = _from_keys(geokeys.read_keys(directory, numbers)) if directory else System()
    stated = (from_wkt, from_keys) if wkt_rules else (from_keys, from_wkt)
    first, second = sorted(stated, key=lambda s: (not s.horizontal, s.in_degrees is None, not s.wording))
    if not first.height_unit and not (first.unit and second.unit and not first.unit.matches(second.unit)):
        return replace(first, vertical=second.vertical, height_unit=second.height_unit)
    return first


def _from_wkt(text: str) -> System:
    """pyproj refuses a whole for one bad part, and passes over a VERTCS nested in a PROJCS."""
    system = _described(_parsed(text) or _parsed(_node(text, HORIZONTAL_NODE)))
    if not system.height_unit:
        heights = _described(_parsed(_node(text, VERTICAL_NODE)))
        system = replace(system, vertical=heights.vertical, height_unit=heights.height_unit)
    if not system.horizontal and (kind := re.search(HORIZONTAL_NODE, text)):
        system = replace(system, in_degrees=kind[1] == "GEOG")
    return replace(system, wording=text)


def _from_keys(keys: dict[int, float]) -> System:
    """A unit key overrides the unit of the code beside it: that is how most files say NAVD88 in feet."""
    plan = _described(geokeys.horizontal_crs(keys, _linear_unit(keys)))
    heights = _described(geokeys.epsg_crs(keys.get(geokeys.VERTICAL_CRS)))
    by_model = geokeys.IN_DEGREES.get(keys.get(geokeys.MODEL, 0))
    in_degrees = plan.in_degrees if plan.horizontal else by_model
    return System(
        horizontal=plan.horizontal,
        vertical=heights.vertical or plan.vertical,
        unit=None if in_degrees else _linear_unit(keys) or plan.unit,
        height_unit=_epsg_unit(keys.get(geokeys.VERTICAL_UNIT)) or heights.height_unit or plan.height_unit,
        in_degrees=in_degrees,
        wording=geokeys.horizontal_keys(keys) or None,
    )


def _described(crs: CRS | None) -> System:
    if crs is None:
        return System()
    crs = _unbound(crs)
    parts = list(map(_unbound, crs.sub_crs_list)) or [crs]
    vertical = next((part for part in parts if part.is_vertical), None)
    horizontal = next((part for part in parts if not part.is_vertical), None)
    height = next(
        (axis for part in parts for axis in part.axis_info if axis.direction in ("up", "down")), None
    )
    system = System(vertical=vertical, height_unit=_axis_unit(height) if height else None)
    if horizontal is None:
        return system
    in_degrees = horizontal.is_geographic
    unit = None if in_degrees else _axis_unit(horizontal.axis_info[0])
    return replace(system, horizontal=horizontal.to_2d(), unit=unit, in_degrees=in_degrees)


def _unbound(crs: CRS) -> CRS:
    return crs.source_crs if crs.is_bound and crs.source_crs else crs


def _parsed(text: str) -> CRS | None:
    import pyproj

    try:
        return pyproj.CRS.from_wkt(text)
    except pyproj.exceptions.CRSError:
        return None


def _node(text: str, opening: str) -> str:
    """The first WKT node of a kind, up to its closing bracket."""
    if not (found := re.search(opening, text)):
        return ""
    depths = accumulate((letter == "[") - (letter == "]") for letter in text[found.end() :])
    length = next((index + 1 for index, depth in enumerate(depths) if depth < 0), 0)
    return text[found.start() : found.end() + length]


@lru_cache
def _known_units() -> dict[str, Any]:
    from pyproj.database import get_units_map

    return get_units_map(auth_name="EPSG", category="linear")


def _axis_unit(axis: Any) -> Unit:
    """A known name counts for more than the factor: some writers give every unit of height as 1.0."""
    known = _known_units().get(axis.unit_name) if axis.unit_conversion_factor == 1 else None
    return Unit(axis.unit_name, known.conv_factor if known else axis.unit_conversion_factor)


def _epsg_unit(code: float | None) -> Unit | None:
    return next((Unit(u.name, u.conv_factor) for u in _known_units().values() if int(u.code) == code), None)


def _linear_unit(keys: dict[int, float]) -> Unit | None:
    size = keys.get(geokeys.LINEAR_UNIT_SIZE, 0)
    return _epsg_unit(keys.get(geokeys.LINEAR_UNIT)) or (Unit(f"{size:g} m", size) if size > 0 else None)


def _same_datum(first: CRS, second: CRS) -> bool:
    return (
        first.datum == second.datum or _codes_agree(first.datum, second.datum) or _codes_agree(first, second)
    )


def _codes_agree(first: Any, second: Any) -> bool:
    ours, theirs = (item.to_json_dict().get("id") if item else None for item in (first, second))
    return ours is not None and ours == theirs


def _same_horizontal(first: CRS, second: CRS) -> bool:
    """Whatever their names, units and order of axes: in LAS, x is always east."""
    if first.equals(second, ignore_axis_order=True):
        return True
    if not (first.geodetic_crs and second.geodetic_crs):
        return False
    if not (
        first.geodetic_crs.equals(second.geodetic_crs, ignore_axis_order=True) or _same_datum(first, second)
    ):
        return False
    ours, theirs = _parameters(first), _parameters(second)
    return bool(ours) and ours.keys() == theirs.keys() and all(_same_value(ours[n], theirs[n]) for n in ours)


def _parameters(crs: CRS) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):  # that the datum is lost, which is compared apart
        parameters = crs.to_dict()
    parallels = sorted(parameters.pop(name) for name in ("lat_1", "lat_2") if name in parameters)
    apart = {"units", "to_meter", "datum", "ellps", "towgs84", "a", "b", "rf"}
    return {n: value for n, value in parameters.items() if n not in apart} | dict(
        zip(("lat_1", "lat_2"), parallels, strict=False)
    )


def _same_value(first: Any, second: Any) -> bool:
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=SAME_PARAMETER)
    return bool(first == second)
