"""Fits are priced, and every point chooses one."""

from dataclasses import dataclass

import numpy as np

from mmc_gpu._atlas import constants as c
from tests.atlas.reference.fits import Fit


@dataclass(eq=False)
class Offer:
    fit: Fit
    cost: float
    scatter: float
    thickness: float
    log_noise: float
    leeway: float = 1
    reach: float = c.BEYOND

    def measure(self, place):
        """The squared distances across the fit and along it, where 1 is as far as a point may be."""
        along, heights = self.fit.locate(place)
        beyond = (along**2 / self.fit.variances[: len(along)]).sum() / self.reach**2
        return heights @ heights / (c.STRAY**2 * self.scatter), beyond

    def surcharge(self, place):
        above, beyond = self.measure(place)
        return (1 + 2 * above) * (1 + 2 * beyond**2)

    def stray(self, place):
        above, beyond = self.measure(place)
        return np.sqrt(above / self.leeway) if beyond < 1 and self.thickness < 1 else np.inf


def offer(fit, pattern, usual, size, is_first):
    """`usual` is the mean log of the noise that the points around have found."""
    if not fit:
        return None
    floor, least = pattern * (c.PATTERN_FLOOR * fit.spacing) ** 2, (c.EXACT * fit.spacing) ** 2
    excuse = pattern * (fit.dimension > 1)
    rougher = (1 - excuse) * max(np.log(fit.noise + 1e-150) - usual, 0) / 2
    relief = c.STEEP * max(rougher - c.ROUGHER, 0)
    cost = fit.cost(floor, np.exp(usual) if usual < np.inf else 0) + relief - c.PRIOR * np.log(size)
    cost += c.CURVE * (pattern + is_first / 2) * (fit.dimension == 1)
    cost -= (c.PATTERN_SIZE * excuse - c.SIZE * is_first) * np.log(fit.extent / fit.spacing)
    thickness = (1 + c.LUCK / np.sqrt(fit.points)) * np.exp(relief) * np.sqrt(fit.noise + least) / fit.extent
    log_noise = np.log(fit.noise + floor + (c.FINE * fit.spacing) ** 2)
    return Offer(fit, cost, fit.noise * np.exp(-2 * rougher) + least, thickness / c.THIN, log_noise)


def vote(points, octaves, levels, offers):
    """Each point's offer or None, and how far it strays: under 1 if it lies on a thin fit."""
    picks = [{} for _ in octaves[-1].sites]
    for at in range(len(octaves) - 1, 0, -1):
        chosen = []
        for parts, near in zip(levels[at - 1], octaves[at].near[octaves[at].owners], strict=True):
            listed = [pick for cell in near for pick in picks[cell].values()]
            listed += [each for cell in near for each in offers[at][cell]]
            listed = list(dict.fromkeys(filter(None, listed)))
            chosen.append({label: choose(listed, points[part].mean(axis=0)) for label, part in parts.items()})
        picks = chosen
    choices = [each for (each,) in map(dict.values, picks)]
    strays = [each.stray(point) if each else np.inf for each, point in zip(choices, points, strict=True)]
    return choices, np.where(share_astray(octaves, np.array(strays)) > 0.5, np.inf, strays)


def share_astray(octaves, strays):
    return np.mean(strays[octaves[0].near[:, 1:]] >= 1, axis=1)


def choose(offers, place):
    """Of fits to the same points, which differ only by rounding, the first."""
    choice, best = None, np.inf
    for each in offers:
        if each.cost < best and (cost := each.cost + c.RESIDUAL * np.log(each.surcharge(place))) < best:
            choice, best = each, cost - c.RESIDUAL * 1e-5
    return choice
