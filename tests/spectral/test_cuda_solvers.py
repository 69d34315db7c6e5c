"""The CUDA back end's eigensolver and k-means."""

import sys
import textwrap

import numpy as np
import pytest

from mmc_gpu._backends.select import select_backend
from tests.spectral.test_kmeans import blobs


@pytest.fixture
def cuda(cupy):
    with select_backend("cuda") as backend:
        yield backend


def solve_diagonal(cuda, start, tolerance=1e-9, diagonal=None):
    """The lowest eigenpairs of diag(1, 2, ..., n)."""
    diagonal = cuda.xp.arange(1.0, len(start) + 1)[:, None] if diagonal is None else diagonal
    start = cuda.xp.asarray(start)
    return cuda.lobpcg(lambda block: diagonal * block, start, lambda block: block / diagonal, tolerance, 100)


@pytest.mark.parametrize(("size", "columns"), [(300, 3), (300, 1), (9, 3)])
def test_lobpcg_finds_the_lowest_pairs(cuda, size, columns):
    values, vectors = solve_diagonal(cuda, np.random.default_rng(0).normal(size=(size, columns)))
    np.testing.assert_allclose(cuda.to_host(values), np.arange(1, columns + 1))
    np.testing.assert_allclose(np.abs(cuda.to_host(vectors)), np.eye(size, columns), atol=1e-7)
    assert cuda.libraries == {"eigenvectors": "cupyx"}


def test_lobpcg_reports_a_rank_deficient_start(cuda):
    with pytest.raises(np.linalg.LinAlgError, match="linearly dependent"):
        solve_diagonal(cuda, np.eye(100, 2) * [1, 0])


def test_lobpcg_never_returns_nan(cuda):
    with pytest.raises(np.linalg.LinAlgError):
        solve_diagonal(cuda, np.eye(100, 2), diagonal=cuda.xp.full((100, 1), np.nan))


def test_kmeans_labels_repeat(cuda):
    rows = cuda.xp.asarray(blobs())
    first, second = (cuda.kmeans(rows, rows[None, :8]).tolist() for _ in range(2))
    assert first == second
    assert len(set(first)) == 8


# The signature, the checks and the import's side effect are those in the source of cuML 26.10.
CUML = """
    import threading

    import cupy
    from tests.emulator.gpu import current

    cupy.cuda.set_allocator("rmm")

    class KMeans:
        def __init__(self, *, n_clusters=8, max_iter=300, tol=1e-4, verbose=False, random_state=None,
                     init="scalable-k-means++", n_init="auto", oversampling_factor=2.0,
                     max_samples_per_batch=1 << 15, device_buffer_samples=0, init_size=0, output_type=None):
            assert (output_type, n_init, len(init), type(random_state)) == ("cupy", 1, n_clusters, int)
            self.tol, self.init, self.waits = tol, init, current.gpu.synchronisations

        def fit(self, X, y=None, sample_weight=None):
            assert current.gpu.synchronisations > self.waits, "cuML's stream does not wait for ours"
            assert X.flags.c_contiguous, "cuML would copy X on our stream and read it on its own"
            assert self.tol == 1e-4 * float(X.var(axis=0).mean()), "its tolerance is absolute"
            assert threading.current_thread() is not threading.main_thread(), "it would keep its handle"
            self.labels_ = ((X[:, None] - self.init) ** 2).sum(axis=2).argmin(axis=1)
            return self
"""


@pytest.fixture
def install_cuml(tmp_path, monkeypatch):
    def install(source):
        (tmp_path / "cuml").mkdir()
        (tmp_path / "cuml" / "__init__.py").write_text(textwrap.dedent(source))
        (tmp_path / "cuml" / "cluster.py").write_text("from cuml import KMeans")
        monkeypatch.syspath_prepend(tmp_path)

    for name in ("cuml", "cuml.cluster"):
        monkeypatch.setitem(sys.modules, name, None)  # so that the module is forgotten afterwards
        monkeypatch.delitem(sys.modules, name)
    return install


def two_groups():
    with select_backend("cuda") as backend:
        rows = backend.xp.asarray([[0.0, 1, 8, 9], [0, 0, 0, 0]]).T
        labels = backend.kmeans(rows, rows[None, ::3])
    assert (labels.tolist(), labels.dtype) == ([0, 0, 1, 1], np.int32)
    return backend.libraries["kmeans"]


@pytest.mark.emulated
def test_cuml_runs_kmeans_without_taking_the_allocator(emulator, install_cuml):
    install_cuml(CUML)
    assert (two_groups(), emulator.allocator) == ("cuml", "memory pool")


@pytest.mark.emulated
def test_a_broken_cuml_is_reported_and_passed_over(emulator, install_cuml):
    install_cuml(CUML + "\n    raise OSError('libcuml.so is missing')")
    with pytest.warns(UserWarning, match="libcuml.so is missing"):
        assert (two_groups(), emulator.allocator) == ("mmc_gpu", "memory pool")
