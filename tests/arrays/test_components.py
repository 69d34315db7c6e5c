import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from mmc_gpu._arrays.components import components
from mmc_gpu._arrays.merge_tree import MergeTree


def labelled(backend, n, heads, tails):
    count, labels = components(backend, n, backend.xp.asarray(heads), backend.xp.asarray(tails))
    assert labels.dtype == np.int32
    return count, backend.to_host(labels).tolist()


def test_components_are_numbered_by_smallest_member(backend):
    assert labelled(backend, 6, [5, 4, 2, 4], [1, 0, 2, 0]) == (4, [0, 1, 2, 3, 0, 1])


@pytest.mark.parametrize("edges", [0, 150, 300, 1500])
def test_random_graphs_match_scipy(backend, edges):
    heads, tails = np.random.default_rng(edges).integers(400, size=(2, edges))
    count, labels = connected_components(
        scipy.sparse.coo_matrix((np.ones(edges), (heads, tails)), (400, 400))
    )
    assert labelled(backend, 400, heads, tails) == (count, labels.tolist())


def test_a_chain_joined_from_its_far_end(backend):
    nodes = np.arange(500)[::-1]
    assert labelled(backend, 500, nodes[1:].copy(), nodes[:-1].copy()) == (1, [0] * 500)


def test_a_tree_is_cut_by_undoing_its_last_merges(backend):
    tree = MergeTree(4, backend.xp.asarray(np.array([[2, 3], [0, 3], [1, 2]], np.int32)))
    cuts = [backend.to_host(tree.cut(backend, count)).tolist() for count in (4, 3, 2, 1)]
    assert cuts == [[0, 1, 2, 3], [0, 1, 2, 2], [0, 1, 0, 0], [0] * 4]
