"""A program means the same on both processors as it does to Python, or else it is refused."""

import math
from contextlib import nullcontext
from typing import Annotated, Any, NamedTuple
from unittest import mock

import numpy as np
import pytest

from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu.kernels.programs import (
    Long,
    Matrix,
    Record,
    Records,
    Vector,
    again,
    another_round,
    atomic_add,
    atomic_max,
    atomic_min,
    blank,
    clear,
    floats,
    items,
    on_cpu,
    on_cuda,
    program,
    routine,
    single,
    swap_if,
    translate,
    width,
)
from mmc_gpu.kernels.programs.arguments import kind_of

TABLE = (0.5, 1.5, 2.5)


@routine
def arithmetic(a, b, x, out):
    out[0], out[1], out[2], out[3] = a // b, a % b, a / b, a * a * a
    out[4], out[5], out[6] = a << 3 | b & 5 ^ 2, a >> 1, int(x)
    out[7], out[8] = min(a, x), max(abs(x), 1.0) ** 0.5
    out[9] = TABLE[a % 3] if -5 < a <= 5 and not b > 0 else -(x**2)
    a, b = b, a
    out[10], out[11] = a - b + (a > b) + (x > 0), math.log1p(abs(x))


@program
def run_arithmetic(team, integers, numbers, out):
    for row in items(team, len(out)):
        arithmetic(integers[row, 0], integers[row, 1], numbers[row], out[row])


def test_arithmetic_is_pythons(backend):
    rng, xp = np.random.default_rng(0), backend.xp
    integers = rng.choice([-70_000, -7, -3, -1, 1, 2, 5, 90_000], (300, 2)).astype(np.int32)
    numbers, expected, out = (
        rng.normal(0, 3, 300).astype(np.float32),
        np.empty((300, 12)),
        xp.empty((300, 12)),
    )
    for (a, b), x, row in zip(integers.tolist(), numbers.tolist(), expected, strict=True):
        arithmetic(a, b, x, row)
    backend.run(run_arithmetic, xp.asarray(integers), xp.asarray(numbers), out)
    np.testing.assert_allclose(backend.to_host(out), expected, rtol=1e-15)


class Inner(Record):
    flag: bool
    vector: Vector


class Outer(Record):
    small: int
    inner: Inner
    odd: Annotated[Any, np.int32, lambda d: (3,)]
    large: Long
    matrix: Matrix


class Bundle(NamedTuple):
    scale: float
    is_on: bool
    rows: Records[Outer]


@program
def write_records(team, bundle):
    for at in items(team, len(bundle.rows) - 1):
        row, local = bundle.rows[at], blank(bundle.rows[0].inner)
        square = floats(len(local.vector), len(local.vector))
        local.flag, local.vector[1], square[1, 0] = bundle.is_on, bundle.scale * at, -1.0
        clear(row)
        row.small, row.inner, row.odd[2], row.large, row.matrix = at, local, 7, at << 40, square
    for _ in items(team, 1):
        bundle.rows[len(bundle.rows) - 1] = bundle.rows[2]


def test_a_program_and_the_host_see_the_same_fields(backend):
    rows = Records.empty(backend.xp, Outer, 4, 2)
    backend.run(write_records, Bundle(0.5, True, rows))
    read = {name: rows[1:].column(name).tolist() for name in ("small", "inner.flag", "inner.vector", "large")}
    assert read == {
        "small": [1, 2, 2],
        "inner.flag": [True] * 3,
        "inner.vector": [[0, 0.5], [0, 1], [0, 1]],
        "large": [2**40, 2**41, 2**41],
    }
    assert (rows.column("odd")[3].tolist(), rows.column("matrix")[3].tolist()) == (
        [0, 0, 7],
        [[0, 0], [-1, 0]],
    )


@program
def spread(team, table, counts):
    """Each loop hands the largest of its row on, one place in a round."""
    for row in range(2):
        while another_round(team):
            for at in items(team, width(table)):
                table[2, at] = max(table[row, at], table[row, max(at - 1, 0)])
            for at in items(team, width(table)):
                if table[2, at] != table[row, at]:
                    table[row, at] = table[2, at]
                    again(team)
                atomic_add(counts, row, at == 0)
    for at in items(team, width(table)):
        atomic_min(counts, 2, -at)
        atomic_max(counts, 3, at)
        atomic_add(counts, 5, swap_if(counts, 4, 0, 1) == 0)


@pytest.mark.parametrize("n", [9, 5000])
def test_phases_follow_each_other_and_rounds_stop_after_the_last_change(backend, n):
    table = np.zeros((3, n), np.int64)
    table[0, -8], table[1, -3] = 1, 2
    table, counts = backend.xp.asarray(table), backend.xp.zeros(6, np.int64)
    backend.run(spread, table, counts)
    assert table[:2].sum(axis=1).tolist() == [8, 6]
    assert counts.tolist() == [8, 3, 1 - n, n - 1, 1, 1]


