"""What the choice of scale takes from an atlas, on atlases made by hand."""

import numpy as np
import pytest

from mmc_gpu._atlas.assignment import settle
from mmc_gpu._atlas.atlas import Atlas
from mmc_gpu._atlas.layers import stack_atlases
from mmc_gpu._atlas.octaves import stack_octaves
from mmc_gpu._atlas.scales import choose_scales
from tests.atlas.tables import assigned, fitted
from tests.atlas.test_patches import CPU

ALONG = np.linspace(0, 1, 400)
LINE = np.c_[ALONG, np.random.default_rng(0).normal(0, 1e-4, 400)]


def chosen(*lengths):
    """The homes, if each octave's atlas is one patch that is fitted to the start of the line."""
    octaves, atlases = stack_octaves(CPU, LINE, 100), {}
    for octave, length in enumerate(lengths):
        cells = octaves.cells.means[octaves.starts[octave] : octaves.starts[octave + 1]]
        patches = fitted(CPU, 1, cells[:, :2], np.where(cells[:, 0] <= length, 0, -1), pieces=0)
        patches.column("octave")[:], patches.column("chart.noise")[:] = octave, 1e-8
        settle(CPU, cells, patches, found := assigned(CPU, [0] * len(cells)), True)
        atlases[octaves.starts[octave]] = Atlas(patches, None, found)
    layers, seen = stack_atlases(CPU, octaves, atlases, 0.0)
    return choose_scales(CPU, octaves, np.zeros(500, np.int32), layers, seen, 0b1110)[0].homes


def test_a_lone_patch_claims_little_beyond_its_own_points():
    assert ALONG[chosen(0.3) == 0].max() == pytest.approx(0.15 + 3 * 0.3 / 12**0.5, abs=0.02)


@pytest.mark.parametrize(("length", "is_taken"), [(0.3, True), (0.6, False)])
def test_a_later_patch_is_taken_only_if_much_of_it_is_free(length, is_taken):
    assert (chosen(length, 1.0)[-1] == 1) == is_taken


def test_points_that_coincide_are_shared_among_cells(backend):
    octaves = stack_octaves(backend, backend.xp.asarray(np.r_[np.zeros((400, 2)), LINE]), 100)
    assert int(octaves.cells.weights.max()) < 10
