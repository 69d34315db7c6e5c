"""Links between the chosen fits, and the merge loop."""

from collections import Counter, defaultdict
from itertools import count

import numpy as np

from mmc_gpu._atlas import constants as c
from mmc_gpu.reference import annular_graph
from tests.atlas.reference.fits import moments, principal


def link(points, octaves, nodes, homes):
    """For each pair of nodes, the weight of their links, where a short one has 1, and their agreement."""
    found, fits, meetings = [], [node.fit for node in nodes], {}
    contacts = [
        (np.linalg.norm(points[point] - points[other]), point, other)
        for octave in octaves
        for point, *others in octave.sites[octave.near[:, : c.COVER]]
        for other in others
    ]
    for length, point, other in sorted(contacts):
        if (a := homes[point]) != (b := homes[other]) and min(a, b) >= 0:
            found.append((a, b, length))
            end = point if fits[a].extent < fits[b].extent else other
            meetings.setdefault((min(a, b), max(a, b)), points[end])
    for m in (1, 2, 3):
        narrow = np.flatnonzero(
            [fit.dimension == m and (m == 1 or fit.points <= 2 * c.SUPPORT) for fit in fits]
        )
        found += [
            (a, b, gap(fits[a], fits[b]) if m == 1 else np.inf) for a, b in straight_paths(fits, narrow)
        ]
    weights = Counter()
    for a, b, length in found:
        excess = length / (c.REACH * np.sqrt(fits[a].extent * fits[b].extent))
        is_alike = fits[a].dimension == fits[b].dimension
        weights[min(a, b), max(a, b)] += is_alike * int(1024 / (1 + excess**8)) / 1024
    return {
        (a, b): weight * np.array([1, weight and agreement(nodes[a], nodes[b], meetings.get((a, b)))])
        for (a, b), weight in weights.items()
    }


def straight_paths(fits, among):
    if len(among) < 2:
        return []
    rule = {"alpha": c.PATH_ANGLE, "k_plus": 2 * c.SUPPORT, "k_minus": 0, "kappa": c.SUPPORT}
    return among[np.argwhere(np.triu(annular_graph([fits[node].centre for node in among], **rule).toarray()))]


def gap(this, that):
    length = np.linalg.norm(chord := this.centre - that.centre)
    covered = sum(np.sqrt(3 * fit.variances @ (fit.frame @ chord / length) ** 2) for fit in (this, that))
    return max(length - covered, 0)


def agreement(first, second, meeting):
    this, that, m = first.fit, second.fit, first.fit.dimension
    if meeting is None:
        meeting = np.average([this.centre, that.centre], axis=0, weights=[that.extent, this.extent])
    for _ in range(2):
        (here, along_here), (there, along_there) = this.extend(meeting), that.extend(meeting)
        meeting = (here + there) / 2
    turn = m - (along_here * along_there).sum()
    step = (here - there) @ (np.eye(len(here)) - (along_here + along_there) / 2) @ (here - there)
    bias = np.mean([fit.misfit / fit.variances[m - 1] for fit in (this, that)])
    noise = np.sqrt(first.scatter * second.scatter) + c.FINE**2 * this.spacing * that.spacing
    return 1 / (1 + turn / (np.radians(c.KINK) ** 2 + c.TURN**2 * bias) + step / (c.STEP**2 * noise))


class Segment:
    def __init__(self, places, noise, dimension):
        self.places, self.noise, self.dimension = places, noise, dimension
        self.variances = principal(moments(places)[1])[0]
        across = self.variances[dimension] + 1e-150
        self.relief = max(1 - 2 * noise / across, 0)
        self.allowed = noise + min(across, c.STRAY**2 * noise)


def compare(this, that):
    """How badly one flat explains both, and the gap between them along it."""
    centre, covariance = moments(np.r_[this.places, that.places])
    near, far = ((side.places - centre) @ principal(covariance)[1].T for side in (this, that))
    m = min(this.dimension, that.dimension)
    allowed = [this.allowed, that.allowed]
    if this.dimension != that.dimension:
        allowed = [min(this.variances[m:].sum(), that.variances[m:].sum()) + 1e-150] * 2
    misfit = max(
        (own[:, m:] ** 2).sum(axis=1).mean() / each / (1 + c.STRAY * np.sqrt(2 / len(own)))
        for own, each in zip((near, far), allowed, strict=True)
    )
    empty = (abs(near.mean(axis=0) - far.mean(axis=0)) - 3**0.5 * (near.std(axis=0) + far.std(axis=0))).clip(
        0
    )
    return misfit, np.sqrt((empty**2 / (near.std(axis=0) * far.std(axis=0) + 1e-150))[:m].sum())


def judge(this, that, weight, agreed):
    """The cost of a merge, which must be below 1, and how sure it is."""
    threshold = c.AGREED * (1 - c.TERRAIN * max(this.relief, that.relief))
    is_large = max(len(this.places), len(that.places)) > c.SMALLEST
    misfit, gap = compare(this, that) if is_large else (np.inf, np.inf)
    if agreed > threshold * weight and (weight > 1 or gap < c.REACH):
        return threshold - agreed / weight, agreed / weight
    may_share_flat = max(this.dimension, that.dimension) > 1 and gap < c.REACH
    return misfit if may_share_flat else np.inf, c.AGREED * (1 - c.TERRAIN)


def merge(points, nodes, homes, links):
    """Each node's segment."""
    labels, noises = np.arange(len(nodes)), np.array([node.scatter for node in nodes])[homes]
    for turn in count(1):
        owners, borders, bids, is_done = np.where(homes >= 0, labels[homes], -1), defaultdict(int), {}, True
        segments = {
            row: Segment(points[owners == row], noises[owners == row].mean(), nodes[row].fit.dimension)
            for row in set(labels)
        }
        for pair, sums in links.items():
            if len(sides := frozenset(labels[list(pair)])) == 2:
                borders[sides] += sums
        for sides, sums in borders.items():
            smaller, larger = sorted(
                sides, key=lambda row: (len(segments[row].places), -segments[row].noise, row)
            )
            cost, sureness = judge(segments[smaller], segments[larger], *sums)
            is_done &= not cost < 1
            if cost < 1 and sureness > 0.5**turn:
                bids[smaller] = min(bids.get(smaller, (np.inf,)), (cost, larger))
        if is_done:
            return labels
        while bids.keys() & set(labels):
            labels = np.array([bids[row][1] if row in bids else row for row in labels])
