"""Compile CUDA source as CuPy would, with no driver, and read the compiler's report."""

import functools
import re
from dataclasses import dataclass

# Private, since the public route asks the driver for the architecture. The emulator extra pins CuPy.
from cupy._core.core import assemble_cupy_compiler_options
from cupy.cuda import nvrtc

from mmc_gpu._search.ordering import MAX_SPATIAL_DIM
from mmc_gpu.kernels import launch

# The ends of the range of `axes`, and the usual values.
SEARCH_DIMENSIONS = (1, 3, 4, MAX_SPATIAL_DIM)
_REPORT = re.compile(
    r"Function properties for (?P<name>\w+)\s+(?:ptxas\s+\.\s+)?(?P<stack>\d+) bytes stack frame, "
    r"(?P<spills>\d+) bytes spill stores.*\n"
    r".*Used (?P<registers>\d+) registers(?:.*?(?P<shared>\d+) bytes smem)?"
)


@dataclass(frozen=True)
class Resources:
    registers: int  # per thread
    shared: int  # bytes per block
    stack: int  # bytes per thread
    spills: int  # bytes per thread


def sources():
    return sorted(launch.FOLDER.glob("*.cu"))


def variants(path):
    """The (dimension, real) pairs that a file is compiled for."""
    code = launch.source(path).split('#line 1 "', 2)[2]  # without common.cuh
    dimensions = SEARCH_DIMENSIONS if re.search(r"\bDIM\b", code) else (launch.DEFAULT_DIM,)
    reals = ("double", "float") if re.search(r"\breal\b", code) else ("double",)
    return [(dimension, real) for dimension in dimensions for real in reals]


@functools.cache
def compile_source(source, options, architecture="sm_90"):
    """The resources of each kernel, by name."""
    added = (
        "-ftz=true",
        f"-arch={architecture}",
        "--device-as-default-execution-space",
        "--ptxas-options=-v",
    )
    program = nvrtc.createProgram(source, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, [*assemble_cupy_compiler_options(options), *added])
    except nvrtc.NVRTCError:
        raise SyntaxError(nvrtc.getProgramLog(program)) from None
    else:
        log = nvrtc.getProgramLog(program)
    finally:
        nvrtc.destroyProgram(program)
    fields = ("registers", "shared", "stack", "spills")
    return {
        each["name"]: Resources(*(int(each[name] or 0) for name in fields)) for each in _REPORT.finditer(log)
    }
