import numpy as np
import pytest

from mmc_gpu import _plot
from mmc_gpu._colors import label_colors

image = pytest.importorskip("matplotlib.image")


@pytest.mark.parametrize("dimensions", [1, 2, 3, 4, 50])
def test_the_picture_shows_each_label_despite_gaps_and_a_far_stray(tmp_path, monkeypatch, dimensions):
    monkeypatch.setattr(_plot.themes, "MOST_POINTS", 300)
    labels = np.arange(3000) % 3 - 1
    X = np.random.default_rng(0).normal(size=(3000, dimensions)) + 8.0 * labels[:, None] + 5e6
    X[0], X[1] = np.nan, 6e6
    _plot.plot(X, labels, tmp_path / "out.png")
    pixels = np.round(image.imread(tmp_path / "out.png")[..., :3] * 255)
    for color in label_colors(np.array([-1, 0, 1])):
        assert (pixels == color).all(axis=2).sum() > 200


def test_the_ground_has_a_colour_of_its_own(tmp_path):
    X, labels = np.random.default_rng(0).random((2000, 3)), np.full(2000, -1)
    figure = _plot.plot(X, labels, tmp_path / "out.png", ground=X[:, 2] < 0.25)
    colors = np.round(figure.axes[0].collections[0].get_facecolors()[:, :3] * 255)
    assert (colors == _plot.SAND).all(axis=1).sum() == (X[:, 2] < 0.25).sum()
    with pytest.raises(ValueError, match="ground of shape"):
        _plot.plot(X, labels, ground=labels[:5])


def test_a_large_cloud_is_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(_plot, "MOST_POINTS", 100)
    figure = _plot.plot(np.random.default_rng(0).random((5000, 2)), np.zeros(5000), tmp_path / "out.svg")
    assert len(figure.axes[0].collections[0].get_offsets()) == 100
    assert figure.get_suptitle() == "5,000 points in 1 cluster"


def test_labels_must_match_the_points():
    with pytest.raises(ValueError, match=r"\(5, 3\) and \(4,\)"):
        _plot.plot(np.ones((5, 3)), np.ones(4))


@pytest.mark.parametrize("X", [np.ones((1, 8)), np.ones((50, 8)), np.eye(5), np.eye(40)], ids=len)
def test_tiny_and_degenerate_embeddings_are_drawn(tmp_path, X):
    figure = _plot.plot(X, np.zeros(len(X)), tmp_path / "out.png", names=["all"])
    assert len(figure.axes[0].collections[0].get_offsets()) == len(X)
    assert [text.get_text() for text in figure.axes[1].texts] == [" all"]
