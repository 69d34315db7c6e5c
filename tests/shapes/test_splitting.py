"""A cluster for each span of a wire, and for each straight run of a pipe."""

import numpy as np
import pytest

from mmc_gpu import MultiManifoldClustering, datasets
from tests.shapes.scenes import about_z, any_turn, elbow, line, placed, wire

LINES = {
    "level": [[150 * at, 0, 25] for at in range(4)],
    "uneven": [[0, 0, 20], [200, 0, 26], [320, 0, 22], [560, 0, 30]],
    "over hills and round corners": [[200 * at, 30 * np.sin(at), 15 * np.cos(2 * at)] for at in range(13)],
    "long": [[180 * at, 0, at % 3] for at in range(25)],
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", LINES)
def test_each_span_is_a_catenary_with_its_own_sag(name, seed):
    points, spans = line(seed, LINES[name])
    model = MultiManifoldClustering(device="cpu").fit(placed(points, seed, about_z(seed)))
    assert model.n_clusters_ == spans.max() + 1 and datasets.accuracy(spans, model.labels_) > 0.99
    assert set(model.segments_["shape"]) == {"catenary"}
    assert model.segments_["sag"] == pytest.approx(5, rel=0.05)


def test_a_span_that_the_scan_cuts_short_is_parted_too():
    points, spans = line(0, LINES["level"])
    seen = points[:, 0] < 330
    assert (
        datasets.accuracy(spans[seen], MultiManifoldClustering(device="cpu").fit_predict(points[seen])) > 0.99
    )


ALONG = np.random.default_rng(0).uniform(0, 20, 3000)
SMOOTH = {
    "a deep span": wire(0, 12, 4, 0.5)[0],
    "a wave": np.c_[ALONG, ALONG / 3, np.sin(ALONG)],
    "a helix": np.c_[np.cos(ALONG), np.sin(ALONG), 0.3 * ALONG],
    "a hoop of pipe": elbow(0, 180, legs=(0, 0), bend=3, n=12_000)[0],
    "a hose": elbow(0, 30, legs=(0, 0), bend=15, n=12_000)[0],
}


@pytest.mark.parametrize("name", SMOOTH)
def test_what_has_no_joint_stays_whole(name):
    assert MultiManifoldClustering(device="cpu").fit(placed(SMOOTH[name], 0)).n_clusters_ == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("degrees", "bend", "around"), [(90, 0.3, 360), (45, 0.3, 180), (180, 0.4, 360)])
def test_each_leg_of_a_bent_pipe_is_a_cylinder(degrees, bend, around, seed):
    points, legs = elbow(seed, degrees, bend=bend, around=around)
    model = MultiManifoldClustering(device="cpu").fit(placed(points, seed, any_turn(seed)))
    assert np.mean((model.labels_ == legs)[legs >= 0]) > 0.97
    runs = model.segments_[:2]
    assert runs["shape"].tolist() == ["cylinder"] * 2
    assert runs["radius"] == pytest.approx(0.15, rel=0.01)
    assert runs["length"] == pytest.approx([3, 2], abs=0.25)


def test_both_processors_split_alike_and_new_points_follow(device):
    (hung, _), (bent, _) = line(0, [[3 * at, 3, 2] for at in range(3)], 0.1, 150), elbow(0, 90, n=2500)
    hung[:, 1:] = np.c_[np.full(len(hung), 3), 2 - 0.04 * (hung[:, 0] % 3) * (3 - hung[:, 0] % 3)]
    X = placed(np.r_[hung, bent], 0)
    model, expected = (MultiManifoldClustering(device=each).fit(X) for each in (device, "cpu"))
    assert (model.labels_ == expected.labels_).all()
    assert expected.segments_["shape"][:4].tolist() == ["cylinder"] * 2 + ["catenary"] * 2
    assert np.mean(expected.predict(X + 1e-4) == expected.labels_) > 0.95


def test_a_count_is_kept():
    model = MultiManifoldClustering(1, device="cpu").fit(line(0, LINES["level"])[0])
    assert model.n_clusters_ == 1 and model.cut(None).max() == 2
