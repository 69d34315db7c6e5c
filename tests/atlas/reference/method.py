"""The method from end to end, with no count."""

from collections import Counter

import numpy as np

from mmc_gpu._atlas import constants as c
from tests.atlas.reference.cells import split_cells, stack_octaves
from tests.atlas.reference.fits import best_fit, find_patterns
from tests.atlas.reference.merge import link, merge
from tests.atlas.reference.votes import offer, vote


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

    def offers(self, levels, sizes, noises, caution=0):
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
                    entries = [(whole, max(sizes[present.pop()], c.UNCONFINED))]
                else:
                    entries = [
                        (whole, c.UNCONFINED),
                        *((self.fit(levels, at, cell, label), sizes[label]) for label in levels[at][cell]),
                    ]
                listed[at].append(
                    [offer(fit, self.patterns[at][cell], usual, size, caution) for fit, size in entries]
                )
        return listed

    def run(self):
        """A label for each point, or -1."""
        points, octaves, levels, labels = self.points, self.octaves, self.cells, np.full(len(self.points), -1)
        sizes = {-1: c.UNCONFINED}
        choices, strays = vote(
            points, octaves, levels, self.offers(levels, sizes, labels * np.nan, c.CAUTION)
        )
        is_known = strays < 1
        for turn in range(c.PASSES):
            noises = np.array(
                [each.log_noise if known else np.nan for each, known in zip(choices, is_known, strict=True)]
            )
            levels = split_cells(octaves, labels)
            offers = self.offers(levels, sizes, noises)
            choices, strays = vote(points, octaves, levels, offers)
            nodes = list(dict.fromkeys(choices[point] for point in np.flatnonzero(strays < 1)))
            homes = np.array(
                [nodes.index(each) if stray < 1 else -1 for each, stray in zip(choices, strays, strict=True)]
            )
            segments = merge(
                points, nodes, homes, link(points, octaves, nodes, homes), 0 if turn else c.FIRST_AGREED
            )
            segments[~self.are_real(nodes, homes, segments)] = -1
            whole = np.where(homes >= 0, segments[homes], -1)
            (labels, sizes), is_known = self.part_sheets(nodes, homes, strays, whole), whole >= 0

        kept = {
            node: row
            for node, row in zip(nodes, segments, strict=True)
            if row >= 0 and (whole == row).sum() >= c.SMALLEST
        }
        for at, node in enumerate(nodes):
            own = strays[homes == at]
            share = ((np.sqrt(np.pi / 2) * c.STRAY * own.sum() + c.SUPPORT) / (len(own) + c.SUPPORT)) ** 2
            scatter = max(share * node.scatter, (c.EXACT * node.fit.spacing) ** 2)
            node.scatter, node.leeway, node.reach = scatter, max(node.scatter / scatter, 1), c.LAST_BEYOND
        offers = {
            at: [[each for each in cell if each in kept] for cell in cells] for at, cells in offers.items()
        }
        choices, strays = vote(points, octaves, levels, offers)
        return np.array(
            [kept[each] if stray < 1 else -1 for each, stray in zip(choices, strays, strict=True)]
        )

    def are_real(self, nodes, homes, segments):
        """Whether each node's segment has evidence enough to be more than a thin slice of clutter."""
        cells, on = self.octaves[1], homes >= 0
        off, around = (np.bincount(cells.owners, counted)[cells.near].sum(axis=1) for counted in (~on, None))
        thinness = -np.log(np.maximum([node.thickness for node in nodes], c.CLEARLY_THIN))
        evidence = thinness[homes] - c.FOLIAGE * (off / around)[cells.owners]
        return np.bincount(segments[homes[on]], evidence[on])[segments] > c.EVIDENCE

    def part_sheets(self, nodes, homes, strays, labels):
        """A fit whose points all lie equally far from it is between two sheets, which get a label each."""
        sizes, parted = dict(Counter(labels)) | {-1: c.UNCONFINED}, labels.copy()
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
