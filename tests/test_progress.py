"""The progress bar."""

import sys

import pytest

import mmc_gpu
from mmc_gpu import _progress, datasets


@pytest.mark.parametrize(
    ("is_terminal", "patience", "shows"), [(True, 0, True), (True, 1e6, False), (False, 0, False)]
)
def test_only_a_long_job_on_a_terminal_shows_a_bar(capsys, monkeypatch, is_terminal, patience, shows):
    monkeypatch.setattr(_progress, "PATIENCE", patience)
    monkeypatch.setattr(_progress.multiprocessing, "parent_process", lambda: None)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    mmc_gpu.cluster(datasets.make("two_spheres", 2000)[0], device="cpu")
    assert ("patches:" in capsys.readouterr().err) == shows
