import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmc_gpu import annular_graph, reference
from mmc_gpu._arrays import batches
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._paths.graph import MAX_NEIGHBORS, PathRule, annular_edges
from mmc_gpu.kernels.paths import straight_paths

COUNTS = {"k_plus": 14, "k_minus": 6, "kappa": 5, "alpha": 25}
RADII = {"eps_plus": 0.8, "eps_minus": 0.4, "r": 0.35, "alpha": 25}


def crossing_planes(n, dim=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 3)) - 0.5
    X[::2, 0] = X[1::2, 1] = 0
    return X @ np.linalg.qr(rng.standard_normal((dim, 3)))[0].T


def edges(graph):
    return set(zip(*(ends.tolist() for ends in graph.nonzero()), strict=True))


def assert_matches_reference(X, options, device="cpu"):
    graph, expected = annular_graph(X, device=device, **options), reference.annular_graph(X, **options)
    assert edges(graph) == edges(expected)
    assert (graph.shape, graph.nnz) == (expected.shape, expected.nnz)
    assert (graph.data == 1).all()
    return graph.nnz


@pytest.mark.parametrize("build", [annular_graph, reference.annular_graph])
@pytest.mark.parametrize(("alpha", "joined"), [(44.9, False), (45, False), (45.1, True)])
def test_each_hop_is_measured_against_the_chord(build, alpha, joined):
    tent = [[0, 0], [1, 1], [2, 0]]  # the hops are at 45 degrees to the chord and at 90 to each other
    graph = build(tent, eps_plus=3, eps_minus=1.5, r=1.5, alpha=alpha)
    assert edges(graph) == ({(0, 2), (2, 0)} if joined else set())


@pytest.mark.parametrize("build", [annular_graph, reference.annular_graph])
def test_a_line_worked_by_hand(build):
    line = np.array([[0.0], [1], [2], [3], [10], [11]])  # no hop crosses the gap
    found = edges(build(line, k_plus=4, k_minus=1, kappa=1, alpha=5))
    assert {pair for pair in found if pair[0] < pair[1]} == {(0, 2), (0, 3), (1, 3)}


@pytest.mark.parametrize("dim", [3, 20])
@pytest.mark.parametrize("options", [COUNTS, RADII], ids=["counts", "radii"])
def test_both_forms_match_the_reference(device, dim, options):
    assert assert_matches_reference(crossing_planes(44, dim), options, device) > 20


def test_ties_on_a_grid_match_the_reference_in_any_frame(device):
    grid = np.indices((5, 6)).reshape(2, -1).T
    options = {"k_plus": 10, "k_minus": 2, "kappa": 3, "alpha": 45}
    turned = grid @ np.array([[0.6, 0.8], [-0.8, 0.6]]) * 0.01 + [5e5, 5e6]
    assert edges(annular_graph(turned, device=device, **options)) == edges(
        reference.annular_graph(grid, **options)
    )


def test_every_copy_of_a_point_gets_its_edges(device):
    assert assert_matches_reference(crossing_planes(20)[np.r_[:20, :10, :3]], COUNTS, device) > 20


@pytest.mark.parametrize("n", [1, 2, 5])
def test_counts_beyond_the_cloud_are_clipped(device, n):
    options = {"k_plus": 120, "k_minus": 0, "kappa": 20, "alpha": 10}
    assert assert_matches_reference(crossing_planes(n), options, device) == n * (n - 1)


