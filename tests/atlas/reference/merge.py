"""Links between the chosen fits, and the merge loop."""

from collections import Counter, defaultdict
from itertools import count

import numpy as np

from mmc_gpu._atlas import constants as c
from mmc_gpu._atlas.route import PATH_ANGLE
from mmc_gpu.reference import annular_graph
from tests.atlas.reference.fits import moments, principal


def link(points, octaves, nodes, homes):
    """For each pair of nodes, the weight of their links, where a short one has 1."""
    found, fits = [], [node.fit for node in nodes]
    for octave in octaves:
        for point, *others in octave.sites[octave.near[:, : c.COVER]]:
            found += [
                (homes[point], homes[other], np.linalg.norm(points[point] - points[other]))
                for other in others
            ]
    curves = np.flatnonzero([fit.dimension == 1 for fit in fits])
    if len(curves) > 1:
        rule = {"alpha": PATH_ANGLE, "k_plus": 2 * c.SUPPORT, "k_minus": 0, "kappa": c.SUPPORT}
        paths = annular_graph([fits[node].centre for node in curves], **rule).toarray()
        for a, b in curves[np.argwhere(np.triu(paths))]:
            length = np.linalg.norm(chord := fits[a].centre - fits[b].centre)
            covered = sum(
                np.sqrt(3 * fit.variances @ (fit.frame @ chord / length) ** 2) for fit in (fits[a], fits[b])
            )
            found.append((a, b, max(length - covered, 0)))
    weights = Counter()
    for a, b, length in found:
        if a != b and min(a, b) >= 0:
            excess = length / (c.REACH * np.sqrt(fits[a].extent * fits[b].extent))
            weights[min(a, b), max(a, b)] += (
                (fits[a].dimension == fits[b].dimension) * int(1024 / (1 + excess**8)) / 1024
            )
    return weights


def agreement(first, second):
    this, that, m = first.fit, second.fit, first.fit.dimension
    meeting = np.average([this.centre, that.centre], axis=0, weights=[that.extent, this.extent])
    for _ in range(2):
        (here, along_here), (there, along_there) = this.extend(meeting), that.extend(meeting)
        meeting = (here + there) / 2
    turn = m - (along_here * along_there).sum()
    step = (here - there) @ (np.eye(len(here)) - (along_here + along_there) / 2) @ (here - there)
    noise = np.sqrt(first.scatter * second.scatter)
    turn /= np.radians(c.KINK) ** 2 + c.TURN**2 * noise / np.sqrt(
        this.variances[m - 1] * that.variances[m - 1]
    )
    return 1 / (1 + turn + step / (c.STEP**2 * (noise + c.FLOOR**2 * this.spacing * that.spacing)))


class Segment:
    def __init__(self, places, noise, dimension):
        self.places, self.noise, self.dimension = places, noise, dimension
        variances, frame = principal(moments(places)[1])
        self.tangents, across = frame[:dimension], variances[dimension] + 1e-150
        self.variances = variances
        self.relief = max(1 - 2 * noise / across, 0)
        self.allowed = c.FLAT * (noise + min(across, c.ROLLING**2 * noise))
        depth = max(across - noise, 0) + 2 * noise / np.sqrt(len(places))
        self.thickness = np.sqrt(depth / (variances[dimension - 1] + 1e-150))


def compare(this, that):
    """How badly one flat explains both, and the gap between them along it."""
    centre, covariance = moments(np.r_[this.places, that.places])
    near, far = ((side.places - centre) @ principal(covariance)[1].T for side in (this, that))
    m = min(this.dimension, that.dimension)
    allowed = [this.allowed, that.allowed]
    if this.dimension != that.dimension:
        allowed = [c.FLAT * min(this.variances[m:].sum(), that.variances[m:].sum()) + 1e-150] * 2
    misfit = max(
        (own[:, m:] ** 2).sum(axis=1).mean() / each for own, each in zip((near, far), allowed, strict=True)
    )
    empty = (abs(near.mean(axis=0) - far.mean(axis=0)) - 3**0.5 * (near.std(axis=0) + far.std(axis=0))).clip(
        0
    )
    return misfit, np.sqrt((empty**2 / (near.std(axis=0) * far.std(axis=0) + 1e-150))[:m].sum())


def judge(this, that, weight, agreed, least):
    """The cost of a merge, which must be below 1, and how sure it is."""
    threshold = max(least, c.AGREED * (1 - c.TERRAIN * max(this.relief, that.relief)))
    turn = this.dimension - ((this.tangents @ that.tangents.T) ** 2).sum()
    is_crease = this.dimension > 1 and turn > (c.CREASE * (this.thickness + that.thickness)) ** 2
    is_agreed = agreed > threshold * weight and not is_crease
    is_large = min(len(this.places), len(that.places)) > c.SMALLEST
    misfit, gap = compare(this, that) if is_large else (np.inf, np.inf)
    if is_agreed and (weight > 1 or gap < c.REACH):
        return threshold - agreed / weight, agreed / weight
    return misfit if max(this.dimension, that.dimension) > 1 and gap < c.REACH else np.inf, c.AGREED * (
        1 - c.TERRAIN
    )


def merge(points, nodes, homes, weights, least):
    """Each node's segment."""
    links = {
        (a, b): weight * np.array([1, weight and agreement(nodes[a], nodes[b])])
        for (a, b), weight in weights.items()
    }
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
            cost, sureness = judge(segments[smaller], segments[larger], *sums, least)
            is_done &= not cost < 1
            if cost < 1 and sureness > c.SURE**turn:
                bids[smaller] = min(bids.get(smaller, (np.inf,)), (cost, larger))
        if is_done:
            return labels
        while bids.keys() & set(labels):
            labels = np.array([bids[row][1] if row in bids else row for row in labels])
