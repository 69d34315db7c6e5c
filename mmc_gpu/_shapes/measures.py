"""From each cluster's fit to its measures, on the host."""

from __future__ import annotations

import numpy as np

from mmc_gpu._shapes.forms import CATENARY, CONE, CYLINDER, FREE, LINE, NAMES, PLANE, ROUND, SPHERE, Fit
from mmc_gpu.kernels.programs import Records

LEVEL = 1e-3  # the slope, in radians, below which a plane faces no way


def enter_measures(table: np.ndarray, fits: Records[Fit]) -> None:
    """Write what the fits say. They are in three dimensions, and the table may be in two."""
    forms, p, scales = (fits.column(name) for name in ("form", "values", "scale"))
    table["shape"], d = np.array(NAMES)[forms], table["normal"].shape[1]
    table["shape_residual"] = np.where(forms == FREE, np.nan, fits.column("residual"))
    table["tolerance"] = np.where(scales > 0, fits.column("tolerance"), np.nan)
    table["fit"] = np.where(scales > 0, fits.column("share"), np.nan)

    def enter(name: str, values: np.ndarray, *where: int) -> None:
        rows = np.isin(forms, where)
        table[name][rows] = (values[:, :d] if values.ndim == 2 else values)[rows]

    with np.errstate(all="ignore"):  # every measure is worked out for every row
        start, middle, end = trace(fits, np.array([0, 0.5, 1])).transpose(1, 0, 2)
        chords, lengths = upward(_unit(end - start)), np.linalg.norm(end - start, axis=1)
        low, high, growth = fits.column("low"), fits.column("high"), p[:, 5] * (forms == CONE)
        enter("normal", upward(plane_normals(fits)), PLANE)
        enter("direction", chords, CYLINDER, CONE, LINE, CATENARY)
        enter("radius", (p[:, 4] + growth * (low + high) / 2) * scales, *ROUND)
        enter("taper", growth * (high - low) * scales / (chords * (start - end)).sum(axis=1), CONE)
        enter("centre", middle, CYLINDER, CONE, LINE)
        enter("centre", fits.column("origin") + scales[:, None] * _turned(fits, p[:, :3]), SPHERE)
        enter("length", lengths, CYLINDER, CONE, LINE)
        for name, values in zip(("length", "sag"), _hanging(fits), strict=True):
            enter(name, values * scales, CATENARY)
    if d == 3:
        _enter_tilts(table)
    table["normal"][np.isin(forms, ROUND)] = np.nan


def _enter_tilts(table: np.ndarray) -> None:
    """Of its direction if it has one, and else of its best plane."""
    has_direction = np.isfinite(table["direction"][:, 0])
    east, north, up = np.where(has_direction[:, None], table["direction"] * [-1, -1, 1], table["normal"]).T
    run = np.hypot(east, north)
    slopes = np.where(has_direction, np.arctan2(up, run), np.arctan2(run, up))
    table["slope"] = np.degrees(slopes)
    table["aspect"] = np.where(
        (run > LEVEL) & (slopes > LEVEL), np.degrees(np.arctan2(east, north)) % 360, np.nan
    )


def plane_normals(fits: Records[Fit]) -> np.ndarray:
    p = fits.column("values")
    return _unit(_turned(fits, np.c_[-p[:, 1], -p[:, 2], np.ones(len(p))]))


def trace(fits: Records[Fit], along: np.ndarray) -> np.ndarray:
    """Places (c, k, 3) on each line, axis or catenary, at these shares of the way from end to end."""
    p, low, high = (
        fits.column("values").T[:, :, None],
        fits.column("low")[:, None],
        fits.column("high")[:, None],
    )
    with np.errstate(all="ignore"):
        u, is_hanging = low + along * (high - low), fits.column("form")[:, None] == CATENARY
        rise = np.where(is_hanging, (np.cosh(p[4] * u + p[3]) - np.cosh(p[3])) / p[4], p[3] * u)
        local = np.stack([u, p[0] + p[1] * u + is_hanging * p[5] * rise, p[2] + rise], axis=2)
        return fits.column("origin")[:, None] + fits.column("scale")[:, None, None] * local @ fits.column(
            "frame"
        )


def upward(axes: np.ndarray) -> np.ndarray:
    """With the last coordinate that is not nil made positive, so that roofs face up."""
    leading = axes.shape[1] - 1 - np.argmax(np.abs(axes[:, ::-1]) > 1e-9, axis=1)
    return axes * np.sign(axes[np.arange(len(axes)), leading])[:, None]


def _hanging(fits: Records[Fit]) -> tuple[np.ndarray, np.ndarray]:
    """Each catenary's length, and its greatest depth below its chord, which is where the two are parallel."""
    steepness, curvature = fits.column("values").T[3:5]
    start, end = (curvature * fits.column(name) + steepness for name in ("low", "high"))
    slope = (np.cosh(end) - np.cosh(start)) / (end - start)
    deepest = np.arcsinh(slope)
    sag = np.cosh(start) + slope * (deepest - start) - np.cosh(deepest)
    return (np.sinh(end) - np.sinh(start)) / curvature, sag / curvature


def _turned(fits: Records[Fit], vectors: np.ndarray) -> np.ndarray:
    return (vectors[:, None] @ fits.column("frame"))[:, 0]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
