"""The merge loop, its prices and the path test, on cases worked by hand."""

import numpy as np
import pytest

import mmc_gpu
from mmc_gpu._arrays.merge_tree import MergeTree
from mmc_gpu._arrays.pairs import Pairs
from mmc_gpu._arrays.phases import GRID
from mmc_gpu._atlas.links import Links
from mmc_gpu._atlas.merging import Offers, raise_bars, take_offers
from mmc_gpu._atlas.patches import Patch
from mmc_gpu._atlas.pipes import Strip, merge_pipes
from mmc_gpu._atlas.seams import merge_flats, merge_seams, open_seams
from mmc_gpu._atlas.shadows import NEAREST, Nearby, merge_across_shadows
from mmc_gpu._paths.chords import is_populated
from mmc_gpu._search.tree import tree_over
from mmc_gpu.kernels.programs import items, program
from tests.atlas.tables import cells_of, fitted, piece_count, planted, records
from tests.atlas.test_charts import compare_pieces, for_pairs
from tests.atlas.test_cluster import flat, scene


@program
def one_round(team, forest, offers, is_hasty):
    raise_bars(team, forest)
    take_offers(team, forest, offers, is_hasty)


@program
def try_chords(team, tree, ends, hop, out):
    for row in items(team, len(out)):
        out[row] = is_populated(tree, ends[row, 0], ends[row, 1], hop)


def square_patches(backend, *centres, sizes=100, relief=1e-4, noises=1e-4):
    """Level unit squares with a noise of 0.01."""
    variances = np.c_[np.full((len(centres), 2), 1 / 12), np.broadcast_to(relief, len(centres))]
    extent = {"extent__centre": centres, "extent__frame": np.eye(3), "extent__variances": variances}
    extent["extent__covariance"] = variances[:, None] * np.eye(3)
    chart = {"chart__noise": noises, "chart__flat_noise": noises}
    return records(backend, Patch, len(centres), 3, dimension=2, piece=-1, size=sizes, **extent, **chart)


def squares(backend, *centres, **options):
    return planted(backend, square_patches(backend, *centres, **options), 3)


def pairs(backend, *rows):
    return backend.xp.asarray(np.array(rows, np.int32).reshape(-1, 2))


def offered(backend, rows, costs):
    return Offers(pairs(backend, *rows), backend.xp.asarray(costs), backend.xp.zeros(len(rows), np.int8))


def seams_of(backend, rows, sums):
    offers = offered(backend, rows, np.zeros(len(rows)))
    return Pairs.over(
        backend, offers.pairs, backend.xp.asarray((GRID * np.array(sums)).astype(np.int64))
    ), offers


def merged_flats(backend, patches, rows, closeness=None):
    forest = planted(backend, patches, 3)
    links = Links(pairs(backend, *rows), backend.xp.asarray(closeness or [1.0] * len(rows)))
    seams, offers = open_seams(backend, forest.labels, patches, links, 2)
    backend.run(merge_flats, forest, seams, offers)
    return forest.labels.tolist(), seams


def test_a_gap_is_measured_in_the_pieces_own_lengths(backend):
    forest = squares(backend, [0, 0, 0], [1, 0, 0], [2, 0, 0], [0, 3.5, 0])
    misfits, gaps, _ = for_pairs(
        backend, compare_pieces, forest.pieces, pairs(backend, [0, 1], [0, 2], [0, 3])
    )
    np.testing.assert_allclose(gaps, [0, 1, 2.5], atol=1e-9)
    np.testing.assert_allclose(misfits, 1 / (1.4 + 10 / 100))


def test_the_smaller_piece_takes_its_cheapest_offer_and_the_moments_pool(backend):
    forest = squares(backend, [0, 0, 0], [1, 0, 0], [2, 0, 0], sizes=[300, 100, 300])
    backend.run(one_round, forest, offered(backend, [[0, 1], [1, 2]], [0.5, 0.2]), False)
    assert forest.labels.tolist() == [0, 2, 2]
    assert float(forest.pieces.column("extent.centre")[2, 0]) == pytest.approx(1.75)
    assert float(forest.pieces.column("extent.covariance")[2, 0, 0]) == pytest.approx(1 / 12 + 0.25 * 0.75)


def test_equal_pieces_do_not_wait_for_each_other(backend):
    backend.run(
        one_round, forest := squares(backend, [0, 0, 0], [1, 0, 0]), offered(backend, [[0, 1]], [0.0]), False
    )
    assert piece_count(forest) == 1


@pytest.mark.parametrize(("is_hasty", "labels"), [(False, [0, 2, 2, 3]), (True, [3, 2, 2, 3])])
def test_a_piece_moves_only_into_one_that_stays(backend, is_hasty, labels):
    forest = squares(backend, *np.eye(4, 3), sizes=[50, 60, 70, 80])
    backend.run(one_round, forest, offered(backend, [[0, 1], [1, 2], [0, 3]], [0.1, 0.3, 0.2]), is_hasty)
    assert forest.labels.tolist() == labels


