"""The manual's Python examples run, and its links lead somewhere."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mmc_gpu
from mmc_gpu import _estimator, _graph, datasets
from tests.shapes.scenes import UTM, line

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_in(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))


def run(script, folder, *arguments):
    command = [sys.executable, script, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def folder(tmp_path):
    """With the survey that some examples expect."""
    (tmp_path / "tiles").mkdir()
    mmc_gpu.io.write_labels(tmp_path / "tiles" / "a.laz", *datasets.town(8000))
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if python_in(page)], ids=lambda page: page.name)
def test_examples_run(page, folder):
    (folder / "example.py").write_text(python_in(page), encoding="utf-8")
    run("example.py", folder)


def test_the_lidar_example_runs(folder):
    assert "slope" in run(ROOT / "examples" / "lidar_tile.py", folder, "tiles/a.laz")


def test_the_corridor_example_gives_each_spans_sag(folder):
    wire = line(0, [[150 * at, 0, 25] for at in range(4)])[0]
    field = np.random.default_rng(0).uniform([0, -10, 0], [450, 10, 0.05], (20_000, 3))
    mmc_gpu.io.write_labels(folder / "corridor.laz", X := np.r_[wire, field] + UTM, np.zeros(len(X)))
    printed = run(ROOT / "examples" / "corridor_sags.py", folder, "corridor.laz")
    sags, clearances = np.array(re.findall(r"sag (\S+), clearance (\S+)", printed), float).T
    assert sags == pytest.approx([5] * 3, rel=0.05) and clearances == pytest.approx([20] * 3, abs=0.2)


@pytest.mark.parametrize("module", [_estimator, _graph, datasets], ids=lambda module: module.__name__)
def test_docstring_examples_hold(module):
    failed, attempted = doctest.testmod(module)
    assert attempted > 0
    assert failed == 0


def test_links_lead_somewhere():
    targets = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    ]
    assert targets
    assert [target for target in targets if not target.exists()] == []
