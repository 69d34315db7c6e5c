"""Build CUDA source with g++ and run it in a child process, plainly or under a sanitizer."""

import atexit
import functools
import hashlib
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / ".pytest_cache" / "emulator"
COMMON_FLAGS = (
    "-std=c++17",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fcf-protection=none",
    f"-I{HERE}",
)
BUILDS = {
    "plain": ("-O2",),
    "address": (
        "-O1",
        "-g1",
        "-fsanitize=address,undefined,float-cast-overflow",
        "-fno-sanitize-recover=all",
    ),
    "thread": ("-O1", "-g1", "-fsanitize=thread", "--param=tsan-distinguish-volatile=1"),
    # This sanitizer has no library, and calls the hooks in traffic.h.
    "traffic": ("-O1", "-fsanitize=kernel-address", "--param=asan-instrumentation-with-call-threshold=0"),
}
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0:redzone=512",
    "TSAN_OPTIONS": "halt_on_error=1",
}
SCALAR = 2**64 - 1


class KernelFault(AssertionError):
    """A kernel failed to build, crashed, or upset a sanitizer."""


@dataclass(frozen=True)
class Launch:
    source: str
    name: str
    options: tuple[str, ...]
    grid: int
    block: int
    arguments: tuple  # C-contiguous NumPy arrays and NumPy scalars

    @functools.cached_property
    def regions(self):
        """The memory behind the arrays, as bytes. Arrays that overlap share a region."""
        arrays = [each for each in self.arguments if isinstance(each, np.ndarray) and each.size]
        regions = []
        for array in sorted(arrays, key=_address):
            if regions and _address(array) < _address(regions[-1]) + regions[-1].size:
                size = max(regions[-1].size, _address(array) + array.nbytes - _address(regions[-1]))
                regions[-1] = np.lib.stride_tricks.as_strided(regions[-1], (size,), (1,))
            else:
                regions.append(array.reshape(-1).view(np.uint8))
        return regions

    def run(self, build, blocks):
        """Run some of the blocks on a copy of the regions. Returns it, and the phases, bytes and depth."""
        library = _library(self.source, self.options, build)
        request = [_sized(f"{library}\0".encode()), _sized(f"call_{self.name}\0".encode())]
        request += [_words(len(self.regions)), *(_sized(region.tobytes()) for region in self.regions)]
        request += [_words(len(self.arguments)), *map(self._encode, self.arguments)]
        request += [_words(self.grid, self.block, len(blocks), *blocks)]
        try:
            return _server(build).ask(b"".join(request), sum(region.size for region in self.regions))
        except KernelFault as fault:
            raise KernelFault(f"{self.name} {self.options}, {build} build: {fault}") from None

    def store(self, memory):
        start = 0
        for region in self.regions:
            written = np.frombuffer(memory, np.uint8, region.size, start)
            if not np.array_equal(region, written):  # an input may be read-only
                region[:] = written
            start += region.size

    def _encode(self, argument):
        if not isinstance(argument, np.ndarray):
            return _words(SCALAR) + argument.tobytes().ljust(8, b"\0")
        for index, region in enumerate(self.regions):
            if argument.size and 0 <= _address(argument) - _address(region) < region.size:
                return _words(index, _address(argument) - _address(region))
        return _words(SCALAR, 0)  # CuPy gives an empty array a null pointer


class _Server:
    def __init__(self, build):
        flags = ("-O2", "-DTHREAD_SANITIZER") if build == "thread" else ("-O2",)
        fibers = _compile(f'#include "{HERE}/fibers.cpp"', (*flags, "-c"))
        own = {"traffic": ("-O2", "-DCOUNT_TRAFFIC")}.get(build, BUILDS[build])
        link = (*own, "-rdynamic", str(fibers), "-ldl")
        self.program = _compile(f'#include "{HERE}/server.cpp"', link)
        self.process = None
        atexit.register(self.stop)

    def ask(self, request, size):
        if self.process is None:
            self.log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
            pipe, environment = subprocess.PIPE, os.environ | SANITIZER_OPTIONS
            self.process = subprocess.Popen(
                self.program, stdin=pipe, stdout=pipe, stderr=self.log, env=environment
            )
        try:
            self.process.stdin.write(request)
            self.process.stdin.flush()
            answer = self.process.stdout.read(size + 24)
        except BrokenPipeError:
            answer = b""
        if len(answer) < size + 24:
            raise KernelFault(self.stop())
        return answer[:size], *np.frombuffer(answer[size:], np.int64).tolist()

    def stop(self):
        if self.process is None:
            return ""
        process, self.process = self.process, None
        process.communicate()
        with self.log:
            self.log.seek(0)
            return f"exit status {process.returncode}\n{self.log.read().decode()[:4000]}"


_server = functools.cache(_Server)


@functools.cache
def _library(source, options, build):
    names = re.findall(r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s*)?(\w+)", source)
    entry = 'extern "C" void call_{0}(const unsigned long long* words) {{ emulator::call({0}, words); }}'
    unit = "\n".join(['#include "cuda.h"', source, *map(entry.format, names)])
    macros = [option for option in options if option.startswith("-D")]
    # -Bsymbolic: a kernel named like a C library function must still be the one that is called.
    return _compile(unit, (*BUILDS[build], *macros, "-shared", "-fPIC", "-Wl,-Bsymbolic", "-fno-gnu-unique"))


def _compile(unit, flags):
    """Build once for each content."""
    output = CACHE / hashlib.sha256(repr((_toolchain(), unit, flags)).encode()).hexdigest()[:24]
    if not output.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = output.with_suffix(f".{os.getpid()}")
        command = ["g++", *COMMON_FLAGS, "-x", "c++", "-", "-x", "none", *flags, "-o", partial]
        result = subprocess.run(command, input=unit, capture_output=True, text=True)
        if result.returncode:
            raise KernelFault(f"g++ failed; cuda.h may lack a call that CUDA has:\n{result.stderr[:4000]}")
        partial.replace(output)
    return output


@functools.cache
def _toolchain():
    version = subprocess.run(["g++", "--version"], capture_output=True, check=True).stdout
    files = sorted([*HERE.glob("*.h"), *HERE.glob("*.cpp")])
    return hashlib.sha256(
        b"".join([version, repr(COMMON_FLAGS).encode(), *map(Path.read_bytes, files)])
    ).digest()


def _address(array):
    return array.ctypes.data


def _words(*values):
    return np.array(values, np.uint64).tobytes()


def _sized(content):
    return _words(len(content)) + content
