"""The merge loop, its prices and the path test, on cases worked by hand."""

import numpy as np
import pytest

import mmc_gpu
from mmc_gpu._arrays.merge_tree import MergeTree
from mmc_gpu._atlas.links import Links
from mmc_gpu._atlas.merging import Forest, Offers, merge
from mmc_gpu._atlas.pieces import Pieces, compare
from mmc_gpu._atlas.pipes import pipe_price
from mmc_gpu._atlas.prices import FlatPrice, SeamPrice, shadow_price
from mmc_gpu._paths.chords import populated
from mmc_gpu._search.neighbors import build_index
from tests.atlas.test_cluster import flat, scene


def squares(backend, *centres, sizes=None):
    """Level unit squares with a noise of 0.01."""
    xp, count = backend.xp, len(centres)
    covariances, noises = (
        xp.asarray(np.tile(np.diag([1 / 12, 1 / 12, 1e-4]), (count, 1, 1))),
        xp.full(count, 1e-4),
    )
    sizes = xp.asarray(sizes or [100.0] * count)
    pieces = Pieces(
        xp.full(count, 2, xp.int32), sizes, xp.asarray(np.array(centres, float)), covariances, noises, noises
    )
    return Forest(pieces, xp.arange(count, dtype=xp.int32))


def pairs(backend, *rows):
    return backend.xp.asarray(np.array(rows, np.int32).reshape(-1, 2))


def test_a_gap_is_measured_in_the_pieces_own_lengths(backend):
    forest = squares(backend, [0, 0, 0], [1, 0, 0], [2, 0, 0], [0, 3.5, 0])
    misfits, gaps = compare(backend, forest.pieces, pairs(backend, [0, 1], [0, 2], [0, 3]))
    np.testing.assert_allclose(backend.to_host(gaps), [0, 1, 2.5], atol=1e-9)
    np.testing.assert_allclose(backend.to_host(misfits), 1 / (1.4 + 10 / 100))


def test_the_smaller_piece_takes_its_cheapest_offer_and_the_moments_pool(backend):
    forest = squares(backend, [0, 0, 0], [1, 0, 0], [2, 0, 0], sizes=[300.0, 100.0, 300.0])
    rounds = [([[0, 1], [1, 2]], [0.5, 0.2]), ([], [])]

    def price(_):
        offered, costs = rounds.pop(0)
        return Offers(pairs(backend, *offered), backend.xp.asarray(costs))

    merge(backend, forest, price)
    assert backend.to_host(forest.labels).tolist() == [0, 1, 1]
    assert backend.to_host(forest.merges[0]).tolist() == [[1, 2]]
    assert backend.to_host(forest.pieces.centres)[1, 0] == pytest.approx(1.75)
    assert backend.to_host(forest.pieces.covariances)[1, 0, 0] == pytest.approx(1 / 12 + 0.25 * 0.75)


def test_equal_pieces_that_offer_each_other_do_not_wait_for_ever(backend):
    forest = squares(backend, [0, 0, 0], [1, 0, 0])
    offers = Offers(pairs(backend, [0, 1], [1, 0]), backend.xp.zeros(2))
    rounds = iter([offers, Offers(offers.pairs[:0], offers.costs[:0])])
    merge(backend, forest, lambda _: next(rounds))
    assert len(forest.pieces) == 1


def test_one_flat_stops_at_a_step_and_at_a_gap(backend):
    forest = squares(backend, [0, 0, 0], [1, 0, 0], [2, 0, 0.5], [-2.5, 0, 0])
    links, closeness = pairs(backend, [0, 1], [1, 2], [0, 3]), backend.xp.asarray([1, 1, 0.001])
    merge(backend, forest, FlatPrice(backend, links, closeness))
    assert backend.to_host(forest.labels).tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize(("x", "left"), [(1.5, 1), (1.7, 2)])
def test_a_shadow_is_narrower_than_what_it_parts(backend, x, left):
    forest = squares(backend, [0, 0, 0], [x, 0, 0])
    merge(backend, forest, lambda forest: shadow_price(backend, forest))
    assert len(forest.pieces) == left


@pytest.mark.parametrize(("length", "are_normals_known"), [(4, False), (0.2, True)])
@pytest.mark.parametrize(("radius", "left"), [(1.0, 1), (1.3, 2)])
def test_strips_join_only_if_one_cylinder_explains_them(backend, radius, left, length, are_normals_known):
    xp, rng = backend.xp, np.random.default_rng(0)
    turn, along = rng.uniform([0, -length], [1, length], (2, 48, 2)).transpose(2, 0, 1)
    turn, radii = turn * [[1], [-1]], np.array([[1], [radius]]) + rng.normal(0, 0.001, (2, 48))
    strips = np.stack([along, radii * np.cos(turn), radii * np.sin(turn)], axis=2)
    normals = (strips * [0, 1, 1] if are_normals_known else rng.normal(size=strips.shape)).reshape(-1, 3)
    moments = strips.mean(axis=1), np.array([np.cov(strip.T) for strip in strips]), *np.full((2, 2), 1e-5)
    forest = Forest(
        Pieces(xp.full(2, 2, xp.int32), xp.full(2, 48.0), *map(xp.asarray, moments)),
        xp.repeat(xp.arange(2, dtype=xp.int32), 48),
    )
    points, samples = xp.asarray(strips.reshape(-1, 3)), xp.arange(96, dtype=xp.int32)[:, None]
    merge(backend, forest, lambda forest: pipe_price(backend, points, samples, xp.asarray(normals), forest))
    assert len(forest.pieces) == left


