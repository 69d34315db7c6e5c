"""Atoms: groups of a few points that no cluster is expected to part, and the graph of those."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from mmc_gpu._arrays.draws import draw
from mmc_gpu._arrays.groups import Groups, compact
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
    overlaps: Array  # each one's mass times the mean overlap of its points' links


class _Links(NamedTuple):
    heads: Array
    tails: Array
    weights: Array
    agreed: Array  # the weight times the overlap


def find_atoms(backend: Backend, graph: Sparse, overlaps: Array) -> tuple[Atoms, Array]:
    """Also the weight times the overlap of each entry of their graph."""
    xp, n, degrees = backend.xp, graph.shape[0], weighted.degrees(backend, graph)
    # The core of a fuzzy set has weak links. With degrees as masses, it would be cheap to lump together.
    total, masses = float(degrees.sum()) or 1.0, xp.sqrt(degrees)
    masses = on_grid(backend, masses * (total / (float(masses.sum()) or 1.0)), total / n)
    price = Price(c.ATOMS, c.ATOMS * price_for(n, total).pairs)
    labels = move_nodes(Network(backend, graph, masses, 0), price)
    count, homes = compact(backend, labels)

    floors = degrees * ((graph.nnz > MANY_ENTRIES) / KEPT_LINKS)
    offsets, usual = xp.zeros(n + 1, xp.int64), xp.empty(n)
    given = weighted.Rows.of(backend, graph), overlaps, homes, floors, offsets, usual
    backend.run(_list_links, *given, _Links(*xp.empty((2, 0), xp.int32), *xp.empty((2, 0))))
    links = _Links(*xp.empty((2, size := int(offsets[n])), xp.int32), *xp.empty((2, size)))
    if size:
        backend.run(_list_links, *given, links)
    agreed = weighted.undirected(backend, count, [links.heads, links.tails, links.agreed]).data
    between, groups = weighted.undirected(backend, count, [*links[:3]]), Groups(backend, homes, count)
    usual *= masses / (degrees + 1e-300)
    return Atoms(homes, between, groups.sum(masses), groups.sum(usual)), agreed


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
                    links.weights[at], links.agreed[at] = (
                        max(steps, 1) / STEPS,
                        (int(steps * overlaps[entry]) + 1) / STEPS,
                    )
                count += 1
        if not len(links.heads):
            offsets[point + 1] = count
    if not len(links.heads):
        accumulate(team, offsets)
