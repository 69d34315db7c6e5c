"""The state of the emulated machine: two devices, their streams, and counts of what was asked of them."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tests.emulator import counts
from tests.emulator.execute import KernelFault


@dataclass
class Gpu:
    sanitized_launches: int = 4  # of each kernel variant; later ones run in the plain build only
    sanitized_blocks: int = 512  # of one launch; any subset of blocks is a legal beginning for a GPU
    counts_traffic: bool = False  # of kernels too, which is slow
    devices: int = 2
    multiprocessors: int = 1
    has_watchdog: bool = False
    memory: int = 2**30
    device: int = 0
    streams: dict = field(default_factory=dict)  # device -> its current stream, unless that is the default
    exported: dict = field(default_factory=dict)  # pointer handed to another library -> its device
    allocator: object = "memory pool"

    launches: Counter = field(default_factory=Counter)  # kernel name -> count
    places: set = field(default_factory=set)  # every (device, stream pointer) that was given work
    array_operations: int = 0
    phases: int = 0  # of programs, and one for any other launch
    kernels: set = field(default_factory=set)  # that would be compiled, ours and CuPy's
    traffic: int = 0  # bytes read and written
    depths: Counter = field(
        default_factory=Counter
    )  # kernel name -> the reads of its phases' longest threads
    sorts: list = field(default_factory=list)  # the length of each
    synchronisations: int = 0
    downloads: list = field(default_factory=list)  # the bytes of each copy to the host

    _variants: Counter = field(default_factory=Counter)
    _random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @property
    def stream_pointer(self):
        return self.streams[self.device].ptr if self.device in self.streams else 0

    def operate(self, name, operands, result):
        kernels, traffic = counts.cost(name, operands, result)
        self.kernels |= kernels
        self.array_operations, self.traffic = self.array_operations + 1, self.traffic + traffic
        if name in counts.SORTS:
            self.sorts.append(counts.arrays_in(operands)[0].size)
        self.places.add((self.device, self.stream_pointer))

    def download(self, size):
        self.synchronisations += 1
        self.downloads.append(size)

    def arrival_order(self, count):
        """The order in which atomic additions land, which differs from call to call."""
        return self._random.permutation(count)

    def launch(self, launch):
        self.launches[launch.name] += 1
        self.places.add((self.device, self.stream_pointer))
        blocks = np.arange(launch.grid)[::-1]  # backwards, since a kernel may assume no order
        variant = (launch.source, launch.name, launch.options)
        self._variants[variant] += 1
        sanitized = []
        if self._variants[variant] <= self.sanitized_launches:
            sample = blocks[
                np.linspace(0, launch.grid - 1, min(launch.grid, self.sanitized_blocks)).astype(int)
            ]
            sanitized = [launch.run(build, sample)[0] for build in ("address", "thread")]
        memory, phases, traffic, depth = launch.run("traffic" if self.counts_traffic else "plain", blocks)
        self.kernels.add(variant)
        self.phases, self.traffic = self.phases + max(phases, 1), self.traffic + traffic
        self.depths[launch.name] += depth
        if launch.grid <= self.sanitized_blocks and any(other != memory for other in sanitized):
            raise KernelFault(
                f"{launch.name} gives different results in different builds: is a variable unset?"
            )
        launch.store(memory)


class _Current:
    """The Gpu of the running test. The double's modules are made once and look here."""

    gpu = Gpu()


current = _Current()
