"""Find the neighbourhoods of an octave that look like a curve or a surface."""

from __future__ import annotations

from dataclasses import dataclass

from mmc_gpu._arrays.batches import batches
from mmc_gpu._arrays.groups import tally
from mmc_gpu._arrays.tables import Table
from mmc_gpu._atlas.charts import MAX_DIMENSION, fit_flats
from mmc_gpu._backends import Array, Backend
from mmc_gpu._search.neighbors import build_index

SIZE = 16  # cells in a neighbourhood
THIN = 0.22  # thickness over width below which a neighbourhood is a flat; random blobs rarely get there
SHORT_SIZE, SHORT_THIN = 8, 0.15  # the same for a curve with another close beside it
SLENDER = 0.5  # width over length below which a flat is a ribbon: a curve to a coarser octave
GAP = 0.55  # share of its extent that may be empty in one stretch
LINED = 0.3  # share of a surface seed that may lie on short curves
STRIDE = 4  # neighbourhoods overlap so much that trying every fourth one misses nothing
FEW = 4000  # below this many points every neighbourhood is tried: a face may have only one good one
SUPPORT = 0.25  # the share of the overlapping neighbourhoods that must be thin too, to rule out luck
EXACT = 0.003  # thickness over width below which fits count as equally good
SMOOTH = 0.08  # thickness over width below which a neighbourhood is clear of any crease
PICKING_ROUNDS = 4


@dataclass
class Seeds(Table):
    members: Array  # (s, SIZE) cells
    dimensions: Array  # (s,)

    @property
    def dimension(self) -> int:
        """The highest dimension that more than a tenth of the seeds have. There must be some."""
        return max(m for m in range(1, MAX_DIMENSION + 1) if float((self.dimensions >= m).mean()) > 0.1)


def find_seeds(backend: Backend, cells: Array, most: int, method: str) -> tuple[Seeds, Array]:
    """Seeds of at most `most` dimensions, and which cells lie in a thin neighbourhood."""
    xp = backend.xp
    members = build_index(backend, cells, method).query(cells[:: min(STRIDE, 1 + len(cells) // FEW)], SIZE)[0]
    dimensions, thickness, is_thin = _judge(backend, cells, members, most, THIN)
    inner = xp.ascontiguousarray(members[:, :SHORT_SIZE])
    _, short_thickness, is_short = _judge(backend, cells, inner, 1, SHORT_THIN)
    is_short &= _support(backend, inner, is_short, len(cells)) >= SUPPORT
    is_thin &= _support(backend, members, is_thin, len(cells)) >= SUPPORT

    # Curves side by side come first. If they are the lines of a scanner, a coarser octave will tell.
    is_short &= ~(is_thin & (dimensions == 1))
    is_thin &= (dimensions == 1) | (
        _covered(backend, inner[is_short], len(cells))[members].mean(axis=1) <= LINED
    )
    found = xp.flatnonzero(is_thin | is_short)
    is_short = is_short[found]
    members = xp.where(is_short[:, None], inner[found][:, xp.arange(SIZE) % SHORT_SIZE], members[found])
    picked = _spread_out(
        backend, members, xp.where(is_short, short_thickness[found], thickness[found]), len(cells)
    )
    seeds = Seeds(members, xp.where(is_short, 1, dimensions[found]))
    return seeds[picked], _covered(backend, members, len(cells))


def _judge(
    backend: Backend, cells: Array, members: Array, most: int, limit: float
) -> tuple[Array, Array, Array]:
    """Each neighbourhood's lowest dimension in which it is thin, its thickness there, and whether it is."""
    xp, fit = backend.xp, fit_flats(backend, cells, members)
    ratios = xp.sqrt(fit.variances[:, 1 : most + 1] / xp.maximum(fit.variances[:, :most], 1e-300))
    lowest, rows = xp.argmax(ratios < limit, axis=1), xp.arange(len(members))
    thickness = ratios[rows, lowest]
    is_thin = (thickness < limit) & (fit.variances[rows, lowest] > SLENDER**2 * fit.variances[:, 0])
    # Any two blobs lie on a line, and any two wires in a plane.
    thin = xp.flatnonzero(is_thin)
    for batch in batches(backend, len(thin), 64 * SIZE * cells.shape[1]):
        rows = thin[batch]
        along = xp.sort(
            fit.frames[rows, :most] @ cells.take(members[rows], axis=0).transpose(0, 2, 1), axis=2
        )
        is_broken = xp.diff(along, axis=2).max(axis=2) > GAP * (along[:, :, -1] - along[:, :, 0])
        is_thin[rows] = ~(is_broken & (xp.arange(most) <= lowest[rows, None])).any(axis=1)
    return (lowest + 1).astype(xp.int32), thickness, is_thin


def _covered(backend: Backend, members: Array, count: int) -> Array:
    covered = backend.xp.zeros(count, bool)
    covered[members.ravel()] = True
    return covered


def _support(backend: Backend, members: Array, thin: Array, count: int) -> Array:
    votes, ayes = tally(backend, members.ravel(), count), tally(backend, members[thin].ravel(), count)
    return ayes[members].sum(axis=1) / votes[members].sum(axis=1)


def _spread_out(backend: Backend, members: Array, thickness: Array, count: int) -> Array:
    """Pick neighbourhoods, thinnest first, whose inner points lie in no other that was picked."""
    xp = backend.xp
    order = xp.arange(len(members))
    grade = xp.floor(8 * xp.log2(xp.maximum(thickness, EXACT) / EXACT)).astype(xp.int64)
    ranks = xp.empty(len(members), xp.int32)
    ranks[xp.argsort(grade << 32 | (order * 2654435761 & 0xFFFFFFFF))] = order
    size = members.shape[1]
    # Very thin neighbourhoods lie well inside a smooth surface, where fewer and larger patches do.
    is_inner = (xp.arange(size) < max(size // 4, 3)) | ((thickness < SMOOTH) & (len(members) > FEW))[:, None]
    inner = xp.where(is_inner, members, members[:, :1])
    taken, picked = xp.zeros(count, bool), [order[:0]]
    for _ in range(PICKING_ROUNDS):
        best = xp.full(count, len(members), xp.int32)
        xp.minimum.at(best, members[order].ravel(), xp.repeat(ranks[order], members.shape[1]))
        picked.append(order[best[inner[order]].min(axis=1) == ranks[order]])
        taken[members[picked[-1]].ravel()] = True
        order = order[~taken[inner[order]].any(axis=1)]
    return xp.sort(xp.concatenate(picked))
