"""The kernels of flats, charts and seams against plain NumPy, so that an error shared by both twins shows."""

import numpy as np
import pytest

from mmc_gpu._atlas.charts import fit_charts, fit_flats, principal_axes
from mmc_gpu.kernels import charts, flats, seams

pytestmark = pytest.mark.parametrize("d", [2, 3, 4])

COUNT = 12


def launch(backend, kernel, count, d, inputs, outputs):
    """Run a kernel on host arrays, and return its outputs, which are given as examples."""
    xp = backend.xp
    outputs = [xp.empty(each.shape, each.dtype) for each in outputs]
    backend.launch(kernel, count, tuple(range(d)), *(xp.asarray(each) for each in inputs), *outputs)
    return [backend.to_host(each) for each in outputs]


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

    def above(self, chart, u):
        """The chart's point with tangent coordinates u."""
        local = self.bends[chart] @ terms(u, self.d) + np.pad(u, (0, self.d - len(u)))
        return self.origins[chart] + local @ self.frames[chart]

    def shadow(self, chart, point):
        return self.frames[chart, : self.dimensions[chart]] @ (point - self.origins[chart])

    def sample(self, size):
        """Noisy points on each chart, and a table of their ids with gaps. The later charts are flat."""
        self.bends[COUNT // 2 :] = 0
        points = [
            self.above(chart, u) + self.rng.normal(0, 0.02, self.d)
            for chart, dimension in enumerate(self.dimensions)
            for u in self.rng.uniform(-1, 1, (size, dimension))
        ]
        members = np.arange(COUNT * size, dtype=np.int32).reshape(COUNT, size)
        members[self.rng.random(members.shape) < 0.2] = -1
        return np.array(points), members


def test_moments_skip_empty_slots(backend, d):
    points, members = Scene(d).sample(20)
    points += 1e6
    members[0] = -1
    fit = fit_flats(backend, *map(backend.xp.asarray, (points, members)))
    centres, covariances = backend.to_host(fit.centres), backend.to_host(fit.covariances)
    assert not centres[0].any() and not covariances[0].any()
    for row, centre, covariance in zip(members[1:], centres[1:], covariances[1:], strict=True):
        np.testing.assert_allclose(centre, points[row[row >= 0]].mean(axis=0), atol=1e-8, rtol=0)
        np.testing.assert_allclose(covariance, np.cov(points[row[row >= 0]].T, bias=True), atol=1e-12)


@pytest.mark.parametrize("unit", [1, 1e-30])
def test_principal_axes_match_eigh(backend, d, unit):
    awkward = [np.zeros((d, d)), np.eye(d), np.ones((d, d)), np.diag(np.arange(d))]
    covariances = np.concatenate([Scene(d).covariances, awkward])
    variances, frames = map(backend.to_host, principal_axes(backend, backend.xp.asarray(unit * covariances)))
    np.testing.assert_allclose(variances / unit, np.linalg.eigvalsh(covariances)[:, ::-1], atol=1e-12)
    for frame, variance, covariance in zip(frames, variances / unit, covariances, strict=True):
        np.testing.assert_allclose(frame @ frame.T, np.eye(d), atol=1e-12)
        np.testing.assert_allclose(frame @ covariance @ frame.T, np.diag(variance), atol=1e-7)


def test_joint_misfits_are_distances_from_the_flat_through_all_points(backend, d):
    scene = Scene(d)
    points, members = scene.sample(20)
    clouds = [points[row[row >= 0]] for row in members]
    moments = [[len(each) * 1.0, each.mean(axis=0), np.cov(each.T, bias=True)] for each in clouds]
    inputs = scene.pairs, scene.dimensions, *map(np.array, zip(*moments, strict=True))
    outputs = [scene.pairs * 1.0, np.zeros(len(scene.pairs))]
    misfits, _ = launch(backend, flats.joint_misfits, len(scene.pairs), d, inputs, outputs)
    for pair, found in zip(scene.pairs, misfits, strict=True):
        union = np.concatenate([clouds[side] for side in pair])
        normals = np.linalg.eigh(np.cov(union.T))[1][:, : d - scene.dimensions[pair].max()]
        expected = [(((clouds[side] - union.mean(axis=0)) @ normals) ** 2).mean() for side in pair]
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_bends_are_least_squares_shrunk_towards_the_flat(backend, d):
    scene = Scene(d)
    points, members = scene.sample(40)
    fit = fit_charts(backend, *map(backend.xp.asarray, (points, members, scene.dimensions)))
    origins, frames, bends, noises = map(backend.to_host, (fit.origins, fit.frames, fit.bends, fit.noises))
    shares = []
    for chart, (row, m) in enumerate(zip(members, scene.dimensions, strict=True)):
        local = (points[row[row >= 0]] - origins[chart]) @ frames[chart].T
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
    inputs = points, np.arange(30, dtype=np.int32)[None], np.array([d - 1], np.int32)
    fit = fit_charts(backend, *map(backend.xp.asarray, inputs))
    assert np.isfinite(backend.to_host(fit.bends)).all()
    assert float(fit.noises[0]) < 1e-12


def test_each_point_takes_the_densest_candidate_of_its_home(backend, d):
    scene = Scene(d)
    rng, points = scene.rng, scene.rng.normal(size=(150, d))
    lists = [rng.permutation(COUNT)[:size] for size in (5, 0, 1, COUNT)]
    homes = rng.integers(-1, len(lists), len(points), dtype=np.int32)
    offsets, candidates = np.cumsum([0, *map(len, lists)]), np.concatenate(lists).astype(np.int32)
    precisions, (peaks, noises) = 4 * scene.covariances, rng.uniform(0.3, 3, (2, COUNT))
    inputs = points, homes, offsets, candidates, scene.centres, precisions, peaks
    shapes = scene.dimensions, scene.origins, scene.frames, scene.bends, noises
    outputs = homes, points[:, 0], points[:, 0]
    found = launch(backend, charts.choose_patches, len(points), d, inputs + shapes, outputs)
    for point, home, *result in zip(points, homes, *found, strict=True):
        options = [(0, -1, np.inf, np.inf)]
        for patch in lists[home] if home >= 0 else []:
            height = ((point - scene.above(patch, scene.shadow(patch, point))) ** 2).sum() / noises[patch]
            reach = (point - scene.centres[patch]) @ precisions[patch] @ (point - scene.centres[patch])
            options.append(
                (peaks[patch] / (1 + reach / 8) ** 4 / (1 + height / 14) ** 8, patch, height, reach)
            )
        np.testing.assert_allclose(result, max(options)[1:], rtol=1e-9)


def test_gaps_are_what_two_deviations_leave_of_the_chord(backend, d):
    scene = Scene(d)
    inputs = scene.pairs, scene.centres, scene.covariances, scene.widths
    (gaps,) = launch(backend, seams.pair_gaps, len(scene.pairs), d, inputs, [np.empty(len(scene.pairs))])
    for pair, gap in zip(scene.pairs, gaps, strict=True):
        chord = scene.centres[pair[1]] - scene.centres[pair[0]]
        length = np.linalg.norm(chord)
        deviations = np.sqrt(chord / length @ scene.covariances[pair] @ chord / length)
        assert gap == pytest.approx(max(length - 2 * deviations.sum(), 0) / scene.widths[pair].sum())
    assert gaps.min() == 0 < gaps.max()


def test_steps_and_turns_match_finite_differences(backend, d):
    scene = Scene(d)
    pairs = scene.pairs[np.equal(*scene.dimensions[scene.pairs].T)]
    inputs = pairs, scene.centres, scene.widths, scene.dimensions, scene.origins, scene.frames, scene.bends
    found = launch(backend, seams.pair_mismatches, len(pairs), d, inputs, np.empty((2, len(pairs))))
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
