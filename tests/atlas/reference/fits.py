"""A local fit to some parts, and its cost."""

from dataclasses import dataclass, replace

import numpy as np

from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.fits import SLENDER, SPARE_CELLS


@dataclass(eq=False)
class Fit:
    """In its frame, each normal coordinate is [1, u] · heights · [1, u], for the tangent ones u."""

    dimension: int
    points: int
    centre: np.ndarray
    frame: np.ndarray
    variances: np.ndarray
    spacing: float
    extent: float
    penalty: float
    heights: np.ndarray = None
    noise: float = 0
    misfit: float = 0

    def cost(self, floor=0, least=0):
        misfit = np.sqrt(max(self.misfit + (c.FLOOR * self.spacing) ** 2 + floor, least))
        thickness = misfit / self.extent / c.THIN
        return np.log(misfit) - c.SIZE * np.log(self.extent) + thickness**2 + self.penalty

    def locate(self, place):
        """Its coordinates along the fit, and its heights above."""
        along, across = np.split(self.frame @ (place - self.centre), [self.dimension])
        return along, across - self.heights @ np.r_[1, along] @ np.r_[1, along]

    def extend(self, place):
        """The fit's point under a place, and the projection onto its tangents there."""
        ends = np.r_[1, self.locate(place)[0]]
        tangents = self.frame.T @ np.r_[np.eye(self.dimension), 2 * (self.heights @ ends)[:, 1:]]
        foot = self.centre + np.r_[ends[1:], self.heights @ ends @ ends] @ self.frame
        return foot, tangents @ np.linalg.pinv(tangents)


def moments(places):
    return places.mean(axis=0), np.atleast_2d(np.cov(places.T, bias=True))


def principal(covariance):
    variances, axes = np.linalg.eigh(covariance)
    return variances[::-1].clip(0), axes.T[::-1]