def test_one_flat_stops_at_a_step_and_at_a_gap(backend):
    patches = square_patches(backend, [0, 0, 0], [1, 0, 0], [2, 0, 0.5], [-2.5, 0, 0])
    assert merged_flats(backend, patches, [[0, 1], [1, 2], [0, 3]], [1, 1, 0.001])[0] == [1, 1, 2, 3]


@pytest.mark.parametrize(("x", "left"), [(1.5, 1), (1.7, 2)])
def test_a_shadow_is_narrower_than_what_it_parts(backend, x, left):
    forest = squares(backend, [0, 0, 0], [x, 0, 0])
    backend.run(
        merge_across_shadows, forest, Nearby.empty(backend, 2, 3, NEAREST), Offers.empty(backend, 2 * NEAREST)
    )
    assert piece_count(forest) == left


@pytest.mark.parametrize(("length", "are_normals_known"), [(4, False), (0.2, True)])
@pytest.mark.parametrize(("radius", "left"), [(1.0, 1), (1.3, 2)])
def test_strips_join_only_if_one_cylinder_explains_them(backend, radius, left, length, are_normals_known):
    rng, homes = np.random.default_rng(0), np.arange(640) // 80
    turn, radii = (
        (homes - 4 + rng.random(640)) / 4,
        np.where(homes < 4, 1, radius) + rng.normal(0, 0.002, 640),
    )
    X = np.c_[rng.uniform(-length, length, 640), radii * np.cos(turn), radii * np.sin(turn)]
    patches = fitted(backend, 2, X, homes, pieces=np.arange(8) // 4)
    forest = planted(backend, patches, 3)
    if not are_normals_known:
        patches.column("extent.frame")[:] = backend.xp.asarray(rng.normal(size=(8, 3, 3)))
    room = (
        Nearby.empty(backend, 8, 3, NEAREST),
        Offers.empty(backend, 8 * NEAREST),
        records(backend, Strip, 8, 0),
    )
    backend.run(merge_pipes, forest, patches, cells_of(backend, X), *room)
    assert piece_count(forest) == left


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
    points = cells_of(backend, np.r_[np.c_[x, 0 * x], np.c_[x, 0 * x + 3][(x < 3) | (x > 6)]])
    ends = cells_of(backend, [[0, 0], [10, 0], [0, 3], [10, 3], [0, 0], [10, 3], [0, 3], [2.5, 3]]).reshape(
        4, 2, 3
    )
    backend.run(try_chords, tree_over(backend, points), ends, 1.2, found := backend.xp.empty(4, bool))
    assert found.tolist() == [True, False, False, True]


def test_a_small_piece_is_allowed_more_misfit_than_a_large_one(backend):
    small, large = (
        for_pairs(
            backend,
            compare_pieces,
            squares(backend, [0, 0, 0], [1, 0, 0.04], sizes=n).pieces,
            pairs(backend, [0, 1]),
        )
        for n in (10, 1000)
    )
    assert small[0, 0] < 1 < large[0, 0]


@pytest.mark.parametrize(("closeness", "left"), [(1.0, 1), (0.02, 2)])
def test_a_distant_seam_is_doubted_however_well_it_agrees(backend, closeness, left):
    forest = squares(backend, [0, 0, 0], [1, 0, 0])
    backend.run(merge_seams, forest, *seams_of(backend, [[0, 1]], [[closeness] * 3]))
    assert piece_count(forest) == left


@pytest.mark.parametrize(("relief", "left"), [(1e-4, 2), (1e-3, 1)])
def test_only_a_piece_that_is_no_flat_is_terrain(backend, relief, left):
    """The seam is a crease to a face, and a mere kink to terrain."""
    forest = squares(backend, [0, 0, 0], [1, 0, 0], relief=[relief, 1e-4])
    backend.run(merge_seams, forest, *seams_of(backend, [[0, 1]], [[1, 0, 1]]))
    assert piece_count(forest) == left


def test_a_patch_waits_for_its_best_flat(backend):
    """Patch 0 fits 1 best, which is busy joining 2 in the first round. It could join 3 at once."""
    patches = square_patches(backend, [0, 0, 0], [1, 0, 0], [2, 0, 0], [-1, 0, 0.035], sizes=[50, 60, 70, 80])
    labels, _ = merged_flats(backend, patches, [[0, 1], [1, 2], [0, 3]])
    assert labels[:3] == [2, 2, 2]


def test_a_hopeless_pair_is_not_priced_again(backend):
    patches = square_patches(backend, [0, 0, 0], [1, 0, 0.044], [2, 0, 0.5])
    labels, seams = merged_flats(backend, patches, [[0, 1], [1, 2]])
    assert (labels, seams.ends[:, 0].tolist()) == ([0, 1, 2], [0, -1])


def test_a_doubtful_seam_waits_until_its_whole_length_is_known(backend):
    forest = squares(backend, [0, 0, 0], [1, 0, 0], [0.5, 1, 0], sizes=[300, 100, 100])
    backend.run(
        merge_seams,
        forest,
        *seams_of(backend, [[0, 1], [0, 2], [1, 2]], [[1, 1, 1], [1, 0.5, 0.5], [1, 0, 0]]),
    )
    assert forest.labels.tolist() == [0, 0, 2]
