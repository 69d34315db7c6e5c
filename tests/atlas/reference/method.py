"""The method from end to end, with no count."""

from collections import Counter

import numpy as np

from mmc_gpu._atlas import constants as c
from tests.atlas.reference.cells import split_cells, stack_octaves
from tests.atlas.reference.fits import best_fit, find_patterns
from tests.atlas.reference.merge import link, merge
from tests.atlas.reference.votes import offer, share_astray, vote


class Method:
    def __init__(self, points):
        self.points, (self.octaves, self.spacings) = points, stack_octaves(points)
        self.cells = split_cells(self.octaves, np.full(len(points), -1))
        self.whole = {
            at: [self.fit(self.cells, at, cell, -1) for cell in range(len(self.octaves[at].sites))]
            for at in range(1, len(self.octaves))
        }
        self.patterns = find_patterns(self.octaves, self.whole)

    def fit(self, levels, at, cell, label):
        cells = [levels[at - 1][each] for each in self.octaves[at].supports[cell]]
        return best_fit(self.points, self.spacings, cells, label, at == 1)

    def offers(self, levels, sizes, noises, is_first=False):
        """What each cell of each octave puts on the ballot: its fit to all points, and those of its parts."""
        listed = {at: [] for at in self.whole}
        for at, fits in self.whole.items():
            for cell, (support, whole) in enumerate(zip(self.octaves[at].supports, fits, strict=True)):
                known = noises[np.concatenate([self.cells[at - 1][each][-1] for each in support])]
                usual = np.nanmean(known) if np.isfinite(known).any() else np.inf
                present = {label for each in support for label in levels[at - 1][each]} | levels[at][
                    cell
                ].keys()
                if len(present) == 1:
                    entries = [(whole, max(sizes[present.pop()], c.SMALLEST))]
                else:
                    entries = [
                        (whole, c.SMALLEST),
                        *((self.fit(levels, at, cell, label), sizes[label]) for label in levels[at][cell]),
                    ]
                listed[at].append(
                    [offer(fit, self.patterns[at][cell], usual, size, is_first) for fit, size in entries]
                )
        return listed

    def run(self):
        """A label for each point, or -1."""
        points, octaves, levels, labels = self.points, self.octaves, self.cells, np.full(len(self.points), -1)
        sizes = {-1: c.SMALLEST}
        choices, strays = vote(
            points, octaves, levels, self.offers(levels, sizes, labels * np.nan, is_first=True)
        )
        noises = np.array(
            [each.log_noise if s < 1 else np.nan for each, s in zip(choices, strays, strict=True)]
        )
        for _ in range(c.PASSES):
            levels = split_cells(octaves, labels)
            offers = self.offers(levels, sizes, noises)
            choices, strays = vote(points, octaves, levels, offers)
            nodes = list(dict.fromkeys(choices[point] for point in np.flatnonzero(strays < 1)))
            homes = np.array(
                [nodes.index(each) if stray < 1 else -1 for each, stray in zip(choices, strays, strict=True)]
            )
            segments = merge(points, nodes, homes, link(points, octaves, nodes, homes))
            segments[~self.are_real(nodes, homes, strays, segments)] = -1
            whole = np.where(homes >= 0, segments[homes], -1)
            labels, sizes = self.part_sheets(nodes, homes, strays, whole)
            own = np.array([node.log_noise for node in nodes])[homes]
            usual = np.bincount(whole + 1, own)[whole + 1] / np.bincount(whole + 1)[whole + 1]
            noises = np.where((whole >= 0) & (labels == whole), np.minimum(own, usual), np.nan)

        kept = {
            node: row
            for node, row in zip(nodes, segments, strict=True)
            if row >= 0 and (whole == row).sum() >= c.SMALLEST
        }
        for at, node in enumerate(nodes):
            own = strays[homes == at]
            share = ((np.sqrt(np.pi / 2) * c.STRAY * own.sum() + c.SUPPORT) / (len(own) + c.SUPPORT)) ** 2
            scatter = max(share * node.scatter, (c.EXACT * node.fit.spacing) ** 2)
            node.scatter, node.leeway, node.reach = scatter, max(node.scatter / scatter, 1), c.STRAY
            node.cost *= c.LAST_SAY
        offers = {
            at: [[each for each in cell if each in kept] for cell in cells] for at, cells in offers.items()
        }
        choices, strays = vote(points, octaves, levels, offers)
        labels = np.array([kept[each] if s < 1 else -1 for each, s in zip(choices, strays, strict=True)])
        return np.where(np.bincount(labels + 1)[labels + 1] >= c.SMALLEST, labels, -1)

    def are_real(self, nodes, homes, strays, segments):
        """Whether each node's segment has evidence enough to be more than a thin slice of clutter."""
        thickness, on = np.array([node.thickness for node in nodes])[homes], homes >= 0
        evidence = 1 - thickness - c.FOLIAGE * share_astray(self.octaves, strays)
        return np.bincount(segments[homes[on]], evidence[on])[segments] > c.EVIDENCE

    def part_sheets(self, nodes, homes, strays, labels):
        """A fit whose points all lie equally far from it is between two sheets, which get a label each."""
        sizes, parted = dict(Counter(labels)) | {-1: c.SMALLEST}, labels.copy()
        for at, fit in enumerate(node.fit for node in nodes):
            own = np.flatnonzero((homes == at) & (labels >= 0))
            is_wide = (
                fit.dimension > 1 and fit.noise > (2 * c.FLOOR * fit.spacing) ** 2 and len(own) > c.SUPPORT
            )
            if is_wide and strays[own].mean() ** 2 > c.TWO_SHEETS**2 * np.mean(strays[own] ** 2):
                parted[own] = [
                    len(nodes) + 2 * at + (fit.locate(place)[1][-1] > 0) for place in self.points[own]
                ]
                sizes |= dict.fromkeys(parted[own], len(own) // 2)
        return parted, sizes
