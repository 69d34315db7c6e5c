"""What can be known of the CUDA path with no GPU: python -m benchmarks.kernel_report

It prints the compiler's report on each kernel, and what one call of `cluster` asks of the double of CuPy.
Nothing here is a measurement of a GPU. It needs g++ and the `emulator` extra.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from sklearn.datasets import make_blobs

from benchmarks import scans
from mmc_gpu import MultiManifoldClustering, annular_graph, datasets, io
from mmc_gpu.kernels import launch
from mmc_gpu.kernels.programs import on_cpu, on_cuda
from mmc_gpu.kernels.programs.arguments import kind_of
from tests.emulator import nvrtc
from tests.emulator.double import emulated_gpu

# One multiprocessor of compute capability 9.0.
MAX_WARPS, MAX_BLOCKS = 64, 32
PARTITIONS, REGISTERS_PER_PARTITION, REGISTER_UNIT = 4, 16_384, 256  # a warp's registers lie in one partition
SHARED_BYTES, SHARED_UNIT, SHARED_RESERVED = 228 * 1024, 128, 1024
H100 = {"memory": 78 * 2**30, "multiprocessors": 132}  # batches and grids are sized from these


def occupancy(resources: nvrtc.Resources, block: int) -> float:
    """The share of a multiprocessor's warps that the kernel's resources allow."""
    warps = block // launch.WARP
    registers = _round_up(resources.registers * launch.WARP, REGISTER_UNIT)
    by_registers = REGISTERS_PER_PARTITION // registers * PARTITIONS // warps
    by_shared = SHARED_BYTES // _round_up(resources.shared + SHARED_RESERVED, SHARED_UNIT)
    return min(MAX_BLOCKS, MAX_WARPS // warps, by_registers, by_shared) * warps / MAX_WARPS


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def topics(n: int, spread: float) -> np.ndarray:
    return make_blobs(n, 128, centers=50, cluster_std=spread, random_state=0)[0].astype(np.float32)


JOBS: dict[str, tuple[Callable[[], np.ndarray], dict[str, Any]]] = {
    "town, no count": (lambda: datasets.town(20_000)[0], {}),
    "spinning scanner, no count": (lambda: scans.street(0, columns=640)[0], {}),
    "two spheres": (lambda: datasets.make("two_spheres", 20_000)[0], {"n_clusters": 2}),
    "the same by paths": (
        lambda: datasets.make("two_spheres", 5000)[0],
        {"n_clusters": 2, "affinity": "path"},
    ),
    "50 topics": (lambda: topics(3000, 4), {"n_clusters": 50}),
    "50 topics that overlap": (lambda: topics(3000, 14), {"n_clusters": 50}),
}


class Counts(NamedTuple):
    points: int
    launches: int
    operations: int
    waits: int
    kernels: int
    phases: int
    depth: int
    bytes_per_point: int
    long_sorts: int  # of at least as many keys as there are points
    libraries: dict[str, str]


def count(job: str, counts_traffic: bool = True) -> Counts:
    make, options = JOBS[job]
    X, model = make(), MultiManifoldClustering(device="cuda", **options)
    with emulated_gpu(sanitized_launches=0, counts_traffic=counts_traffic, **H100) as gpu:
        import cupy

        model.fit(cupy.asarray(X))
    asked = gpu.launches.total(), gpu.array_operations, gpu.synchronisations, len(gpu.kernels), gpu.phases
    asked += (gpu.depths.total(),)
    return Counts(
        len(X), *asked, gpu.traffic // len(X), sum(size >= len(X) for size in gpu.sorts), model.libraries_
    )


def job_rows() -> Iterable[tuple[object, ...]]:
    yield (
        "job",
        "points",
        "launches",
        "array operations",
        "waits",
        "kernels",
        "phases",
        "depth",
        "B per point",
        "long sorts",
    )
    for job in JOBS:
        yield job, *count(job)[:-1]


def program_sources() -> dict[Callable[..., None], str]:
    """Each program as CUDA source, for the arguments that small jobs on the CPU first give it."""
    with mock.patch.object(on_cpu, "_compiled", wraps=on_cpu._compiled) as compiled:
        town = MultiManifoldClustering(device="cpu").fit(datasets.town(3000)[0])
        ball = MultiManifoldClustering(device="cpu").fit(datasets.make("sphere_line", 1000)[0])
        town.cut(3), town.affinity_matrix_, town.normals_, town.object_table_, ball.segments_
        town.predict(np.zeros((1, 3)))
        annular_graph(
            np.random.default_rng(0).random((50, 2)), k_plus=9, k_minus=2, kappa=5, alpha=40, device="cpu"
        )
        X = topics(600, 14)
        themes = MultiManifoldClustering(5, affinity="neighbors", device="cpu").fit(X)
        themes.cut(None), themes.spectrum(3)
    layouts = dict(call.args for call in reversed(compiled.call_args_list))
    return {each: on_cuda.kernel_source(each, kind_of(each, layout)) for each, layout in layouts.items()}


def kernel_rows() -> Iterable[tuple[object, ...]]:
    yield "kernel", "seconds to compile", "registers", "shared B", "stack B", "spills B", "occupancy"
    units = [(launch.source(path), launch.compile_options(4, "double")) for path in nvrtc.sources()]
    for source, options in units + [(source, on_cuda.OPTIONS) for source in program_sources().values()]:
        start = time.process_time()
        compiled = nvrtc.compile_source(source, options)
        seconds = f"{time.process_time() - start:.1f}"
        for name, used in compiled.items():
            share = f"{occupancy(used, launch.DEFAULT_BLOCK):.0%}"
            yield f"`{name}`", seconds, used.registers, used.shared, used.stack, used.spills, share


def print_table(rows: Iterable[tuple[object, ...]]) -> None:
    for index, row in enumerate(rows):
        print("| " + " | ".join(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row) + " |")
        if index == 0:
            print("|---" * len(row) + "|")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["kernels", "jobs"])
    parser.add_argument("--scan", help="a file of points to count too")
    arguments = parser.parse_args()
    if arguments.scan:
        JOBS[arguments.scan] = partial(io.read_points, arguments.scan), {}
    for name, rows in (("kernels", kernel_rows), ("jobs", job_rows)):
        if arguments.only in (None, name):
            print_table(rows())


if __name__ == "__main__":
    main()
