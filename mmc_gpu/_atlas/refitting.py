"""Fit the patches anew to the cells that they have won. Some are halved first, and some do not last."""

from __future__ import annotations

from typing import NamedTuple

from mmc_gpu._arrays.phases import accumulate
from mmc_gpu._atlas.assignment import INLIER, REACH, Assignment, is_within
from mmc_gpu._atlas.charts import term_count
from mmc_gpu._atlas.flats import along
from mmc_gpu._atlas.patches import Patch, fit_patch, roughness, take_samples
from mmc_gpu._atlas.seeds import SIZE
from mmc_gpu._backends import Array, Backend
from mmc_gpu.kernels.programs import Records, Team, items, program, routine

OVERGROWN = 40  # points per dimension from which a patch is halved: a quadratic follows a curve only so far


class Heirs(NamedTuple):
    """Patch p gives way to rows `offsets[p]` to `offsets[p + 1]`: none, one, or its two halves."""

    offsets: Array
    axis: int  # of its frame, across which it is cut

    @classmethod
    def empty(cls, backend: Backend, patches: Records[Patch], axis: int = 0) -> Heirs:
        return cls(backend.xp.zeros(len(patches) + 1, "int32"), axis)


def halve_overgrown(backend: Backend, patches: Records[Patch]) -> Heirs:
    heirs = Heirs.empty(backend, patches)
    backend.run(_count_heirs, patches, heirs)
    return heirs


@program
def _count_heirs(team: Team, patches: Records[Patch], heirs: Heirs) -> None:
    for row in items(team, len(patches)):
        if patches[row].dimension > 0:
            heirs.offsets[row + 1] = 1 + (patches[row].size >= OVERGROWN * patches[row].dimension)
    accumulate(team, heirs.offsets)


def refit(
    backend: Backend,
    cells: Array,
    patches: Records[Patch],
    heirs: Heirs,
    found: Assignment,
    floor: float,
    roughest: float,
) -> Records[Patch]:
    """The heirs, fitted to their inliers. The homes in `found` follow.

    `roughest` limits the thickness that a patch would have if it were the size of a seed.
    """
    xp = backend.xp
    fitted = Records.empty(xp, Patch, int(heirs.offsets[len(patches)]), cells.shape[1] - 1)
    scratch = xp.empty(len(cells) + len(fitted), xp.int32)
    backend.run(
        _refit,
        cells,
        patches,
        heirs,
        found,
        floor,
        roughest,
        scratch[: len(cells)],
        scratch[len(cells) :],
        fitted,
    )
    return fitted


@program
def _refit(
    team: Team,
    cells: Array,
    patches: Records[Patch],
    heirs: Heirs,
    found: Assignment,
    floor: float,
    roughest: float,
    labels: Array,
    sizes: Array,
    fitted: Records[Patch],
) -> None:
    for row in items(team, len(patches)):
        old = patches[row]
        for heir in range(heirs.offsets[row], heirs.offsets[row + 1]):
            fitted[heir].dimension, fitted[heir].octave, fitted[heir].piece = (
                old.dimension,
                old.octave,
                old.piece,
            )
    for cell in items(team, len(cells)):
        if found.homes[cell] >= 0:
            found.homes[cell] = _heir(patches, heirs, found.homes[cell], cells[cell])
        labels[cell] = found.homes[cell] if is_within(found, cell, INLIER, REACH) else -1
    take_samples(team, fitted, labels, sizes)
    for row in items(team, len(fitted)):
        patch = fitted[row]
        fit_patch(patch, cells, floor)
        is_smooth = roughness(patch) < roughest * SIZE ** (1 / patch.dimension) / 12**0.5
        if patch.size < term_count(patch.dimension) + 3 or not is_smooth:
            patch.dimension = 0


@routine
def _heir(patches: Records[Patch], heirs: Heirs, home: int, cell: Array) -> int:
    first, count = heirs.offsets[home], heirs.offsets[home + 1] - heirs.offsets[home]
    if count < 2:
        return first if count else -1
    return first + (along(patches[home].extent.frame[heirs.axis], cell, patches[home].extent.centre) > 0)
