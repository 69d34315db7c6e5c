"""Make one CUDA kernel of a program, for the kinds of its arguments, and launch it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from mmc_gpu.kernels.launch import C_TYPES, has_watchdog, source
from mmc_gpu.kernels.programs.arguments import ArrayKind, BundleKind, Kind, flatten, kind_of
from mmc_gpu.kernels.programs.records import name_of
from mmc_gpu.kernels.programs.team import LOOPS
from mmc_gpu.kernels.programs.translate import c_name, definitions

BLOCK = 128
BLOCKS_PER_MULTIPROCESSOR = 8  # half of the threads that it holds; few kernels have registers for more
DRAWN, DONE, FINISHED, RESTING, ASKED = range(5)  # the counters of `Team` in team.cuh
COUNTERS = ASKED + LOOPS
SHIFT = 200_000_000  # clock cycles of a launch under a watchdog: a tenth of the two seconds that it allows
OPTIONS = ("-DREAL=double", f"-DBLOCK={BLOCK}", "--fmad=false")
_OUT_OF_MEMORY = 2  # CUDA_ERROR_OUT_OF_MEMORY
_LAUNCHES = 256  # whose counters are cleared at once
_C_NAMES = {np.dtype(dtype): name for name, dtype in C_TYPES.items()}
_TYPED: dict[type, type] = {int: np.int64, float: np.float64, bool: np.bool_}
Loading = Callable[[], AbstractContextManager[None]]


class Launcher:
    """For one job, on the current device and stream."""

    def __init__(self, cupy: Any, while_loading: Loading = nullcontext) -> None:
        self._cupy, self._counters, self._while_loading = cupy, self._fresh_counters(cupy), while_loading

    def run(self, program: Callable[..., None], *arguments: Any) -> None:
        cupy, device = self._cupy, self._cupy.cuda.runtime.getDevice()
        words: list[Any] = []
        layout: list[Any] = []
        flatten(arguments, cupy.ndarray, words, layout)
        arrays = [word for word in words if type(word) is cupy.ndarray and word.size]
        if any(array.device.id != device for array in arrays):
            raise TypeError(f"{program.__name__} was given an array that is not on the current device")
        grid = min(1 + sum(array.size for array in arrays) // BLOCK, _most_blocks(cupy, device))
        counters, has_shifts = next(self._counters), has_watchdog(cupy, device)
        options = OPTIONS + (f"-DSHIFT={SHIFT}",) * has_shifts
        load = functools.partial(_raw_kernel, cupy, program, tuple(layout), options, self._while_loading)
        values = counters, *(_TYPED[type(word)](word) if type(word) in _TYPED else word for word in words)
        self._launch(load, grid, values)
        while has_shifts and not int(counters[FINISHED]):
            counters[DRAWN], counters[RESTING] = counters[DONE], 0
            self._launch(load, grid, values)

    def _launch(self, load: Callable[[], Any], grid: int, values: tuple[Any, ...]) -> None:
        cupy = self._cupy
        for is_last_try in (False, True):
            try:
                return load()((grid,), (BLOCK,), values)
            except cupy.cuda.driver.CUDADriverError as error:
                if error.status != _OUT_OF_MEMORY:
                    raise
                if is_last_try:
                    raise MemoryError("The GPU is out of memory: free some, or use device='cpu'.") from None
                cupy.get_default_memory_pool().free_all_blocks()  # the threads' stacks lie outside the pool

    @staticmethod
    def _fresh_counters(cupy: Any) -> Iterator[Any]:
        while True:
            yield from cupy.zeros((_LAUNCHES, COUNTERS), np.int64)


def kernel_name(program: Callable[..., None]) -> str:
    return f"run_{c_name(program)}"


def kernel_source(program: Callable[..., None], kind: BundleKind) -> str:
    structs: dict[str, str] = {}
    words = ["long long* counters"]
    lines = [f"auto {name}_ = {_value(each, structs, words)};" for name, each in zip(*kind, strict=True)]
    lines.append(f"{c_name(program)}(team, {', '.join(f'{name}_' for name in kind.names)});")
    signature = f"{kernel_name(program)}({', '.join(words)})"
    head = f'extern "C" __global__ void __launch_bounds__({BLOCK}, 2) {signature} {{'
    body = ["Team team(counters);", "if (team.is_too_late()) return;", *lines, "team.finish();"]
    parts = source(Path(__file__).with_name("language.cuh")), '#line 1 "program"', *structs.values()
    return "\n".join([*parts, definitions(program), head, *(f"    {line}" for line in body), "}\n"])


def _value(kind: Kind, structs: dict[str, str], words: list[str]) -> str:
    """An argument, put together from the kernel's parameters. Appends those, and the structs it needs."""

    def word(c_type: str) -> str:
        words.append(f"{c_type} word{len(words)}")
        return f"word{len(words) - 1}"

    if isinstance(kind, BundleKind):
        members = ", ".join(_value(each, structs, words) for each in kind.kinds)
        return f"{_c_type(kind, structs)}{{{members}}}"
    if isinstance(kind, ArrayKind):
        data, lengths = (
            word(f"{_c_type(kind.dtype, structs)}*"),
            [word("long long") for _ in range(kind.ndim)],
        )
        return f"{_c_type(kind, structs)}{{{data}, {{{', '.join(lengths)}}}}}"
    return word(_c_type(kind, structs))


def _c_type(kind: Kind | np.dtype, structs: dict[str, str]) -> str:
    if isinstance(kind, ArrayKind):
        return f"Array<{_c_type(kind.dtype, structs)}, {kind.ndim}>"
    if isinstance(kind, BundleKind):
        members = list(zip(*kind, strict=True))
    elif (dtype := np.dtype(kind)).shape:
        return f"Fixed<{_c_type(np.dtype((dtype.base, dtype.shape[1:])), structs)}, {dtype.shape[0]}>"
    elif dtype.names:
        members = [(name, dtype[name]) for name in dtype.names]
    else:
        return _C_NAMES[dtype]
    name, fields = (
        f"Struct{name_of(kind)}",
        " ".join(f"{_c_type(each, structs)} {at}_;" for at, each in members),
    )
    structs[name] = f"struct alignas(8) {name} {{ {fields} }};"
    return name


@functools.cache
def _most_blocks(cupy: Any, device: int) -> int:
    return BLOCKS_PER_MULTIPROCESSOR * int(
        cupy.cuda.runtime.getDeviceProperties(device)["multiProcessorCount"]
    )


@functools.cache
def _raw_kernel(
    cupy: Any,
    program: Callable[..., None],
    layout: tuple[Any, ...],
    options: tuple[str, ...],
    while_loading: Loading,
) -> Any:
    code = kernel_source(program, kind_of(program, layout))
    kernel = cupy.RawKernel(code, kernel_name(program), options=options)
    with while_loading():
        kernel.compile()
    return kernel
