"""Flats, charts and seams against plain NumPy, so that an error shared by both processors shows."""

import numpy as np
import pytest

from mmc_gpu._atlas import assignment, charts
from mmc_gpu._atlas.flats import Flat, find_axes
from mmc_gpu._atlas.links import gap_between, mismatch
from mmc_gpu._atlas.patches import SAMPLE, Patch
from mmc_gpu._atlas.pieces import LUCK, ROUGHNESS, compare
from mmc_gpu.kernels.programs import items, program
from tests.atlas.tables import assigned, cells_of, fitted, planted, records

pytestmark = pytest.mark.parametrize("d", [2, 3, 4])

COUNT = 12


@program
def diagonalise(team, flats):
    for row in items(team, len(flats)):
        find_axes(flats[row])


@program
def compare_pieces(team, pieces, pairs, out):
    for row in items(team, len(pairs)):
        out[0, row], out[1, row] = compare(pieces[pairs[row, 0]], pieces[pairs[row, 1]])


@program
def compare_patches(team, patches, pairs, out):
    for row in items(team, len(pairs)):
        first, second = patches[pairs[row, 0]], patches[pairs[row, 1]]
        out[0, row], out[1, row] = mismatch(first, second, first.chart, second.chart)
        out[2, row] = gap_between(first, second)


def for_pairs(backend, measure, rows, pairs):
    backend.run(measure, rows, backend.xp.asarray(pairs), out := backend.xp.zeros((3, len(pairs))))
    return backend.to_host(out)


def read(backend, rows, *names):
    return [backend.to_host(rows.column(name)) for name in names]


def terms(u, d):
    """1, u, v, w, uu, uv, vv, uw, vw, ww, as far as d dimensions have room."""
    u = np.pad(u, (0, min(d - 1, charts.MAX_DIMENSION) - len(u)))
    return np.r_[1, u, np.outer(u, u)[np.tril_indices(len(u))]]