@pytest.mark.parametrize("fault", [lambda xp: xp.zeros((3, 8), np.int64)[:, ::2], lambda xp: [1, 2]])
def test_what_a_pointer_would_misread_is_refused(backend, fault):
    with pytest.raises(TypeError, match="'table' must be"):
        backend.run(spread, fault(backend.xp), backend.xp.zeros(6, np.int64))


def reads_between_phases(team, a):
    for at in items(team, a[0]):
        a[at] = 1


def nests_phases(team, a):
    for _ in items(team, 1):
        spread(team, a, a)


def leaves_a_phase(team, a):
    for _ in items(team, 1):
        return


def breaks_a_phase(team, a):
    for _ in items(team, 1):
        break


def outlives_its_block(a):
    if a[0]:
        value = 1
    a[0] = value


def calls_python(a):
    a[0] = sum(a)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (reads_between_phases, "only a phase may touch memory"),
        (nests_phases, "cannot hold another"),
        (leaves_a_phase, "cannot use `return`"),
        (breaks_a_phase, "cannot use `break`"),
        (outlives_its_block, "not assigned in this block"),
        (calls_python, "no routine"),
    ],
)
def test_what_would_differ_is_refused(function, reason):
    with pytest.raises(SyntaxError, match=reason):
        translate.definitions(function)


def changes_type(team, a):
    for at in items(team, len(a)):
        total = 0
        total += 0.5
        a[at] = total


@pytest.mark.emulated
def test_a_variable_that_would_lose_its_fraction_does_not_compile():
    from tests.emulator import nvrtc

    kind = kind_of(changes_type, (np.dtype(float), 1))
    with pytest.raises(SyntaxError, match="rebind"):
        nvrtc.compile_source(on_cuda.kernel_source(changes_type, kind), on_cuda.OPTIONS)


@pytest.mark.emulated
@pytest.mark.parametrize("refusals", [1, 2])
def test_a_launch_with_no_room_for_its_stacks_frees_the_pool_and_tries_again(emulator, monkeypatch, refusals):
    import cupy

    error = cupy.cuda.driver.CUDADriverError.__new__(cupy.cuda.driver.CUDADriverError)
    error.status, pool = 2, cupy.get_default_memory_pool()
    monkeypatch.setattr(emulator, "launch", mock.Mock(side_effect=[error] * refusals + [None]))
    monkeypatch.setattr(pool, "free_all_blocks", mock.Mock())
    with nullcontext() if refusals == 1 else pytest.raises(MemoryError, match="GPU is out of memory"):
        on_cuda.Launcher(cupy).run(spread, cupy.zeros((3, 9), np.int64), cupy.zeros(6, np.int64))
    assert (emulator.launch.call_count, pool.free_all_blocks.call_count) == (2, 1)


@program
def in_singles(team, a, sums):
    for at in items(team, len(a)):
        sums[at] = float(single(a[at, 0]) * single(a[at, 1]) + single(a[at, 2]) - single(0.1))


def test_singles_are_rounded_at_every_step(backend):
    a, sums = np.random.default_rng(0).normal(size=(50, 3)), backend.xp.empty(50)
    backend.run(in_singles, backend.xp.asarray(a), sums)
    x, y, z = a.astype(np.float32).T
    assert np.array_equal(backend.to_host(sums), x * y + z - np.float32(0.1))


@program
def count_down(team, left, visits):
    while another_round(team):
        for at in items(team, len(left)):
            if left[at] > 0:
                left[at] -= 1
                again(team)
        for at in items(team, len(left)):
            visits[at] += left[len(left) - 1 - at]


@pytest.mark.parametrize("threads", [3, 16])
def test_more_threads_than_cores_do_each_item_of_each_round_once(monkeypatch, threads):
    monkeypatch.setattr(on_cpu, "thread_count", lambda: threads)
    for n in [*range(30, 40), 1000, 50_000] * 5:
        left, visits = np.random.default_rng(n).integers(40, size=n), np.zeros(n, np.int64)
        expected = (left * (left - 1) // 2)[::-1]
        on_cpu.run(count_down, left, visits)
        assert np.array_equal(visits, expected) and not left.any()


@program
def note_the_last(team, count, last):
    for item in items(team, count):
        if item == count - 1:
            last[0] = item


def test_a_phase_may_have_more_items_than_int32_holds():
    CpuBackend().run(note_the_last, 2**31 + 5, last := np.zeros(1, np.int64))
    assert last[0] == 2**31 + 4
