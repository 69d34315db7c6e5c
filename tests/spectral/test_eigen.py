import numpy as np
import pytest
from sklearn.datasets import make_blobs

from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._spectral import eigen, weighted
from mmc_gpu._spectral.spectral import spectrum
from tests.spectral.graphs import chain, dense, graph_of, grid, knn_graph

LAPLACIANS = ["normalized", "unnormalized"]


def check_spectrum(backend, graph, count, laplacian, seed=0):
    """Compare with a dense solve of (D − W) x = λ M x."""
    values, vectors = map(backend.to_host, spectrum(backend, graph, count, laplacian, seed))
    weights = dense(backend, graph)
    degree = weights.sum(axis=1)
    mass = degree if laplacian == "normalized" else np.ones(len(degree))
    matrix = np.diag(degree) - weights
    expected = np.linalg.eigvalsh(matrix / np.sqrt(np.outer(mass, mass)))[:count]
    tolerance = 0.01 * expected[-1] + 1e-9
    np.testing.assert_allclose(values, expected, atol=tolerance)
    np.testing.assert_allclose(vectors.T @ (mass[:, None] * vectors), np.eye(count), atol=1e-6)
    np.testing.assert_allclose(vectors.T @ matrix @ vectors, np.diag(expected), atol=tolerance)


@pytest.mark.parametrize("laplacian", LAPLACIANS)
def test_five_nodes_in_a_row(backend, laplacian):
    check_spectrum(backend, graph_of(backend, 5, chain(0, 5)), 5, laplacian)


@pytest.mark.parametrize("laplacian", LAPLACIANS)
def test_two_equal_grids_whose_eigenvalues_repeat(backend, laplacian):
    check_spectrum(backend, graph_of(backend, 288, np.r_[grid(12), grid(12, 144)]), 4, laplacian)


@pytest.mark.parametrize("leaves", [False, True], ids=["clique", "star"])
def test_a_start_block_that_is_already_exact(backend, leaves):
    n = 300 if leaves else 270
    edges = np.c_[np.zeros(n - 1), np.arange(1, n)] if leaves else np.transpose(np.triu_indices(n, 1))
    check_spectrum(backend, graph_of(backend, n, edges), 3, "normalized")


@pytest.mark.parametrize("laplacian", LAPLACIANS)
@pytest.mark.parametrize("count", [2, 4, 15, 40])
def test_separate_and_touching_blobs_with_five_neighbors(laplacian, count):
    backend = CpuBackend()
    points, _ = make_blobs(700, centers=[[0, 0], [5, 0], [30, 0]], random_state=count)
    check_spectrum(backend, knn_graph(backend, points, 5), count, laplacian, seed=count)


@pytest.mark.parametrize("laplacian", LAPLACIANS)
def test_a_nearly_disconnected_graph(laplacian):
    backend = CpuBackend()
    weights = np.where(np.arange(799) % 100 == 99, 1e-30, 1.0)
    check_spectrum(backend, graph_of(backend, 800, chain(0, 800), weights), 10, laplacian)


def test_the_preconditioner_keeps_iterations_few_on_a_large_surface(monkeypatch):
    backend, side = CpuBackend(), 200
    monkeypatch.setattr(eigen, "ROUNDS", (10, 10, 10))
    values, _ = spectrum(backend, graph_of(backend, side**2, grid(side)), 3, "unnormalized", 0)
    np.testing.assert_allclose(values[1:], 2 - 2 * np.cos(np.pi / side), rtol=0.01)


def test_the_null_space_lists_the_largest_components_first(backend):
    graph = graph_of(backend, 10, np.r_[chain(1, 4), chain(4, 10)])
    values, vectors = map(backend.to_host, spectrum(backend, graph, 2, "normalized", 0))
    assert values.tolist() == [0, 0]
    assert (vectors > 0).T.tolist() == [[False] * 4 + [True] * 6, [False] + [True] * 3 + [False] * 6]


def breaks_down(*_):
    raise np.linalg.LinAlgError("not positive definite")


def breaks_down_in_other_words(*_):
    try:
        breaks_down()
    except np.linalg.LinAlgError as error:
        raise ValueError("eigh has failed in lobpcg iterations") from error


@pytest.mark.parametrize(
    "solver", [breaks_down, breaks_down_in_other_words, lambda operator, start, *_: (None, start)]
)
def test_a_solver_that_fails_or_stalls_gives_an_error(monkeypatch, solver):
    backend = CpuBackend()
    monkeypatch.setattr(backend, "lobpcg", solver)
    with pytest.raises(eigen.ConvergenceError, match=r"did not converge in 640 iterations .* 1,600 nodes"):
        spectrum(backend, graph_of(backend, 1600, grid(40)), 3, "normalized", 0)


def test_other_errors_are_not_taken_for_a_breakdown(monkeypatch):
    backend = CpuBackend()
    monkeypatch.setattr(backend, "lobpcg", lambda operator, start, *_: start @ start)
    with pytest.raises(ValueError, match="mismatch in its core dimension"):
        spectrum(backend, graph_of(backend, 400, grid(20)), 3, "normalized", 0)


def test_one_breakdown_is_survived(monkeypatch):
    backend = CpuBackend()
    solvers = [breaks_down, backend.lobpcg]
    monkeypatch.setattr(backend, "lobpcg", lambda *a: (solvers.pop(0) if solvers[1:] else solvers[0])(*a))
    check_spectrum(backend, graph_of(backend, 400, grid(20)), 3, "normalized")


def test_the_product_adds_each_row_in_order_and_so_repeats_bit_for_bit(backend):
    rng = np.random.default_rng(0)
    graph = graph_of(backend, 60, rng.integers(59, size=(450, 2)), rng.random(450))
    block, expected = rng.normal(size=(60, 3)), np.zeros((60, 3))
    for column, weights in enumerate(dense(backend, graph).T):
        expected += weights[:, None] * block[column]
    assert np.array_equal(
        backend.to_host(weighted.multiply(backend, graph, backend.xp.asarray(block))), expected
    )


def test_best_columns_takes_the_first_of_the_highest_positive_scores(backend):
    graph = graph_of(backend, 5, [[0, 1], [0, 2], [0, 3], [1, 2]], [1.0, 3.0, 3.0, 1.0])
    best, top = map(
        backend.to_host, weighted.best_columns(backend, graph, backend.xp.ones(5), graph.data - 1)
    )
    assert (best.tolist(), top.tolist()) == ([2, -1, 0, 0, -1], [2, 0, 2, 2, 0])