class Scene:
    """Random charts of every dimension below d, and the moments of a patch on each."""

    def __init__(self, d):
        self.d, self.rng = d, np.random.default_rng(d)
        normal = self.rng.normal
        self.dimensions = (1 + np.arange(COUNT) % (d - 1)).astype(np.int32)
        self.origins, self.centres = normal(size=(2, COUNT, d))
        self.frames = np.ascontiguousarray(np.linalg.qr(normal(size=(COUNT, d, d)))[0])
        used = np.array([terms(np.ones(dimension), d) for dimension in self.dimensions])
        self.bends = normal(0, 0.3, (COUNT, d, used.shape[1])) * used[:, None]
        self.bends[np.arange(d) < self.dimensions[:, None]] = 0
        roots = normal(size=(COUNT, d, d)) * self.rng.uniform(0.05, 0.6, (COUNT, 1, 1))
        self.covariances = roots @ roots.transpose(0, 2, 1)
        self.widths = self.rng.uniform(0.5, 2, COUNT)
        self.pairs = np.argwhere(~np.eye(COUNT, dtype=bool)).astype(np.int32, order="C")

    def patches(self, backend, **columns):
        chart = {"chart__origin": self.origins, "chart__frame": self.frames, "chart__bends": self.bends}
        extent = {"extent__centre": self.centres, "extent__covariance": self.covariances}
        extent["extent__variances"] = self.widths[:, None] ** 2 / (1 + np.arange(self.d))
        return records(backend, Patch, COUNT, self.d, dimension=self.dimensions, **chart, **extent, **columns)

    def above(self, chart, u):
        """The chart's point with tangent coordinates u."""
        local = self.bends[chart] @ terms(u, self.d) + np.pad(u, (0, self.d - len(u)))
        return self.origins[chart] + local @ self.frames[chart]

    def shadow(self, chart, point):
        return self.frames[chart, : self.dimensions[chart]] @ (point - self.origins[chart])

    def sample(self, size):
        """Noisy points on each chart, and their homes, of which some are -1. The later charts are flat."""
        self.bends[COUNT // 2 :] = 0
        points = [
            self.above(chart, u) + self.rng.normal(0, 0.02, self.d)
            for chart, dimension in enumerate(self.dimensions)
            for u in self.rng.uniform(-1, 1, (size, dimension))
        ]
        return np.array(points), np.where(
            self.rng.random(len(points)) < 0.2, -1, np.arange(len(points)) // size
        )


def test_moments_keep_their_digits_far_from_the_origin(backend, d):
    scene = Scene(d)
    points, homes = scene.sample(20)
    points += 1e6
    fit = read(
        backend, fitted(backend, scene.dimensions, points, homes), "extent.centre", "extent.covariance"
    )
    for home, (centre, covariance) in enumerate(zip(*fit, strict=True)):
        np.testing.assert_allclose(centre, points[homes == home].mean(axis=0), atol=1e-8, rtol=0)
        np.testing.assert_allclose(covariance, np.cov(points[homes == home].T, bias=True), atol=1e-12)


def test_a_large_patch_draws_its_members_from_all_over(backend, d):
    points, homes = np.random.default_rng(0).normal(size=(3000, d)), np.arange(3000) % 2
    sizes, counts, members = read(backend, fitted(backend, 1, points, homes), "size", "sampled", "members")
    assert (sizes.tolist(), counts.tolist()) == ([1500] * 2, [SAMPLE] * 2)
    assert (members % 2 == [[0], [1]]).all() and (np.diff(members) > 0).all()
    assert np.abs(members - np.linspace(0, 3000, SAMPLE)).max() < 450


def test_a_pool_has_the_moments_of_all_its_points(backend, d):
    points, homes = Scene(d).sample(30)
    forest = planted(backend, fitted(backend, 1, 1e-6 * points, homes, pieces=np.arange(COUNT) % 2), d)
    assert forest.labels.tolist() == [0, 1] * (COUNT // 2)
    for piece, (size, centre, covariance) in enumerate(
        zip(*read(backend, forest.pieces[:2], "size", "extent.centre", "extent.covariance"), strict=True)
    ):
        own = 1e-6 * points[(homes >= 0) & (homes % 2 == piece)]
        assert size == len(own)
        np.testing.assert_allclose(centre, own.mean(axis=0), atol=1e-20)
        np.testing.assert_allclose(covariance, np.cov(own.T, bias=True), atol=1e-25)


@pytest.mark.parametrize("unit", [1, 1e-30])
def test_principal_axes_match_eigh(backend, d, unit):
    awkward = [np.zeros((d, d)), np.eye(d), np.ones((d, d)), np.diag(np.arange(d))]
    covariances = np.concatenate([Scene(d).covariances, awkward])
    backend.run(
        diagonalise, flats := records(backend, Flat, len(covariances), d, covariance=unit * covariances)
    )
    variances, frames = read(backend, flats, "variances", "frame")
    np.testing.assert_allclose(variances / unit, np.linalg.eigvalsh(covariances)[:, ::-1], atol=1e-12)
    for frame, variance, covariance in zip(frames, variances / unit, covariances, strict=True):
        np.testing.assert_allclose(frame @ frame.T, np.eye(d), atol=1e-12)
        np.testing.assert_allclose(frame @ covariance @ frame.T, np.diag(variance), atol=1e-7)


def test_joint_misfits_are_distances_from_the_flat_through_all_points(backend, d):
    scene = Scene(d)
    points, homes = scene.sample(30)
    clouds = [points[homes == home] for home in range(COUNT)]
    pieces = planted(backend, fitted(backend, scene.dimensions, points, homes), d).pieces
    sizes, noises = read(backend, pieces, "size", "noise")
    for pair, found in zip(
        scene.pairs, for_pairs(backend, compare_pieces, pieces, scene.pairs)[0], strict=True
    ):
        union = np.concatenate([clouds[side] for side in pair])
        normals = np.linalg.eigh(np.cov(union.T))[1][:, : d - scene.dimensions[pair].max()]
        squares = [(((clouds[side] - union.mean(axis=0)) @ normals) ** 2).mean() for side in pair]
        assert found == pytest.approx(max(squares / ((ROUGHNESS + LUCK / sizes) * noises)[pair]), rel=1e-4)


def test_bends_are_least_squares_shrunk_towards_the_flat(backend, d):
    scene = Scene(d)
    points, homes = scene.sample(40)
    fit = fitted(backend, scene.dimensions, points, homes)
    origins, frames, bends, noises = read(
        backend, fit, "chart.origin", "chart.frame", "chart.bends", "chart.noise"
    )
    shares = []
    for chart, m in enumerate(scene.dimensions):
        local = (points[homes == chart] - origins[chart]) @ frames[chart].T
        design, heights = np.array([terms(u, d) for u in local[:, :m]]), local[:, m:]
        curved = np.linalg.lstsq(design, heights)[0]
        left, flat_left = ((heights - design @ curved) ** 2).sum(axis=0), (heights**2).sum(axis=0)
        freedom = len(local) - (m + 1) * (m + 2) // 2
        chance = charts.CHANCE_GAIN * m * (m + 1) / 2 * left / freedom
        share = np.maximum(1 - chance / (flat_left - left), 0)  # the flat itself has no terms in its frame
        np.testing.assert_allclose(bends[chart], np.pad((curved * share).T, ((m, 0), (0, 0))), atol=1e-6)
        assert noises[chart] == pytest.approx(
            min(left.mean() / freedom, flat_left.mean() / (len(local) - m - 1))
        )
        shares += share.tolist()
    assert min(shares) == 0 and max(shares) > 0.9


def test_points_that_leave_terms_undetermined_still_get_a_chart_through_them(backend, d):
    points = np.zeros((30, d))
    points[:, 0] = np.linspace(-1, 1, 30)
    points[:, 1] = 0.3 * points[:, 0] ** 2
    bends, noises = read(
        backend, fitted(backend, d - 1, points, np.zeros(30, int)), "chart.bends", "chart.noise"
    )
    assert np.isfinite(bends).all()
    assert noises[0] < 1e-12


def test_each_point_takes_the_densest_rival_of_its_home(backend, d):
    scene = Scene(d)
    rng, points = scene.rng, scene.rng.normal(size=(150, d))
    homes, sizes, noises = (
        rng.integers(COUNT, size=150),
        rng.integers(5, 50, COUNT),
        rng.uniform(0.3, 3, COUNT),
    )
    patches = scene.patches(backend, size=sizes, chart__noise=noises, extent__frame=scene.frames)
    assignment.settle(backend, cells_of(backend, points), patches, found := assigned(backend, homes), True)
    is_listed = (
        np.linalg.norm(scene.centres[:, None] - scene.centres, axis=2).argsort().argsort()
        <= assignment.RIVALS
    )
    for point, home, *result in zip(points, homes, *map(backend.to_host, found), strict=True):
        options = []
        for patch in np.flatnonzero(is_listed[home] | is_listed[:, home]):
            m, noise = scene.dimensions[patch], noises[patch]
            spreads = scene.widths[patch] ** 2 * (1 / (1 + np.arange(m)) + assignment.NARROWEST)
            height = ((point - scene.above(patch, scene.shadow(patch, point))) ** 2).sum() / noise
            reach = ((scene.frames[patch, :m] @ (point - scene.centres[patch])) ** 2 / spreads).sum()
            density = (
                sizes[patch]
                / (spreads.prod() * noise ** (d - m)) ** 0.5
                / (1 + reach / 8) ** 4
                / (1 + height / 14) ** 8
            )
            height /= 1 + (m == 1) * max(reach / assignment.CURVE_END - 1, 0) ** 2
            options.append((density, patch, height**0.5 - (d - m) ** 0.5 + 1, reach**0.5))
        np.testing.assert_allclose(result, max(options)[1:], atol=1e-5)


def test_gaps_are_what_two_deviations_leave_of_the_chord(backend, d):
    scene = Scene(d)
    gaps = for_pairs(backend, compare_patches, scene.patches(backend), scene.pairs)[2]
    for pair, gap in zip(scene.pairs, gaps, strict=True):
        chord = scene.centres[pair[1]] - scene.centres[pair[0]]
        length = np.linalg.norm(chord)
        deviations = np.sqrt(chord / length @ scene.covariances[pair] @ chord / length)
        assert gap == pytest.approx(max(length - 2 * deviations.sum(), 0) / scene.widths[pair].sum())
    assert gaps.min() == 0 < gaps.max()


def test_steps_and_turns_match_finite_differences(backend, d):
    scene = Scene(d)
    pairs = scene.pairs[np.equal(*scene.dimensions[scene.pairs].T)]
    found = for_pairs(backend, compare_patches, scene.patches(backend), pairs)[:2]
    for pair, step, turn in zip(pairs, *found, strict=True):
        meeting = np.average(scene.centres[pair], axis=0, weights=1 / scene.widths[pair])
        feet, normal_parts = [], []
        for chart in pair:
            u = scene.shadow(chart, meeting)
            slopes = [scene.above(chart, u + h) - scene.above(chart, u - h) for h in 1e-3 * np.eye(len(u))]
            tangents = np.linalg.qr(np.transpose(slopes))[0]
            feet.append(scene.above(chart, u))
            normal_parts.append(np.eye(d) - tangents @ tangents.T)
        assert step == pytest.approx(((normal_parts @ (feet[0] - feet[1])) ** 2).sum() / 2)
        assert turn == pytest.approx(((normal_parts[0] - normal_parts[1]) ** 2).sum() / 2)
