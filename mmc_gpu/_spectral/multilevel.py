"""Ever coarser copies of a graph, which give the eigensolver its start and its preconditioner."""

from __future__ import annotations

from mmc_gpu._arrays.components import components
from mmc_gpu._arrays.draws import uniform
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral import weighted

DENSE_NODES = 256  # a dense eigendecomposition of this size costs less than a few sparse iterations
HUB_SHARE = 0.1  # one node in ten gathers its neighbours, so that each level is several times smaller
HUB_PULL = 4.0  # a node joins a hub unless another link is this much stronger; weak links stay between groups
DAMPING = 0.7  # Jacobi's step, near the 2/3 that damps rough errors best
OVERSHOOT = 1.6  # a correction that is constant on each group falls short of a smooth error by about this


def aggregate(backend: Backend, graph: Sparse, degree: Array, seed: int) -> tuple[int, Array]:
    """Gather nodes into small groups along strong links. Returns their number and each node's group."""
    xp, n = backend.xp, graph.shape[0]
    draw = uniform(backend, n, seed, n)
    is_hub = draw < HUB_SHARE
    # The draw breaks ties, and the degree keeps heavy nodes from swallowing all others.
    pull = xp.where(is_hub, HUB_PULL, 1.0) * (1 + 0.1 * draw) / xp.sqrt(xp.where(degree > 0, degree, 1.0))
    best, _ = weighted.best_columns(backend, graph, pull)
    joining = xp.flatnonzero((best >= 0) & ~is_hub).astype(xp.int32)
    return components(backend, n, joining, best[joining])


class Level:
    """The problem (D − W) x = λ M x on one graph, linked to the same problem on a coarser one."""

    def __init__(self, backend: Backend, graph: Sparse, mass: Array, seed: int, dense_nodes: int) -> None:
        xp = backend.xp
        self.backend, self.graph, self.mass = backend, graph, mass
        degree = weighted.degrees(backend, graph)
        self.degree = degree[:, None]
        self.coarser: Level | None = None
        if len(mass) <= dense_nodes:
            scale = mass[:, None] ** -0.5
            self.values, vectors = xp.linalg.eigh(scale * (xp.diag(degree) - graph.toarray()) * scale.T)
            self.vectors = scale * vectors
            return
        count, self.groups = aggregate(backend, graph, degree, seed)
        self.gather = weighted.membership(backend, self.groups, count)
        coarse_mass = weighted.multiply(backend, self.gather, mass[:, None])[:, 0]
        coarse_graph = weighted.contract(backend, graph, self.groups, count)
        self.coarser = Level(backend, coarse_graph, coarse_mass, seed + 1, dense_nodes)

    def laplacian(self, block: Array) -> Array:
        return self.degree * block - weighted.multiply(self.backend, self.graph, block)

    def solve(self, target: Array, shift: float) -> Array:
        """Roughly invert D − W + shift M by one V-cycle: symmetric and positive, as LOBPCG requires."""
        if self.coarser is None:
            return self.vectors @ (self.vectors.T @ target / (abs(self.values) + shift)[:, None])
        diagonal = self.degree + shift * self.mass[:, None]
        step = DAMPING / diagonal

        def residual(guess: Array) -> Array:
            return target - diagonal * guess + weighted.multiply(self.backend, self.graph, guess)

        guess = step * target
        rest = weighted.multiply(self.backend, self.gather, residual(guess))
        guess += (OVERSHOOT * self.coarser.solve(rest, shift))[self.groups]
        return guess + step * residual(guess)

    def modes(self, first: int, count: int) -> Array:
        """Rough eigenvectors from number `first` on: `count` of them, or all that the coarsest graph has."""
        if self.coarser is None:
            return self.vectors[:, first : first + count]
        block = self.coarser.modes(first, count)[self.groups]
        step = DAMPING / self.backend.xp.where(self.degree > 0, self.degree, 1.0)
        for _ in range(2 if block.size else 0):
            block -= step * self.laplacian(block)
        return block
