"""Twins: `job.cu` for CUDA and `job.py` for Numba, under one name and one signature. See docs/kernels.md.

A kernel's first argument is the number of items it works on. Arrays are C-contiguous and belong to the
caller, outputs included. Widths that vary are passed as integers, since CUDA sees only pointers. An
argument named `axes` is `tuple(range(d))`: its length is a compile-time constant, which Numba reads
from the tuple's type and CUDA receives as the macro `DIM` in place of the argument.

Callers pass the count as a number. Inside a `@kernel` it stands for one thread's part: see `_kernel.py`.
"""