@pytest.mark.parametrize("is_gram", [0, 1])
def test_the_kernel_follows_a_path_of_many_hops(backend, is_gram):
    width = 100 if is_gram else MAX_NEIGHBORS + 2
    offsets = np.stack([np.arange(width, dtype=float), np.full(width, 0.0)])
    offsets[1, np.arange(width) % 31 > 0] = 1e4  # all but every 31st are out of the cone
    ends = [width // 31 * 31 - 31, width // 31 * 31]
    hops, pairs = np.full((1, width), 32**2, dtype=np.float32), np.zeros((1, width), dtype=bool)
    hops[0, ends], pairs[0, ends] = 1, True  # so the step between the two ends is no hop
    table, hops, pairs = map(backend.xp.asarray, (offsets.T @ offsets if is_gram else offsets, hops, pairs))
    backend.launch(straight_paths, 1, table[None], len(table), width, is_gram, hops, 0.9, pairs)
    assert np.flatnonzero(backend.to_host(pairs)).tolist() == ends[:1]


@pytest.mark.parametrize("way_on", [1, 33])
def test_the_kernel_tries_both_stops_that_one_lane_reaches(backend, way_on):
    offsets = np.stack([np.zeros(35), np.linspace(1, 2, 35)])  # out of the cone
    offsets[:, [0, 1, 33, 34]] = [[0, 1, 2, 4], [0, 0, 0, 0]]
    hops, pairs = np.zeros((1, 35), dtype=np.float32), np.arange(35)[None] == 34
    hops[0, [0, way_on]] = 2.5**2, 3.5**2  # the start reaches 1 and 33, and only one of them the end
    table, hops, pairs = map(backend.xp.asarray, (offsets, hops, pairs))
    backend.launch(straight_paths, 1, table[None], 2, 35, 0, hops, 0.9, pairs)
    assert np.flatnonzero(backend.to_host(pairs)).tolist() == [34]


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_radii_are_in_the_users_units(unit):
    X = crossing_planes(60)
    scaled = {name: value if name == "alpha" else value * unit for name, value in RADII.items()}
    assert edges(annular_graph(X * unit, **scaled)) == edges(annular_graph(X, **RADII)) != set()


def test_batches_do_not_change_the_edges(monkeypatch):
    points, rule = crossing_planes(3000), PathRule(**COUNTS)
    whole = np.stack(annular_edges(CpuBackend(), points, rule), axis=1).tolist()
    monkeypatch.setattr(batches, "_SMALLEST_BUDGET", 2**15)
    monkeypatch.setattr(CpuBackend, "free_bytes", lambda _: 0)
    heads, tails = annular_edges(CpuBackend(), points, rule)
    assert sorted(np.stack([heads, tails], axis=1).tolist()) == sorted(whole)
    assert (heads < tails).all()


def test_an_outlier_tied_with_everything_gets_no_edges_and_takes_none():
    X = crossing_planes(MAX_NEIGHBORS + 100)
    assert edges(annular_graph(np.r_[X, [[1e20, 0, 0]]], **COUNTS)) == edges(annular_graph(X, **COUNTS))


def test_the_largest_ball_is_taken_and_a_larger_one_refused():
    line = np.arange(MAX_NEIGHBORS + 2.0)[:, None]
    options = {"eps_plus": 1e4, "eps_minus": MAX_NEIGHBORS - 0.5, "r": 1.5, "alpha": 10}
    assert edges(annular_graph(line[:-1], **options)) == {(0, MAX_NEIGHBORS), (MAX_NEIGHBORS, 0)}
    with pytest.raises(ValueError, match=f"more than {MAX_NEIGHBORS} neighbours within eps_plus"):
        annular_graph(line, **options)


def test_a_graph_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="1,000,000,000,000 edges"):
        annular_graph(np.repeat([[0], [1]], 10**6, axis=0), k_plus=1, k_minus=0, kappa=1, alpha=10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (COUNTS | {"alpha": 0}, r"alpha must be an angle in \(0, 60\]"),
        (COUNTS | {"alpha": 60.1}, "alpha must be"),
        (COUNTS | {"alpha": np.nan}, "alpha must be"),
        (COUNTS | {"k_minus": 14}, "k_minus=14 must be below k_plus=14"),
        (COUNTS | {"k_minus": -1}, "not negative"),
        (COUNTS | {"k_plus": 14.5}, "k_plus must be an integer"),
        (COUNTS | {"kappa": 0}, "kappa must be positive"),
        (COUNTS | {"k_plus": MAX_NEIGHBORS + 1}, f"limit of {MAX_NEIGHBORS}"),
        (COUNTS | {"r": 1.0}, "Give either"),
        ({"alpha": 10, "k_plus": 5}, "Give either"),
        (RADII | {"eps_minus": 0.9}, "eps_minus=0.9 must be below"),
        (RADII | {"r": np.inf}, "r must be a finite number"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        annular_graph(crossing_planes(5), **options)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(2, 70), st.sampled_from([3, 18]), st.booleans(), st.floats(1, 60), st.data())
def test_random_rules_match_the_reference(n, dim, quantised, alpha, data):
    X = crossing_planes(n, dim, seed=n)
    k_plus = data.draw(st.integers(1, 40))
    k_minus, kappa = data.draw(st.integers(0, k_plus - 1)), data.draw(st.integers(1, 45))
    options = {"k_plus": k_plus, "k_minus": k_minus, "kappa": kappa, "alpha": alpha}
    assert_matches_reference(np.round(6 * X) if quantised else X, options)


@pytest.mark.parametrize("laplacian", ["normalized", "unnormalized"])
def test_the_reference_separates_crossing_lines(laplacian):
    steps = np.random.default_rng(0).uniform(-1, 1, 300)
    truth = np.arange(300) % 3 // 2
    X = steps[:, None] * np.array([[1, 0], [0.5, 0.8]])[truth]
    labels = reference.cluster(X, 2, laplacian=laplacian, eps_plus=0.6, eps_minus=0.4, r=0.12, alpha=5)
    assert (labels == truth).mean() > 0.98
