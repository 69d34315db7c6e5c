"""The lowest eigenpairs of a graph Laplacian, with residuals that we check ourselves."""

from __future__ import annotations

from functools import partial

import numpy as np

from mmc_gpu._arrays.draws import uniform
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._spectral import weighted
from mmc_gpu._spectral.multilevel import DENSE_NODES, Level

SPARE = 2  # extra columns keep the block from ending inside a group of equal eigenvalues
NODES_PER_COLUMN = 8  # with fewer, LOBPCG's search space of three blocks runs out of directions
TOLERANCE = 0.05  # residual over the block's top eigenvalue; eigenvalues err by about its square
FLOOR = 1e-10  # a residual this small is accepted even when every eigenvalue is smaller
# Iterations per round. Between rounds we check the wanted columns. Rounds grow because SciPy returns the
# iterate of least residual, which is the start itself while a mode that it lacked is still coming in.
ROUNDS = (10, 10, 20, 40, 80, 160, 320)
JITTER = 1e-3  # noise in a start block gives it full rank, and a part of any mode that it lacks


class ConvergenceError(RuntimeError):
    """The eigenvectors were not found, so no labels can be given."""


def node_mass(backend: Backend, graph: Sparse, laplacian: str) -> Array:
    """M in (D − W) x = λ M x: the degrees for the normalised Laplacian, else ones."""
    xp = backend.xp
    if laplacian == "unnormalized" or not graph.nnz:
        return xp.ones(graph.shape[0])
    return xp.maximum(weighted.degrees(backend, graph), graph.data.min())  # an isolated node needs some


def lowest_modes(
    backend: Backend, graph: Sparse, mass: Array, null: Array, count: int, seed: int
) -> tuple[Array, Array]:
    """The `count` lowest eigenpairs past the null space, whose M-orthonormal basis is `null`."""
    first, width = null.shape[1], count + SPARE
    level = Level(backend, graph, mass, seed, max(DENSE_NODES, NODES_PER_COLUMN * (first + width)))
    if level.coarser is None:
        backend.libraries.setdefault("eigenvectors", backend.xp.__name__)
        return level.values[first : first + count], level.modes(first, count)
    problem = _Deflated(level, null)
    block = problem.noise(width, seed)
    rough = level.modes(first, width)
    block[:, : rough.shape[1]] += problem.root * rough
    values, block, _ = problem.ritz(block)
    for attempt, iterations in enumerate(ROUNDS, 1):
        # LOBPCG freezes a column that meets its aim, though mixing can spoil it again: aim ever lower.
        aim = max(_tolerance(values) / 10**attempt, FLOOR / 10)
        # Unshifted, the preconditioner would turn every column towards the few eigenvalues near zero.
        precondition = partial(problem.precondition, shift=_tolerance(values) / 10)
        try:
            _, block = backend.lobpcg(problem.apply, block, precondition, aim, iterations)
        except ValueError as error:
            if not _is_breakdown(error):
                raise
            block = block + problem.noise(width, seed + attempt)  # its directions became dependent
        values, block, residuals = problem.ritz(block)
        worst = float(residuals[:count].max())
        if worst <= _tolerance(values):
            return values[:count] * problem.unit, block[:, :count] / problem.root
    raise ConvergenceError(
        f"The eigensolver did not converge in {sum(ROUNDS)} iterations on a graph of {len(mass):,} nodes "
        f"(residual {worst:.1e}, needed {_tolerance(values):.1e}). Try fewer clusters, another "
        "random_state, or laplacian='normalized'."
    )


def _is_breakdown(error: ValueError) -> bool:
    """Whether a factorisation failed. SciPy and cupyx both raise a plain ValueError on top of some."""
    return any(isinstance(each, np.linalg.LinAlgError) for each in (error, error.__context__))


def _tolerance(values: Array) -> float:
    return max(TOLERANCE * float(values[-1]), FLOOR)


class _Deflated:
    """The symmetric form M^-½ (D − W) M^-½, scaled into [0, 2], with its null space moved to the top."""

    def __init__(self, level: Level, null: Array) -> None:
        self.level, self.backend = level, level.backend
        self.unit = float((level.degree[:, 0] / level.mass).max())
        self.root = level.mass[:, None] ** 0.5
        self.null = self.root * null

    def apply(self, block: Array) -> Array:
        image = self.level.laplacian(block / self.root) / (self.unit * self.root)
        image += self.null @ (2 * (self.null.T @ block))
        return image

    def precondition(self, block: Array, shift: float) -> Array:
        return self.project(self.root * self.level.solve(self.root * block, shift * self.unit))

    def project(self, block: Array) -> Array:
        return block - self.null @ (self.null.T @ block)

    def noise(self, width: int, seed: int) -> Array:
        n = len(self.root)
        return JITTER / n**0.5 * (uniform(self.backend, n * width, seed).reshape(n, width) - 0.5)

    def ritz(self, block: Array) -> tuple[Array, Array, Array]:
        """The best eigenvalues and vectors in the span of `block`, and the norms of their residuals."""
        xp = self.backend.xp
        basis, _ = xp.linalg.qr(self.project(block))
        image = self.apply(basis)
        values, turn = xp.linalg.eigh(basis.T @ image)
        basis = basis @ turn
        return values, basis, xp.linalg.norm(image @ turn - basis * values, axis=0)
