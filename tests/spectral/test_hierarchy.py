"""The merge tree of a graph."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._spectral.hierarchy import grow_hierarchy
from mmc_gpu._spectral.partition import Network
from mmc_gpu._spectral.price import Price
from tests.spectral.graphs import chain, graph_of


def hierarchy(backend, n, edges, weights):
    return grow_hierarchy(Network(backend, graph_of(backend, n, edges, weights), backend.xp.ones(n), 0))


def tree_of(backend, *graph):
    return hierarchy(backend, *graph).in_order(backend)[0]


def test_groups_merge_by_their_mean_link(backend):
    """The pair 0-1 has a link of 3 to node 2, but that is 1.5 to each of its nodes, so 2 goes to 3."""
    tree, heights = hierarchy(backend, 4, chain(0, 4), np.array([8.0, 3, 2])).in_order(backend)
    cuts = [backend.to_host(tree.cut(backend, count)).tolist() for count in (3, 2, 1)]
    assert cuts == [[0, 0, 1, 2], [0, 0, 1, 1], [0] * 4]
    assert backend.to_host(heights) == pytest.approx([1 / 8, 1 / 2, 4 / 3], 1e-4)


def test_a_merge_records_its_price_and_its_mean_agreement(backend):
    graph = graph_of(backend, 3, [[0, 1], [0, 2], [1, 2]], [8.0, 1, 3])
    agreements = backend.xp.asarray([1, 0.2, 1, 0.6, 0.2, 0.6])
    network = Network(backend, graph, backend.xp.asarray([1.0, 2, 1]), 0)
    groups = grow_hierarchy(network, Price(1.0, 0.5), graph.data * agreements).groups
    entropy = 4 * np.log(4) - 3 * np.log(3)
    last = [float(groups.column(name)[2]) for name in ("entropy", "joint", "agreement", "cost")]
    assert last == pytest.approx([entropy, 4, 0.5, (entropy + 0.5 * 3) / 4], 1e-4)


def test_dropping_dead_links_changes_nothing(backend, monkeypatch):
    rng = np.random.default_rng(0)
    graph = rng.integers(300, size=(900, 2)), rng.random(900)
    whole = tree_of(backend, 300, *graph)
    monkeypatch.setattr("mmc_gpu._spectral.hierarchy.MANY_LINKS", 10)
    assert tree_of(backend, 300, *graph).merges.tolist() == whole.merges.tolist()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 40))
def test_any_graph_gives_nested_cuts_of_any_count(seed, count):
    rng, backend = np.random.default_rng(seed), CpuBackend()
    edges, weights = rng.integers(40, size=(50, 2)), rng.choice([1, 1, 0.3, 1e-4], 50)
    pieces, _ = connected_components(graph_of(backend, 40, edges, weights))
    fine, coarse = (tree_of(backend, 40, edges, weights).cut(backend, k) for k in (count + 1, count))
    assert coarse.max() + 1 == max(count, pieces)
    assert len(set(zip(fine, coarse, strict=True))) == fine.max() + 1


@pytest.mark.parametrize("edges", [chain(0, 5000), np.c_[np.zeros(4999, int), np.arange(1, 5000)]])
def test_a_ramp_and_a_hub_take_few_rounds(edges):
    assert hierarchy(CpuBackend(), 5000, edges, np.linspace(1, 2, 4999)).rounds < 150
