"""Find a Numba kernel's CUDA twin, check the arguments against its signature, and launch it.

The twin of function `name` in `job.py` is declared in `job.cu`, and the declaration says everything:

    extern "C" __global__ void __launch_bounds__(128) name(long long count, const real* points, int k) {
        const long long item = thread_item();
        if (item >= count) return;

- Parameters have the names and order of the Numba twin's. `axes` is left out: its length arrives as `DIM`.
- An array must have the pointer's dtype, be C-contiguous and lie on the current device. Scalars are cast.
  The types are those of `C_TYPES`, and `real`, which is float or double to match the arrays given.
- The body calls one of `thread_item()`, `warp_item()` and `block_item()`, which sets the threads per item.
- `__launch_bounds__` is optional. It gives the block size: a literal multiple of 32, by default 128. A
  second number, the blocks that must fit on a multiprocessor, sets the budget of registers.
- `common.cuh` is always in scope, and `#include "other.cuh"` shares device functions between files.
  There are no system headers and no dynamic shared memory. Warp calls take the mask `ALL_LANES`.
- Nothing is launched for a count of 0. Multiplications and additions are not fused, so that twins which
  compute in the same order agree bit for bit.
"""

from __future__ import annotations

import functools
import inspect
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parent
DEFAULT_BLOCK = 128  # small enough that registers, not whole blocks, limit occupancy
DEFAULT_DIM = 3  # lets a kernel without `axes` share a file with kernels that use DIM
WARP = 32
SHORT_GRID = 2**13  # blocks to a launch under a watchdog; enough to fill any card a few times
C_TYPES: dict[str, type] = {
    "bool": np.bool_,
    "signed char": np.int8,
    "unsigned char": np.uint8,
    "short": np.int16,
    "unsigned short": np.uint16,
    "int": np.int32,
    "unsigned": np.uint32,
    "unsigned int": np.uint32,
    "long long": np.int64,
    "unsigned long long": np.uint64,
    "float": np.float32,
    "double": np.float64,
}

_HOST_NUMBERS: Any = (int, float, np.number, np.bool_)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_INCLUDE = re.compile(r'#include "([\w./]+)"')
_DECLARATION = re.compile(
    r'extern\s+"C"\s+__global__\s+void\s+(?:__launch_bounds__\((?P<block>\d+)[^)]*\)\s*)?'
    r"(?P<name>\w+)\s*\((?P<parameters>[^)]*)\)\s*\{(?P<body>.*?)^\}",
    re.DOTALL | re.MULTILINE,
)


@dataclass(frozen=True)
class Parameter:
    name: str
    c_type: str
    is_array: bool


@dataclass(frozen=True)
class Declaration:
    """What a .cu file says about one of its kernels."""

    path: Path
    name: str
    parameters: tuple[Parameter, ...]
    block: int
    threads_per_item: int

    def grid(self, count: int) -> int:
        return -(-count * self.threads_per_item // self.block)


def launch(cupy: Any, kernel: Callable[..., None], count: int, *arguments: Any) -> None:
    """Run the CUDA twin of `kernel` on the current device and stream."""
    declaration = twin_of(kernel)
    if (surplus := 1 + len(arguments) - len(_parameters(kernel))) != 0:
        raise TypeError(f"{kernel.__name__} was given too {'many' if surplus > 0 else 'few'} arguments")
    given: dict[str, Any] = dict(zip(_parameters(kernel), (count, *arguments), strict=True))
    real = _real_type(declaration, given)
    values = tuple(
        _checked(cupy, declaration, each, given[each.name], real) for each in declaration.parameters
    )
    if count == 0:
        return
    options = compile_options(len(given["axes"]) if "axes" in given else DEFAULT_DIM, real)
    function = _raw_kernel(cupy, declaration.path, declaration.name, options)
    grid = declaration.grid(int(count))
    step = SHORT_GRID if has_watchdog(cupy, cupy.cuda.runtime.getDevice()) else grid
    for first in range(0, grid, step):
        function((min(step, grid - first),), (declaration.block,), (*values, np.int64(first)))
        if step < grid:  # Windows would send the parts to the device as one
            cupy.cuda.get_current_stream().synchronize()


@functools.cache
def _parameters(kernel: Callable[..., None]) -> tuple[str, ...]:
    return tuple(inspect.signature(kernel).parameters)


@functools.cache  # the driver is slow to answer
def has_watchdog(cupy: Any, device: int) -> bool:
    """Whether the device drives a display, whose driver kills launches that last seconds."""
    runtime = cupy.cuda.runtime
    return bool(runtime.deviceGetAttribute(runtime.cudaDevAttrKernelExecTimeout, device))


def compile_options(dimension: int, real: str) -> tuple[str, ...]:
    return (f"-DDIM={dimension}", f"-DREAL={real}", "--fmad=false")


@functools.cache
def twin_of(kernel: Callable[..., None]) -> Declaration:
    path = Path(inspect.getfile(inspect.unwrap(kernel))).with_suffix(".cu")
    twin = declarations(path).get(kernel.__name__)
    expected = [name for name in _parameters(kernel) if name != "axes"]
    if twin is None or [parameter.name for parameter in twin.parameters] != expected:
        raise TypeError(f"{path.name} must declare the kernel {kernel.__name__}({', '.join(expected)})")
    return twin


@functools.cache
def declarations(path: Path) -> dict[str, Declaration]:
    """The kernels of a .cu file, by name."""
    code = _COMMENT.sub("", path.read_text(encoding="utf-8"))
    return {match["name"]: _declaration(path, match) for match in _DECLARATION.finditer(code)}


def source(path: Path) -> str:
    """A .cu file with its includes written in, so that CuPy's disk cache notices when one changes."""
    seen: set[Path] = set()

    def expand(file: Path) -> str:
        if file in seen:
            return ""
        seen.add(file)
        lines = [f'#line 1 "{file.name}"']
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), start=1):
            if include := _INCLUDE.match(line):
                lines += [expand(FOLDER / include[1]), f'#line {number + 1} "{file.name}"']
            else:
                lines.append("" if line == "#pragma once" else line)
        return "\n".join(lines)

    code = f"{expand(FOLDER / 'common.cuh')}\n{expand(path)}\n"
    return _DECLARATION.sub(_with_first_block, code)


