"""The paper's main theorem, its rivals, and the script that reruns its experiments."""

import numpy as np
import pytest
from scipy.optimize import minimize

import mmc_gpu
from benchmarks import rivals
from benchmarks.paper import __main__ as script
from benchmarks.paper import bottlenecks, convergence, graph_tools, methods, report
from benchmarks.rivals.smce import affine_lasso
from mmc_gpu import datasets

RULE = methods.counts(60, 15, 12)


@pytest.fixture(scope="module")
def spectra():
    return convergence.spectra(3000), convergence.spectra(12_000)


@pytest.mark.parametrize("form", [convergence.RADIUS, convergence.NEIGHBOR])
def test_the_published_spectrum_approaches_that_of_separate_spheres(spectra, form):
    fewer, more = spectra
    assert convergence.misfit(more[form]) < 0.8 * convergence.misfit(fewer[form])
    assert convergence.misfit(more[form]) < convergence.misfit(more[convergence.PLAIN])


@pytest.mark.parametrize("graph", [convergence.CLEANED, convergence.DEFAULT])
def test_without_false_edges_the_eigenvalues_are_those_of_separate_spheres(spectra, graph):
    values = spectra[1][graph]
    assert convergence.multiplicities(values) == (2, 6, 10)
    assert values[1] < convergence.NEAR_ZERO
    assert values[8:18].mean() / values[2:8].mean() == pytest.approx(6 / 2, rel=0.15)


def test_a_plain_graph_sees_one_connected_surface(spectra):
    assert spectra[1][convergence.PLAIN][1] > convergence.NEAR_ZERO


@pytest.mark.parametrize("build", [rivals.geodesic_graph, rivals.hop_to_hop_graph, rivals.local_pca_graph])
def test_rivals_that_follow_tangents_separate_crossing_planes(build):
    X, y = datasets.crossing_planes(1500, 90)
    assert datasets.accuracy(y, rivals.graph_labels(build(X, **RULE), X, 2)) > 0.9


@pytest.mark.parametrize(
    "build", [lambda X: rivals.smce_graph(X, 10, 1), lambda X: rivals.neighbor_graph(X, 10)]
)
def test_the_other_graphs_separate_spheres_that_do_not_touch(build):
    X, y = datasets.make("two_spheres", 600)
    X[:, 0] += 1.2 * y
    assert datasets.accuracy(y, rivals.graph_labels(build(X), X, 2)) > 0.98


@pytest.mark.parametrize(
    "fit", [lambda X: rivals.sequential_ransac(X, 0.1), lambda X: rivals.region_growing(X, 0.1, 20)]
)
def test_plane_finders_segment_a_house(fit):
    X, y = datasets.town(3000)
    assert datasets.accuracy(y[y > 0], fit(X[y > 0])) > 0.9


def test_geodesic_edges_are_among_the_published_ones():
    X, _ = datasets.make("two_spheres", 1500)
    geodesic, published = rivals.geodesic_graph(X, **RULE), mmc_gpu.annular_graph(X, **RULE, device="cpu")
    assert 0.5 * published.nnz < geodesic.multiply(published).nnz == geodesic.nnz


def test_hop_to_hop_paths_follow_a_bend_that_straight_paths_refuse():
    angles = np.radians(np.arange(20) * 5 + np.random.default_rng(0).random(20))
    arc, rule = np.column_stack([np.cos(angles), np.sin(angles)]), (19, 3, 2, 12)
    assert rivals.hop_to_hop_graph(arc, *rule)[0, 19] == 1
    assert rivals.geodesic_graph(arc, *rule)[0, 19] == 0


def test_smce_solves_its_program():
    rng = np.random.default_rng(0)
    directions, prices = rng.standard_normal((8, 3)), rng.uniform(0.05, 0.2, 8)

    def cost(parts):  # the positive and the negative parts of the coefficients
        return (((parts[:8] - parts[8:]) @ directions) ** 2).sum() / 2 + prices @ (parts[:8] + parts[8:])

    affine = {"type": "eq", "fun": lambda parts: parts[:8].sum() - parts[8:].sum() - 1}
    best = minimize(cost, np.full(16, 0.1), bounds=[(0, None)] * 16, constraints=affine)
    found = affine_lasso(directions[None], prices[None])[0]
    assert found.sum() == pytest.approx(1, abs=0.01)
    assert cost(np.r_[found, -found].clip(0)) == pytest.approx(best.fun, rel=0.02)


def test_the_ratio_cut_search_finds_the_weaker_of_two_necks():
    blobs = np.random.default_rng(0).uniform(0, 1, (900, 2))
    block = np.arange(900) % 3
    X = blobs + np.column_stack([np.array([0, 1.1, 2.25])[block], np.zeros(900)])
    found = bottlenecks.partitions(graph_tools.ball_graph(X, 0.2), X)
    assert datasets.accuracy(block == 2, found[bottlenecks.MIXED]) == 1


@pytest.mark.parametrize(
    ("held", "verdict"),
    [((True, True), "reproduced"), ((True, False), "partly"), ((False, False), "not reproduced")],
)
def test_a_verdict_follows_from_its_criteria(held, verdict):
    assert report.Claim("claim", dict(zip("ab", held, strict=True))).verdict == verdict


def test_writing_replaces_only_what_stands_between_the_markers(tmp_path, monkeypatch):
    page = tmp_path / "paper.md"
    page.write_bytes(script.PAGE.read_bytes())
    prose = page.read_text(encoding="utf-8").partition("<!-- begin")[0]
    monkeypatch.setattr(script, "PAGE", page)
    monkeypatch.setattr(script, "PAGE_FIGURES", ["loop"])
    monkeypatch.setattr(script, "EXPERIMENTS", {"loop": script.EXPERIMENTS["self-crossing"]})
    for _ in range(2):
        script.main(["--write", "--figures", str(tmp_path)])
    text = page.read_text(encoding="utf-8")
    assert text.startswith(prose)
    assert text.count("### ") == 1
    assert "| A self-crossing curve is clustered as a simple one | reproduced |" in text
    assert (tmp_path / "paper-loop.png").stat().st_size > 0


@pytest.mark.parametrize(
    "arguments", [["--write", "--quick"], ["--roofs", "missing"], ["--digits", "missing.npz"]]
)
def test_bad_arguments_are_refused_before_any_work(arguments, capsys):
    with pytest.raises(SystemExit):
        script.main(arguments)
    assert arguments[1] in capsys.readouterr().err.splitlines()[-1]
