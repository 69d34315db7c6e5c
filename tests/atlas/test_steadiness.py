"""The same scene gives the same clusters."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmc_gpu
from benchmarks import scans
from benchmarks.steadiness import steadiness
from mmc_gpu import datasets
from mmc_gpu._atlas.cells import build_pyramid
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._search.ordering import spatial_order

SCENES = {
    "town": lambda seed: datasets.town(15_000, random_state=seed)[0],
    "town in centimetres": lambda seed: np.round(datasets.town(15_000, random_state=seed)[0], 2),
    "corridor": lambda seed: scans.corridor(seed)[0],
    "hall": lambda seed: scans.hall(seed)[0],
}


@pytest.mark.parametrize("name", SCENES)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000))
def test_a_change_that_should_not_matter_does_not(name, seed):
    shares = steadiness(lambda X: mmc_gpu.cluster(X, device="cpu"), SCENES[name](seed), seed)
    assert shares["shuffled"] == 1
    assert min(shares["turned"], shares["one point removed"]) > 0.995, shares
    assert min(shares["cropped"], shares["a 90% sample"]) > 0.97, shares


def sites_of(X):
    """The rows of X that are sites, for each octave."""
    order = spatial_order(CpuBackend(), X)
    pyramid, firsts = build_pyramid(CpuBackend(), X[order])
    sites = order[pyramid.contacts[len(X) :, 0]]
    return [set(each) for each in np.split(sites, firsts[1:-1])]


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(1e-3, 1e3))
def test_the_sites_are_the_same_in_any_pose_and_unit(seed, unit):
    X = datasets.town(3000, random_state=seed)[0]
    X -= X.mean(axis=0)
    assert sites_of(scans.labelled([unit * X], seed)[0]) == sites_of(X)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_a_far_cloud_changes_no_site_until_their_cells_meet(seed):
    X = np.random.default_rng(seed).random((3000, 3))
    alone, beside = sites_of(X), sites_of(np.r_[X, X[:1000] * 2 + 100])
    assert [{site for site in sites if site < len(X)} for sites in beside[:4]] == alone[:4]


@pytest.mark.parametrize("lattice", [[[1, 0], [0, 1]], [[1, 0], [0.5, 0.75**0.5]], [[0, 0], [0, 0]]])
def test_every_octave_is_sparser_however_many_distances_are_tied(backend, lattice):
    X = scans.grid(np.arange(30.0), np.arange(30.0)) @ np.array(lattice, float)
    _, firsts = build_pyramid(backend, backend.xp.asarray(X[spatial_order(CpuBackend(), X)]))
    sizes = np.r_[len(X), np.diff(firsts)]
    assert (sizes[1:] <= 0.55 * sizes[:-1]).all()


@pytest.mark.parametrize(("name", "value"), [("cells.ROOM", 0.01), ("links.ROWS_EACH", 0)])
def test_a_table_that_proves_too_small_changes_nothing(device, monkeypatch, name, value):
    X = datasets.town(2500)[0]
    expected = mmc_gpu.cluster(X, device="cpu")
    monkeypatch.setattr(f"mmc_gpu._atlas.{name}", value)
    assert np.array_equal(mmc_gpu.cluster(X, device=device), expected)