def _with_first_block(kernel: re.Match[str]) -> str:
    end = kernel.end("parameters") - kernel.start()
    return f"{kernel[0][:end]}, long long first_block{kernel[0][end:]}"


def _declaration(path: Path, match: re.Match[str]) -> Declaration:
    block = int(match["block"] or DEFAULT_BLOCK)
    geometries = set(re.findall(r"\b(thread|warp|block)_item\(\)", match["body"]))
    if len(geometries) != 1 or block % WARP:
        raise TypeError(
            f"{match['name']} in {path.name} must call exactly one of thread_item(), warp_item() and "
            f"block_item(), in blocks of whole warps"
        )
    threads_per_item = {"thread": 1, "warp": WARP, "block": block}[geometries.pop()]
    parameters = tuple(_parameter(text) for text in match["parameters"].split(","))
    return Declaration(path, match["name"], parameters, block, threads_per_item)


def _parameter(text: str) -> Parameter:
    *words, name = (word for word in re.findall(r"\w+", text) if word not in ("const", "__restrict__"))
    c_type = " ".join(words)
    if c_type != "real" and c_type not in C_TYPES:
        raise TypeError(f"the kernel parameter '{text.strip()}' must be real or one of {', '.join(C_TYPES)}")
    return Parameter(name, c_type, "*" in text)


def _real_type(declaration: Declaration, given: dict[str, Any]) -> str:
    arrays = [given[each.name] for each in declaration.parameters if each.is_array and each.c_type == "real"]
    return "float" if arrays and getattr(arrays[0], "dtype", None) == np.float32 else "double"


def _checked(cupy: Any, declaration: Declaration, parameter: Parameter, value: Any, real: str) -> Any:
    """The value to hand to CuPy, which passes any bytes it is given without a look at the signature."""
    scalar_type = C_TYPES[real if parameter.c_type == "real" else parameter.c_type]
    where = f"{declaration.name}: '{parameter.name}'"
    if not parameter.is_array:
        if not isinstance(value, _HOST_NUMBERS):
            raise TypeError(f"{where} must be a number on the host, not {type(value).__name__}")
        # Through a Python int, so that a fraction or an overflow raises instead of wrapping.
        return scalar_type(operator.index(value) if issubclass(scalar_type, np.integer) else value)
    if not isinstance(value, cupy.ndarray):
        raise TypeError(f"{where} must be a CuPy array, not {type(value).__module__}.{type(value).__name__}")
    if value.dtype != scalar_type:
        raise TypeError(f"{where} must be {np.dtype(scalar_type)}, not {value.dtype}")
    if not value.flags.c_contiguous:
        raise TypeError(f"{where} must be C-contiguous")
    if value.size and value.device.id != cupy.cuda.runtime.getDevice():
        raise TypeError(f"{where} is on device {value.device.id}, which is not the current one")
    return value


@functools.cache
def _raw_kernel(cupy: Any, path: Path, name: str, options: tuple[str, ...]) -> Any:
    return cupy.RawKernel(source(path), name, options=options)
