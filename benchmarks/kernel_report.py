"""What can be known of the CUDA path with no GPU: python -m benchmarks.kernel_report

It prints the compiler's report on each kernel, and what one call of `cluster` asks of the double of CuPy.
Nothing here is a measurement of a GPU. It needs g++ and the `emulator` extra.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterable

import mmc_gpu
from mmc_gpu import datasets
from mmc_gpu.kernels import launch
from tests.emulator import nvrtc
from tests.emulator.double import emulated_gpu

# One multiprocessor of compute capability 9.0.
MAX_WARPS, MAX_BLOCKS = 64, 32
PARTITIONS, REGISTERS_PER_PARTITION, REGISTER_UNIT = 4, 16_384, 256  # a warp's registers lie in one partition
SHARED_BYTES, SHARED_UNIT, SHARED_RESERVED = 228 * 1024, 128, 1024
JOB_MEMORY = 78 * 2**30  # what an H100 offers; batches are sized from it


def occupancy(resources: nvrtc.Resources, block: int) -> float:
    """The share of a multiprocessor's warps that the kernel's resources allow."""
    warps = block // launch.WARP
    registers = _round_up(resources.registers * launch.WARP, REGISTER_UNIT)
    by_registers = REGISTERS_PER_PARTITION // registers * PARTITIONS // warps
    by_shared = SHARED_BYTES // _round_up(resources.shared + SHARED_RESERVED, SHARED_UNIT)
    return min(MAX_BLOCKS, MAX_WARPS // warps, by_registers, by_shared) * warps / MAX_WARPS


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def kernel_rows(dimension: int) -> Iterable[tuple[object, ...]]:
    yield "kernel", "threads per item", "block", "registers", "shared B", "stack B", "spills B", "occupancy"
    for path in nvrtc.sources():
        compiled = nvrtc.compile_source(launch.source(path), launch.compile_options(dimension, "double"))
        for name, kernel in launch.declarations(path).items():
            used = compiled[name]
            figures = (used.registers, used.shared, used.stack, used.spills)
            share = f"{occupancy(used, kernel.block):.0%}"
            yield f"`{name}`", kernel.threads_per_item, kernel.block, *figures, share


def job_rows(n: int) -> Iterable[tuple[object, ...]]:
    yield "job", "points", "launches of our kernels", "array operations", "waits", "bytes to the host"
    spheres, town = datasets.make("two_spheres", n)[0], datasets.town(n)[0]
    for name, X, options in [
        ("two spheres", spheres, {"n_clusters": 2}),
        ('two spheres, `affinity="path"`', spheres, {"n_clusters": 2, "affinity": "path"}),
        ("town, no count", town, {}),
    ]:
        with emulated_gpu(sanitized_launches=0, memory=JOB_MEMORY) as gpu:
            import cupy

            mmc_gpu.cluster(cupy.asarray(X), device="cuda", **options)
        yield name, n, gpu.launches.total(), gpu.array_operations, gpu.synchronisations, sum(gpu.downloads)


def print_table(rows: Iterable[tuple[object, ...]]) -> None:
    for index, row in enumerate(rows):
        print("| " + " | ".join(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row) + " |")
        if index == 0:
            print("|---" * len(row) + "|")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dimension", type=int, default=3, help="to compile the kernels for")
    parser.add_argument("--points", type=int, default=5000, help="in each counted job")
    arguments = parser.parse_args()
    print_table(kernel_rows(arguments.dimension))
    print_table(job_rows(arguments.points))


if __name__ == "__main__":
    main()
