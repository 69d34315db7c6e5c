"""Runs the CUDA path with no GPU.

    nvrtc.py                                  compiles the kernels for sm_90, as CuPy would
    execute.py, server.cpp, fibers.*, cuda.h  run the unmodified .cu files on the CPU, under sanitizers
    double.py and the other modules           stand in for CuPy, and send its launches there

It needs g++ and the `emulator` extra.
"""
