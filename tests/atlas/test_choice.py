"""What the choice of scale takes from an atlas, on atlases made by hand."""

from dataclasses import replace

import numpy as np
import pytest

from mmc_gpu._atlas.atlas import Atlas
from mmc_gpu._atlas.octaves import Octave
from mmc_gpu._atlas.patches import assign
from mmc_gpu._atlas.scales import Choice
from tests.atlas.test_patches import CPU, fitted

ALONG = np.linspace(0, 1, 400)
LINE = np.c_[ALONG, np.random.default_rng(0).normal(0, 1e-4, 400)]
POINTS = Octave(LINE, None, 1, np.zeros(400))


def offer(choice, octave, length):
    """An atlas of one patch, fitted to the start of the line."""
    patches = fitted(1, LINE, np.where(length >= ALONG, 0, -1))[0]
    found = assign(CPU, LINE, np.zeros(400, np.int32), patches)
    choice.offer(octave, np.ones(400, bool), Atlas(patches, None, np.zeros(1, np.int32), 1, found))


def begun(length):
    choice = Choice(CPU, LINE, 0.0, np.ones(4, bool))
    offer(choice, POINTS, length)
    return choice


def test_a_lone_patch_claims_little_beyond_its_own_points():
    assert ALONG[begun(0.3).homes == 0].max() == pytest.approx(0.15 + 3 * 0.3 / 12**0.5, abs=0.02)


@pytest.mark.parametrize(("length", "is_taken"), [(0.3, True), (0.6, False)])
def test_a_later_patch_is_taken_only_if_much_of_it_is_free(length, is_taken):
    choice = begun(length)
    offer(choice, replace(POINTS, spreads=np.ones(400)), 1.0)
    assert (choice.homes[-1] == 1) == is_taken