def test_a_tree_is_cut_by_undoing_its_last_merges(backend):
    tree = MergeTree(4, pairs(backend, [2, 3], [0, 3], [1, 2]))
    cuts = [backend.to_host(tree.cut(backend, count)).tolist() for count in (4, 3, 2, 1)]
    assert cuts == [[0, 1, 2, 3], [0, 1, 2, 2], [0, 1, 0, 0], [0] * 4]


def test_pieces_that_touch_merge_before_a_smaller_one_that_lies_apart():
    legs = [flat(300, [x, 0], [1, slope], seed=x) for x, slope in ((0, 2), (2, -2))]
    X, truth = scene(np.vstack(legs), flat(200, [1, -3], [0.6, 0]), noise=0.005)
    assert mmc_gpu.datasets.accuracy(truth, mmc_gpu.cluster(X, 2, device="cpu")) > 0.99


def test_a_chord_is_populated_only_along_the_points(backend):
    x = np.arange(0, 10.1, 0.5)
    points = backend.xp.asarray(np.r_[np.c_[x, 0 * x], np.c_[x, 0 * x + 3][(x < 3) | (x > 6)]])
    ends = backend.xp.asarray([[[0.0, 0], [10, 0]], [[0, 3], [10, 3]], [[0, 0], [10, 3]], [[0, 3], [2.5, 3]]])
    found = populated(backend, points, build_index(backend, points, "exact"), ends, backend.xp.full(4, 1.2))
    assert backend.to_host(found).tolist() == [True, False, False, True]


def test_a_small_piece_is_allowed_more_misfit_than_a_large_one(backend):
    small, large = (
        compare(
            backend, squares(backend, [0, 0, 0], [1, 0, 0.04], sizes=[n, n]).pieces, pairs(backend, [0, 1])
        )[0]
        for n in (10.0, 1000.0)
    )
    assert float(small[0]) < 1 < float(large[0])


@pytest.mark.parametrize(("closeness", "left"), [(1.0, 1), (0.02, 2)])
def test_a_distant_seam_is_doubted_however_well_it_agrees(backend, closeness, left):
    forest = squares(backend, [0, 0, 0], [1, 0, 0])
    links = Links(pairs(backend, [0, 1]), backend.xp.asarray([closeness]))
    merge(backend, forest, SeamPrice(backend, links, backend.xp.zeros((1, 2)), forest))
    assert len(forest.pieces) == left


@pytest.mark.parametrize(("relief", "left"), [(1e-4, 2), (1e-3, 1)])
def test_only_a_piece_that_is_no_flat_is_terrain(backend, relief, left):
    """The seam is a crease to a face, and a mere kink to terrain."""
    xp, forest = backend.xp, squares(backend, [0, 0, 0], [1, 0, 0])
    forest.pieces.covariances[0, 2, 2] = relief
    links = Links(pairs(backend, [0, 1]), xp.ones(1))
    merge(backend, forest, SeamPrice(backend, links, xp.asarray([[9.0, 0]]), forest))
    assert len(forest.pieces) == left


def test_a_patch_waits_for_its_best_flat(backend):
    """Patch 0 fits 1 best, which is busy joining 2 in the first round. It could join 3 at once."""
    forest = squares(backend, [0, 0, 0], [1, 0, 0], [2, 0, 0], [-1, 0, 0.01], sizes=[50.0, 60.0, 70.0, 80.0])
    price = FlatPrice(backend, pairs(backend, [0, 1], [1, 2], [0, 3]), backend.xp.ones(3))
    forest.pieces.noises = backend.xp.asarray([1e-4, 1e-4, 1e-4, 0.9e-4])
    merge(backend, forest, price)
    assert backend.to_host(forest.merges[0]).tolist() == [[1, 2]]


def test_a_hopeless_pair_is_not_priced_again(backend):
    forest = squares(backend, [0, 0, 0], [1, 0, 0], [2, 0, 0.5])
    price = FlatPrice(backend, pairs(backend, [0, 1], [1, 2]), backend.xp.ones(2))
    price(forest)
    assert backend.to_host(price.pairs).tolist() == [[0, 1]]


def test_a_doubtful_seam_waits_until_its_whole_length_is_known(backend):
    xp, forest = backend.xp, squares(backend, [0, 0, 0], [1, 0, 0], [0.5, 1, 0], sizes=[300.0, 100.0, 100.0])
    links = Links(pairs(backend, [0, 1], [0, 2], [1, 2]), xp.ones(3))
    merge(backend, forest, SeamPrice(backend, links, xp.asarray([[0.0, 0], [1, 1], [9, 9]]), forest))
    assert backend.to_host(forest.labels).tolist() == [0, 0, 1]
