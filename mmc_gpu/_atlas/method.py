"""The method from end to end: fit, vote and merge, and then again with fits confined to the segments."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.atlas import Atlas, keep_clusters
from mmc_gpu._atlas.cells import build_pyramid
from mmc_gpu._atlas.costs import Fit, Scope
from mmc_gpu._atlas.fits import fit_parts
from mmc_gpu._atlas.labels import label, learn_noise
from mmc_gpu._atlas.links import link
from mmc_gpu._atlas.merge import merge_nodes
from mmc_gpu._atlas.nodes import count_votes
from mmc_gpu._atlas.parts import split_cells
from mmc_gpu._atlas.patterns import WIDE, find_grain, find_patterns
from mmc_gpu._atlas.prices import Ballot, Findings, set_prices
from mmc_gpu._atlas.segments import Segment
from mmc_gpu._atlas.votes import Votes, vote
from mmc_gpu._backends import Array, Backend
from mmc_gpu._paths.graph import PathRule
from mmc_gpu._progress import track
from mmc_gpu._search.tree import fill_with_nearest
from mmc_gpu.kernels.programs import Records


@dataclass
class Segmentation:
    atlas: Atlas
    segments: Records[Segment]
    votes: Votes  # every point has a fit of the atlas, however far it strays
    grain: Array  # the size and the width of the finest thin surface at each point
    tolerance: float  # the variance that the user calls noise
    sites: Array  # those of one coarse octave, which the graph is built on


class Segmenter:
    """It starts with a vote that only learns the noise. That also tells whether anything is thin."""

    def __init__(self, backend: Backend, points: Array, scope: Scope) -> None:
        xp, (n, d) = backend.xp, points.shape
        self.backend, self.scope = backend, scope
        self.pyramid, self.firsts = build_pyramid(backend, points)
        none, cells = self.pyramid.owners[:0], self.pyramid.cells
        self.parts = split_cells(backend, self.pyramid, self.firsts, none)[0]
        self.room = Records.empty(xp, Fit, 2 * cells, d)  # mostly enough for the confined fits too
        self.means = fit_parts(backend, self.pyramid, none, self.parts, scope, fits := self.room[:cells])
        patterns = find_patterns(backend, self.pyramid, fits)
        self.ballot = Ballot(fits, xp.empty(cells, xp.float32), patterns, scope.tolerance)
        self.noises, self.sums = xp.empty(n, xp.float32), xp.empty((cells, 2), xp.float32)
        self.votes = Votes.empty(backend, n)
        self._vote(none, True)

    def run(self, rule: PathRule) -> Segmentation | None:
        """None if all is clutter."""
        backend, pyramid, points = self.backend, self.pyramid, self.pyramid.points
        sizes = pyramid.owners[:0]
        backend.run(learn_noise, self.ballot.fits, self.votes, self.noises)
        for turn in track(range(c.PASSES), "patches"):
            self._vote(sizes, False)
            nodes = count_votes(backend, pyramid, self.ballot, self.votes)
            if not len(nodes.fits):
                return None
            borders = link(backend, pyramid, nodes, rule)
            segments = merge_nodes(backend, nodes, borders, points.shape[1])
            is_last = turn + 1 == c.PASSES
            labels = label(backend, points[:0] if is_last else points, nodes, segments, self.noises)
            if not is_last:
                sizes = labels.sizes
                del nodes, borders, segments  # the peak of memory comes next
                self._confine(labels.of_points)
        kept = keep_clusters(backend, nodes, labels, self.ballot, self.scope.smallest)
        return self._finish(*kept, segments.rows) if kept else None

    def _vote(self, sizes: Array, is_first: bool) -> None:
        found = Findings(self.noises, self.sums, sizes, is_first)
        self.backend.run(set_prices, self.pyramid, self.parts, found, self.ballot)
        vote(self.backend, self.pyramid, self.parts, self.means, self.ballot, self.votes)

    def _confine(self, labels: Array) -> None:
        """A fit confined to one segment reaches right up to a crease or a crossing, unspoilt."""
        backend, xp, pyramid, whole = self.backend, self.backend.xp, self.pyramid, slice(self.pyramid.cells)
        del self.parts
        self.parts, count = split_cells(backend, pyramid, self.firsts, labels)
        if count > len(self.room):
            self.room = Records.empty(xp, Fit, count, pyramid.points.shape[1])
            self.room.words[whole] = self.ballot.fits.words[whole]
        fits, self.means = self.room[:count], None
        self.ballot = self.ballot._replace(fits=fits, prices=xp.empty(count, xp.float32))
        self.means = fit_parts(backend, pyramid, labels, self.parts, self.scope, fits)

    def _finish(self, atlas: Atlas, numbers: Array, segments: Records[Segment]) -> Segmentation:
        backend, pyramid, votes = self.backend, self.pyramid, self.votes
        vote(backend, pyramid, self.parts, self.means, self.ballot, votes)
        votes = votes._replace(choices=numbers.take(votes.choices))
        fill_with_nearest(backend, atlas.centres, pyramid.points, votes.choices)
        grain, wide = find_grain(backend, pyramid, self.ballot.fits), slice(*self.firsts[: WIDE + 2][-2:])
        sites = pyramid.contacts[len(pyramid.points) :][wide, 0]
        return Segmentation(atlas, segments, votes, grain, self.scope.tolerance, sites.copy())
