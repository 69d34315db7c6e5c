"""Atoms: groups of a few points that no cluster is expected to part, and the graph of those."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from mmc_gpu._arrays.draws import draw
from mmc_gpu._arrays.groups import compact, totals
from mmc_gpu._arrays.phases import accumulate
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral import weighted
from mmc_gpu._spectral.affinity import STEPS, on_grid
from mmc_gpu._spectral.partition import Network
from mmc_gpu._spectral.price import Price
from mmc_gpu._themes import constants as c
from mmc_gpu._themes.moves import move_nodes
from mmc_gpu.kernels.programs import Team, items, program

MANY_ENTRIES = 1_000_000  # from so many, weak links between atoms are sampled,
KEPT_LINKS = 12  # which leaves about this many to a point


@dataclass
class Atoms:
    homes: Array  # each point's atom
    graph: Sparse
    masses: Array
    total: float  # of those
    overlaps: Array  # each one's mass times the mean overlap of its points' links


class _Links(NamedTuple):
    heads: Array
    tails: Array
    sums: Array  # (l, 2) the weight, and that times the overlap

    @classmethod
    def empty(cls, backend: Backend, count: int) -> _Links:
        heads, tails = backend.xp.empty((2, count), "int32")
        return cls(heads, tails, backend.xp.empty((count, 2)))


def find_atoms(backend: Backend, graph: Sparse, overlaps: Array) -> tuple[Atoms, Array]:
    """Also the weight times the overlap of each entry of their graph."""
    xp, n, degrees = backend.xp, graph.shape[0], weighted.degrees(backend, graph)
    # The core of a fuzzy set has weak links. With degrees as masses, it would be cheap to lump together.
    total, masses = float(degrees.sum()) or 1.0, xp.sqrt(degrees)
    masses = on_grid(backend, masses * (total / (masses.sum() + 1e-300)), total / n)
    price = Price(c.ATOMS, c.ATOMS * price_for(n, total).pairs)
    labels = move_nodes(Network(backend, graph, masses, 0), price)
    count, homes = compact(backend, labels, bound=n)

    floors = degrees * ((graph.nnz > MANY_ENTRIES) / KEPT_LINKS)
    offsets, usual = xp.zeros(n + 1, xp.int64), xp.empty(n)
    given = weighted.Rows.of(graph), overlaps, homes, floors, offsets, usual
    backend.run(_list_links, *given, _Links.empty(backend, 0))
    links = _Links.empty(backend, size := int(offsets[n]))
    if size:
        backend.run(_list_links, *given, links)
    # As complex numbers, both sums take one sort.
    both = weighted.undirected(backend, count, [links.heads, links.tails, links.sums.view(complex)[:, 0]])
    weights, agreed = both.data.real.copy(), both.data.imag.copy()
    between = backend.sparse.csr_matrix((weights, both.indices, both.indptr), shape=both.shape)
    usual *= masses / (degrees + 1e-300)
    masses, usual = (totals(backend, homes, each, count) for each in (masses, usual))
    return Atoms(homes, between, masses, total, usual), agreed


def price_for(n: int, total: float) -> Price:
    """In a small sample clusters leak more, and by entropy alone one would swallow the rest."""
    return Price(1.0, (c.AMPLE / n) ** 0.5 / total)


@program
def _list_links(
    team: Team,
    graph: weighted.Rows,
    overlaps: Array,
    homes: Array,
    floors: Array,
    offsets: Array,
    usual: Array,
    links: _Links,
) -> None:
    """With no room for them, only count them. A link under its floor is raised to that, or else dropped."""
    for point in items(team, len(homes)):
        count, usual[point] = 0, 0.0
        for entry in range(graph.offsets[point], graph.offsets[point + 1]):
            other, weight = graph.columns[entry], graph.weights[entry]
            usual[point] += weight * overlaps[entry]
            floor = min(floors[point], floors[other])
            # The lot is drawn by weights, which unlike row numbers do not change with far rows.
            if homes[other] > homes[point] and weight >= floor * draw(
                int(floor * STEPS), int(weight * STEPS)
            ):
                if len(links.heads):
                    at, steps = offsets[point] + count, int(max(weight, floor) * STEPS)
                    links.heads[at], links.tails[at] = homes[point], homes[other]
                    links.sums[at, 0] = max(steps, 1) / STEPS
                    links.sums[at, 1] = (int(steps * overlaps[entry]) + 1) / STEPS
                count += 1
        if not len(links.heads):
            offsets[point + 1] = count
    if not len(links.heads):
        accumulate(team, offsets)