def best_fit(points, spacings, cells, label, is_finest):
    """The cheapest model of a label's parts in these cells, or in half of them; or None."""
    fits, most = [], min(points.shape[1] - 1, 3)
    for size in (c.SUPPORT, c.SUPPORT // 2):
        parts = [cell[label] for cell in cells[:size] if label in cell]
        if len(parts) < 2 + SPARE_CELLS:
            break
        v = principal(moments(points[np.concatenate(parts)])[1])[0]
        tried = range(1, 1 + (most if size == c.SUPPORT else np.linalg.norm(v) > SLENDER * v.sum()))
        fits += [
            fit(points, spacings, parts, m, is_finest) for m in tried if m == most or 2 * v[m] < v[m - 1]
        ]
    return min(filter(None, fits), key=Fit.cost, default=None)


def fit(points, spacings, parts, m, is_finest):
    members, counts = np.concatenate(parts), np.array([len(part) for part in parts])
    weights, (centre, covariance) = counts / len(members), moments(points[members])
    cells, (variances, frame) = 1 / (weights @ weights), principal(covariance)
    if cells < m + 1 + SPARE_CELLS:
        return None
    means, inner = map(
        np.array, zip(*(moments((points[part] - centre) @ frame.T) for part in parts), strict=True)
    )
    filled = 1
    if not is_finest:
        traces = np.trace(inner, axis1=1, axis2=2)
        discs = np.sqrt(2 * (traces**2 - (inner**2).sum(axis=(1, 2))).clip(0)) + c.SLIVER * traces
        spreads = (discs if m > 1 else traces) + np.square([spacings[part].mean() for part in parts])
        filled = min(c.GAPS**2 * np.exp(weights @ np.log(spreads)) / m * cells ** (2 / m) / variances[0], 1)
    places, within = (
        means[:, :m] / np.sqrt(variances[:m]),
        weights @ np.diagonal(inner, 0, 1, 2)[:, :m] / variances[:m],
    )
    kurtosis = weights @ places**4 + 6 * within * (1 - within) + 1.8 * within**2
    even = min(((kurtosis - (weights @ places**3) ** 2).min() - 1) / 0.8, 1)
    if filled * even <= c.SLIVER:
        return None
    penalty = c.LUCK / np.sqrt(len(members)) - c.STEEP * np.log(np.sqrt(filled) * even)
    extent, spacing = np.sqrt(variances[m - 1]) * filled * even, spacings[members].mean()
    layout = Fit(m, len(members), centre, frame, variances, spacing, extent, penalty)

    ends = np.c_[np.ones(len(parts)), means[:, :m]]
    products = ends[:, :, None] * ends[:, None] + np.pad(inner[:, :m, :m], ((0, 0), (1, 0), (1, 0)))

    def graded(heights, terms):
        between = (
            weights
            @ (means[:, m:] - np.einsum("kab,nab->kn", products, heights)) ** 2
            * cells
            / (cells - terms)
        )
        slopes = 2 * np.einsum("nab,kb->kna", heights[:, 1:], ends)
        normals = np.concatenate([-slopes, np.tile(np.eye(len(heights)), (len(parts), 1, 1))], axis=2)
        noises = between + np.einsum("k,kna,kab,knb->n", weights, normals, inner, normals)
        least = noises + (c.EXACT * spacing) ** 2
        misfit = noises.sum() + between.sum() * (np.sqrt(counts.mean()) - 1)
        slenderness = extent / np.sqrt(misfit + (c.FLOOR * spacing) ** 2)
        oddness = max(np.log(least.max() / least.min()) / 2 - c.ROUND, 0)
        odd = (m == 1) * (c.STEEP * oddness + c.LENGTH * np.log(slenderness) - c.CURVE)
        return replace(
            layout, heights=heights, noise=noises.sum(), misfit=misfit, penalty=penalty + odd
        ), between.sum()

    flat, off_flat = graded(np.zeros((len(centre) - m, 1 + m, 1 + m)), 1 + m)
    if 2 * variances[m] >= variances[m - 1] or kurtosis.max() > 3:
        return flat
    if cells < (terms := (1 + m) * (2 + m) // 2) + SPARE_CELLS:
        return flat
    roots = np.sqrt(weights)[:, None]
    heights = np.linalg.lstsq(roots * products.reshape(len(parts), -1), roots * means[:, m:], rcond=1e-12)[0]
    bent, off_bent = graded(heights.T.reshape(-1, 1 + m, 1 + m), terms)
    if off_bent >= np.exp(-2 * c.BEND * m) * off_flat:
        return flat
    bent.penalty += c.BEND * m
    return min(replace(flat, heights=bent.heights, noise=bent.noise), bent, key=Fit.cost)


def find_patterns(octaves, whole):
    """For each cell above the points, how much of the cloud around it is exact and parallel."""
    d, axes, shares = len(next(filter(None, whole[1])).centre), [], {}
    for each in whole[1]:
        axes.append(
            np.zeros(d * d + 1)
        )  # the outer product of an exact flat's normal, and 1 for an exact line
        if each and d > 2:
            limit = (c.EXACT * each.spacing) ** 2
            normals = np.outer(each.frame[-1], each.frame[-1]) / (1 + (each.variances[-1] / limit) ** 2)
            axes[-1] = np.append(0 * normals, 1) if each.variances[1] < limit else np.append(normals, 0)
    for at, octave in enumerate(octaves[1:], 1):
        if at > 1:
            axes = [np.array(axes)[octave.children(cell)].mean(axis=0) for cell in range(len(octave.sites))]
        normals, lines = np.split(np.array(axes)[octave.near].mean(axis=1), [-1], axis=1)
        flats = normals[:, :: d + 1].sum(axis=1)
        shares[at] = lines[:, 0] + flats * ((normals**2).sum(axis=1) / (flats**2 + 1e-150)) ** c.PARALLEL
    for at in range(min(3, len(octaves) - 1), 1, -1):
        shares[at - 1] = shares[at][octaves[at].owners]
    return shares
