"""The core against plain NumPy, so that an error shared by both processors shows."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmc_gpu
from benchmarks import scans
from mmc_gpu import datasets
from mmc_gpu._atlas.constants import SIZE
from mmc_gpu._atlas.costs import Scope
from mmc_gpu._atlas.flats import Flat, find_axes
from mmc_gpu._atlas.method import Segmenter
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._search.ordering import spatial_order
from mmc_gpu.kernels.programs import Records, items, program
from tests.atlas.reference.method import Method
from tests.atlas.test_cluster import circle, flat, scene

SCENES = {
    "town": lambda: datasets.town(1200)[0],
    "sphere and line": lambda: datasets.make("sphere_line", 800, noise=0.003)[0],
    "exact planes": lambda: datasets.make("three_planes", 800)[0],
    "curves in a plane": lambda: scene(circle(300, [0, 0], 0), circle(300, [1.1, 0], 1), noise=0.005)[0],
    "wires": lambda: scans.conductors(0, count=3, apart=4, each=250)[0],
    "two sheets": lambda: scans.labelled(
        [flat(400, [0, 0, z], [0.6, 0, 0], [0, 0.5, 0], seed=at) for at, z in enumerate((0, 0.05))], 0, 0.003
    )[0],
    "solids": lambda: scans.labelled(
        [flat(500, [3 * at] * 4, *np.eye(4)[at : at + 3], seed=at) for at in (0, 1)], 0, 0.01
    )[0],
}


@functools.cache
def reference(name):
    X = SCENES[name]()
    method = Method(np.ascontiguousarray(X[spatial_order(CpuBackend(), X)]))
    return method, method.run()


@pytest.mark.parametrize("name", SCENES)
def test_the_labels_are_the_references(device, name):
    method, expected = reference(name)
    labels = mmc_gpu.cluster(method.points, device=device)
    assert labels.max() > 0
    assert np.array_equal(labels < 0, expected < 0)
    assert datasets.accuracy(expected, labels) == 1


@pytest.mark.parametrize("name", SCENES)
def test_the_cells_and_their_fits_are_the_references(backend, name):
    method, _ = reference(name)
    d = method.points.shape[1]
    core = Segmenter(backend, backend.xp.asarray(method.points), Scope(2**d - 2, 0.0))
    finer = [0, *core.firsts]
    for at, expected in enumerate(method.octaves[1:]):
        supports = backend.to_host(core.pyramid.supports)[core.firsts[at] : core.firsts[at + 1]]
        np.testing.assert_array_equal(
            supports[:, : expected.supports.shape[1]] - finer[at], expected.supports
        )
    assert len(core.firsts) == len(method.octaves)
    fits = [fit for octave in method.whole.values() for fit in octave]
    dimensions = backend.to_host(core.ballot.fits.column("dimension"))
    assert dimensions.tolist() == [fit.dimension if fit else 0 for fit in fits]
    for field in ("noise", "misfit", "extent", "spacing", "penalty"):
        found = backend.to_host(core.ballot.fits.column(f"grade.{field}"))[dimensions > 0]
        if field == "penalty":  # the core keeps the term for a fit's size in it
            found = found + SIZE * np.log([fit.extent for fit in fits if fit])
        atol = 1e-4 if field == "penalty" else 1e-14
        np.testing.assert_allclose(found, [getattr(fit, field) for fit in fits if fit], rtol=1e-3, atol=atol)
    patterns = np.concatenate([method.patterns[at] for at in method.whole])
    np.testing.assert_allclose(backend.to_host(core.ballot.patterns), patterns, atol=1e-4)


@program
def diagonalise(team, flats):
    for row in items(team, len(flats)):
        find_axes(flats[row])


@pytest.mark.parametrize("d", [2, 3, 4])
@pytest.mark.parametrize("unit", [1, 1e-30])
def test_principal_axes_match_eigh(backend, d, unit):
    roots = np.random.default_rng(d).normal(size=(12, d, d)) / 3
    covariances = np.r_[roots @ roots.mT, [np.zeros((d, d)), np.eye(d), np.ones((d, d)), np.diag(range(d))]]
    flats = Records.empty(backend.xp, Flat, len(covariances), d)
    flats.column("covariance")[:] = backend.xp.asarray(unit * covariances)
    backend.run(diagonalise, flats)
    variances, frames = (backend.to_host(flats.column(name)) for name in ("variances", "frame"))
    np.testing.assert_allclose(variances / unit, np.linalg.eigvalsh(covariances)[:, ::-1], atol=1e-12)
    for frame, variance, covariance in zip(frames, variances / unit, covariances, strict=True):
        np.testing.assert_allclose(frame @ frame.T, np.eye(d), atol=1e-12)
        np.testing.assert_allclose(frame @ covariance @ frame.T, np.diag(variance), atol=1e-7)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.integers(0, 1000),
    st.lists(st.sampled_from([0, 1e-14, 1e-7, 1e-3, 1 - 1e-9, 1, 5]), min_size=3, max_size=3),
)
def test_axes_are_found_however_near_their_variances_are(seed, variances):
    turn = np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))[0] if seed else np.eye(3)
    flats = Records.empty(np, Flat, 1, 3)
    flats.column("covariance")[:] = covariance = turn * variances @ turn.T
    CpuBackend().run(diagonalise, flats)
    frame, found, most = flats.column("frame")[0], flats.column("variances")[0], sum(variances)
    np.testing.assert_allclose(frame @ frame.T, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(frame @ covariance @ frame.T, np.diag(found), atol=2e-8 * most)
    np.testing.assert_allclose(found, sorted(variances)[::-1], atol=2e-8 * most)
