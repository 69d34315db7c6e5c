"""Walks on a graph, and the eigensolver that is built on them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._spectral.eigen import TOLERANCE, node_mass
from mmc_gpu._spectral.filtering import filtered_modes
from mmc_gpu._spectral.partition import Network
from mmc_gpu._spectral.walks import Walk
from mmc_gpu._spectral.weighted import Rows
from tests.spectral.graphs import chain, dense, graph_of


def test_walks_are_polynomials_of_their_matrix(backend):
    rng, xp = np.random.default_rng(0), backend.xp
    graph = graph_of(backend, 40, rng.integers(39, size=(120, 2)), rng.random(120))
    stays, goes, block = rng.random(40) / 2, rng.random(40) / 8, rng.normal(size=(40, 5))
    walk, step = Walk(Rows.of(graph), *map(xp.asarray, (stays, goes))), goes[:, None] * dense(backend, graph)
    step += np.diag(stays)
    lazy = np.linalg.matrix_power(0.25 * np.eye(40) + 0.75 * step, 3)
    np.testing.assert_allclose(
        backend.to_host(walk.power(backend, xp.asarray(block), 3, 0.25)), lazy @ block, atol=1e-6
    )
    x = (step + 0.25 * np.eye(40)) / 0.75  # which takes [-1, 0.5] to [-1, 1]
    fourth = 8 * x @ x @ x @ x - 8 * x @ x + np.eye(40)
    np.testing.assert_allclose(
        backend.to_host(walk.chebyshev(backend, xp.asarray(block), 4, 0.5)), fourth @ block, atol=1e-4
    )


def check_modes(backend, seed, groups, leak, laplacian, unit):
    """On random groups, of whose links the share `leak` leads anywhere."""
    rng, n, count = np.random.default_rng(seed), 300, groups + 6
    heads = np.repeat(np.arange(n), 6)
    tails = np.where(
        rng.random(6 * n) < leak,
        rng.integers(n, size=6 * n),
        (heads + groups * rng.integers(n, size=6 * n)) % n,
    )
    graph = graph_of(backend, n, np.c_[heads, tails], unit * rng.uniform(0.2, 1, 6 * n))
    mass = node_mass(backend, graph, laplacian)
    _, vectors = map(backend.to_host, filtered_modes(Network(backend, graph, mass, seed), count))
    weights, root = dense(backend, graph), np.sqrt(backend.to_host(mass))[:, None]
    matrix = (np.diag(weights.sum(axis=1)) - weights) / root / root.T
    expected, vectors = np.linalg.eigvalsh(matrix)[:count], root / root.max() * vectors
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-6)
    np.testing.assert_allclose(vectors.T @ matrix @ vectors, np.diag(expected), atol=TOLERANCE * expected[-1])


def test_the_lowest_modes_on_every_back_end(backend):
    check_modes(backend, 0, 4, 0.1, "normalized", 1.0)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 1000),
    st.sampled_from([1, 3, 10]),
    st.sampled_from([0, 0.01, 0.5]),
    st.sampled_from(["normalized", "unnormalized"]),
    st.sampled_from([1e-120, 1.0, 1e120]),
)
def test_the_lowest_modes_of_any_well_knit_graph_in_any_unit(seed, groups, leak, laplacian, unit):
    check_modes(CpuBackend(), seed, groups, leak, laplacian, unit)


@pytest.mark.parametrize("n", [100, 5000], ids=["small", "long"])
def test_other_graphs_are_left_to_another_solver(n):
    backend = CpuBackend()
    assert filtered_modes(Network(backend, graph_of(backend, n, chain(0, n)), np.ones(n), 0), 8) is None


def test_a_block_that_loses_its_rank_is_left_too(monkeypatch):
    backend, edges = CpuBackend(), np.c_[np.zeros(299, int), np.arange(1, 300)]
    monkeypatch.setattr(Walk, "chebyshev", lambda self, backend, block, *_: np.zeros_like(block))
    assert filtered_modes(Network(backend, graph_of(backend, 300, edges), np.ones(300), 0), 8) is None
