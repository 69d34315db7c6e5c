"""Many steps of a random walk, on a block of float32 columns, in one launch."""

from __future__ import annotations

from typing import NamedTuple

from mmc_gpu._backends import Array, Backend
from mmc_gpu._spectral.weighted import Rows
from mmc_gpu.kernels.programs import Team, inlined, items, program, single, threads


class Walk(NamedTuple):
    """The operator P = stays + goes × W, whose eigenvalues lie in [-1, 1]."""

    graph: Rows
    stays: Array
    goes: Array

    def power(self, backend: Backend, block: Array, steps: int, pause: float = 0.0) -> Array:
        """The block after so many steps, in each of which the share `pause` stays where it is."""
        return self._run(backend, block, steps, _Step(pause, 1 - pause, False))

    def chebyshev(self, backend: Backend, block: Array, degree: int, edge: float) -> Array:
        """Apply the polynomial that grows fastest above `edge`, of those that stay within ±1 below it."""
        return self._run(backend, block, degree, _Step((1 - edge) / (1 + edge), 2 / (1 + edge), True))

    def _run(self, backend: Backend, block: Array, steps: int, step: _Step) -> Array:
        blocks = backend.xp.zeros((2, *block.shape), "float32")
        blocks[0] = block
        backend.run(_walk, self, step, steps, block.shape[1], blocks)
        return blocks[steps % 2]


class _Step(NamedTuple):
    """The operator shift + scale × P."""

    shift: float
    scale: float
    is_chebyshev: bool  # whether each step after the first is doubled, less the block before the last


@program
def _walk(team: Team, walk: Walk, step: _Step, steps: int, columns: int, blocks: Array) -> None:
    """On a GPU adjacent threads take adjacent columns: they share a row's entries and read side by side."""
    lanes = 1 if threads() == 1 else columns
    for turn in range(steps):
        factor = 2.0 if step.is_chebyshev and turn > 0 else 1.0
        for item in items(team, len(walk.stays) * lanes):
            row, last = item // lanes, blocks[turn % 2]
            own, new = last[row], blocks[1 - turn % 2, row]
            stay = single(factor * (step.shift + step.scale * walk.stays[row]))
            for column in range(item % lanes, len(new), lanes):
                new[column] = float(stay * single(own[column]) - single(factor - 1) * single(new[column]))
            _add_links(walk.graph, row, factor * step.scale * walk.goes[row], last, new, item % lanes, lanes)


@inlined
def _add_links(graph: Rows, row: int, scale: float, last: Array, new: Array, lane: int, lanes: int) -> None:
    """Four at a time, which saves most of the writing."""
    stop = graph.offsets[row + 1]
    for entry in range(graph.offsets[row], stop, 4):
        a, b = last[graph.columns[entry]], last[graph.columns[min(entry + 1, stop - 1)]]
        c, d = last[graph.columns[min(entry + 2, stop - 1)]], last[graph.columns[min(entry + 3, stop - 1)]]
        wa, wb = single(scale * graph.weights[entry]), single(scale * _weight(graph, entry + 1, stop))
        wc = single(scale * _weight(graph, entry + 2, stop))
        wd = single(scale * _weight(graph, entry + 3, stop))
        for at in range(lane, len(new), lanes):
            pull = wa * single(a[at]) + wb * single(b[at]) + (wc * single(c[at]) + wd * single(d[at]))
            new[at] = float(single(new[at]) + pull)


@inlined
def _weight(graph: Rows, entry: int, stop: int) -> float:
    return graph.weights[entry] if entry < stop else 0.0
