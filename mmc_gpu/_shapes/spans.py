"""The spans of a wire: the best division into parabolas, kept where the wire has a kink between two."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

FEWEST = 30  # points to a span
STOPS = 128  # places that are tried for a joint, before each is moved to its best point
PRICE = 100.0  # of a joint, in variances of the scatter
HANGS = 3.0  # deviations of the scatter, by which a span sags
HELD = 0.25  # the kink at a joint, over the whole bend of the span beside it; between equal spans it is 1


def find_spans(points: np.ndarray) -> np.ndarray | None:
    """Each point's span, or None if this is not a wire of several."""
    points = points - points.mean(axis=0)
    axes = np.linalg.eigh(points[:, :2].T @ points[:, :2])[1]
    order = np.argsort(points[:, :2] @ axes[:, 1], kind="stable")
    aside, along, up = np.c_[points[order, :2] @ axes, points[order, 2]].T / (np.ptp(points, axis=0).max())
    scatter = (np.median(np.diff(up) ** 2) + np.mean(np.diff(aside) ** 2)) / 2 + 1e-14
    if up.var() < HANGS * scatter:
        return None
    totals = _running_totals(along, aside, up)
    joints = _refined(totals, _best_joints(totals, PRICE * scatter), PRICE * scatter)
    lengths = np.diff(along[np.minimum(joints, len(up) - 1)])[:, None]
    _, slopes, bends = _parabolas(along, np.c_[aside, up], joints)
    hangs = (bends * lengths**2)[:, 1] / 4 > HANGS * np.sqrt(scatter)
    rises = 2 * (bends * lengths)[:, 1] * hangs
    kinks = np.hypot(*((slopes + bends * lengths)[:-1] - (slopes - bends * lengths)[1:]).T)
    is_held = (kinks > HELD * np.maximum(rises[:-1], rises[1:])) & (hangs[:-1] | hangs[1:])
    if not is_held.any() or np.diff(joints)[hangs].sum() < 2 / 3 * len(up):
        return None
    return np.searchsorted(joints[1:-1][is_held], np.argsort(order), side="right")


def _running_totals(along: np.ndarray, aside: np.ndarray, up: np.ndarray) -> np.ndarray:
    powers = along ** np.arange(5)[:, None]
    terms = np.r_[powers, aside * powers[:3], up * powers[:3], [aside**2 + up**2]]
    return np.cumsum(np.pad(terms, ((0, 0), (1, 0))), axis=1)


def _misfit(totals: np.ndarray) -> np.ndarray:
    """The squares that parabolas leave, aside and up, in stretches with these totals."""
    n, t1, t2, t3, t4 = totals[:5]
    with np.errstate(all="ignore"):
        spread, skew = t2 - t1 * t1 / n, t3 - t1 * t2 / n
        left, bowing = totals[-1], t4 - t2 * t2 / n - skew * skew / spread
        for y0, y1, y2 in (totals[5:8], totals[8:11]):
            linear = y1 - t1 * y0 / n
            left = (
                left
                - y0**2 / n
                - linear**2 / spread
                - (y2 - t2 * y0 / n - skew * linear / spread) ** 2 / bowing
            )
    return np.where((n > 3) & (spread > 0) & (bowing > 0), np.abs(left), np.inf)


def _best_joints(totals: np.ndarray, price: float) -> np.ndarray:
    """By dynamic programming. They begin with 0 and end with the number of points."""
    n = totals.shape[1] - 1
    stops = np.linspace(0, n, min(3 * n // FEWEST, STOPS) + 1).astype(int)
    costs = _misfit(totals[:, stops, None] - totals[:, None, stops]) + price
    best, before = np.zeros(len(stops)), np.zeros(len(stops), int)
    best[1] = np.inf
    for stop in range(2, len(stops)):  # two steps at least, so that no piece just wraps a joint
        offers = best[: stop - 1] + costs[stop, : stop - 1]
        before[stop] = offers.argmin()
        best[stop] = offers[before[stop]]
    path = [len(stops) - 1]
    while path[-1]:
        path.append(before[path[-1]])
    return stops[path[::-1]]


def _refined(totals: np.ndarray, joints: np.ndarray, price: float) -> np.ndarray:
    """Each joint at its best point. Of two that had a joint between them, one is then needless."""
    for _ in range(2):
        kept = [0]
        for stop in joints[2:]:
            first, inner, last = totals[:, [kept[-1]]], totals[:, kept[-1] + 1 : stop], totals[:, [stop]]
            costs = _misfit(inner - first) + _misfit(last - inner)
            if costs.min() + price < _misfit(last - first)[0]:
                kept.append(kept[-1] + 1 + int(costs.argmin()))
        joints = np.array([*kept, joints[-1]])
    return joints


def _parabolas(along: np.ndarray, across: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """The three terms of each piece's, about its middle."""
    terms = []
    for start, stop in pairwise(joints):
        places = along[start:stop] - (along[start] + along[stop - 1]) / 2
        terms.append(np.linalg.lstsq(places[:, None] ** np.arange(3), across[start:stop])[0])
    return np.stack(terms, axis=1)
