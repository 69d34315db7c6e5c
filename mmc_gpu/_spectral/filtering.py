"""The lowest eigenpairs of a well-knit graph, by Chebyshev-filtered subspace iteration (Zhou and Saad).

A round is about a dozen operations, where an iteration of LOBPCG is over a hundred. But its degree
grows as one over the root of the eigenvalues, so curves and surfaces are left to `eigen`.
"""

from __future__ import annotations

import math

import numpy as np
import scipy.linalg

from mmc_gpu._arrays.draws import uniform
from mmc_gpu._backends import Array
from mmc_gpu._spectral.eigen import SPARE, TOLERANCE
from mmc_gpu._spectral.multilevel import DENSE_NODES
from mmc_gpu._spectral.partition import Network
from mmc_gpu._spectral.walks import Walk
from mmc_gpu._spectral.weighted import Rows

GAIN = 1e4  # of the lowest mode in one round; with more, float32 would lose the highest beside it
BEYOND = 1.2  # modes are damped from this multiple of the block's top eigenvalue, so that it gains too
MOST_STEPS = 400  # which cost about what LOBPCG does
NODES_PER_COLUMN = 4  # with fewer, a dense solver is as quick


def filtered_modes(network: Network, count: int) -> tuple[Array, Array] | None:
    """The eigenvalues and vectors, each in a unit of its own. None if another solver is quicker."""
    backend, xp, n, width = network.backend, network.backend.xp, len(network), count + SPARE + count // 8
    if n <= max(DENSE_NODES, NODES_PER_COLUMN * width):
        return None
    rates = network.degrees() / network.mass
    unit, root = rates.max() + 1e-300, xp.sqrt(network.mass / network.mass.max())[:, None]
    walk = Walk(Rows.of(network.graph), 1 - rates / unit, 1 / (unit * network.mass))
    block = (uniform(backend, n * width, network.seed).reshape(n, width) - 0.5) / root
    both, top, steps = xp.empty((n, 2 * width)), 0.5, 0
    while True:
        edge = 1 - min(BEYOND * top, 1.5)
        steps += (degree := math.ceil(math.acosh(GAIN) / (2 * math.atanh(math.sqrt((1 - edge) / 2)))))
        if steps + 2 * degree > MOST_STEPS:  # a degree that is still rising has several rounds to go
            return None
        block = walk.chebyshev(backend, block, degree, edge)
        xp.multiply(block, root, out=both[:, :width])
        xp.multiply(walk.power(backend, block, 1), root, out=both[:, width:])
        try:
            values, turn, residuals = _ritz(backend.to_host(both.T @ both))
        except np.linalg.LinAlgError:  # the polynomial has a root at an eigenvalue that most modes share
            return None
        block, top = block @ xp.asarray(turn), max(float(values[-1]), 1e-12)
        if residuals[:count].max() <= TOLERANCE * values[count - 1]:
            backend.libraries["eigenvectors"] = "mmc_gpu filter"
            return xp.asarray(values[:count]), block[:, :count]


def _ritz(products: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From those of a block and its step: the best eigenvalues in its span, their mixtures and residuals."""
    width = len(products) // 2
    own, mixed, stepped = products[:width, :width], products[:width, width:], products[width:, width:]
    kept, turn = scipy.linalg.eigh((mixed + mixed.T) / 2, own)
    squares = (turn * (stepped @ turn)).sum(axis=0) - kept**2
    return 1 - kept[::-1], np.ascontiguousarray(turn[:, ::-1]), np.sqrt(np.abs(squares[::-1]))
