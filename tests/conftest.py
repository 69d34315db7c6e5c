"""Tests that take `backend` or `device` run on the CPU, on the emulator, and on a GPU if there is one."""

import math

import pytest

from mmc_gpu._backends import cuda
from mmc_gpu._backends.select import select_backend

CUDA_PROCESSORS = [
    pytest.param("emulated", marks=pytest.mark.emulated),
    pytest.param("gpu", marks=pytest.mark.gpu),
]


def pytest_addoption(parser):
    parser.addoption("--sanitize-all", action="store_true", help="sanitize every block of every launch")


@pytest.fixture
def emulator(pytestconfig):
    """The double in the place of CuPy, and its counts. Mark the test `emulated`."""
    from tests.emulator.double import emulated_gpu

    unlimited = {"sanitized_launches": math.inf, "sanitized_blocks": math.inf}
    with emulated_gpu(**unlimited if pytestconfig.getoption("sanitize_all") else {}) as gpu:
        yield gpu


@pytest.fixture(params=["cpu", *CUDA_PROCESSORS])
def device(request):
    """The `device` argument of the public functions."""
    if request.param == "emulated":
        request.getfixturevalue("emulator")
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture
def backend(device):
    with select_backend(device) as backend:
        yield backend


@pytest.fixture(params=CUDA_PROCESSORS)
def cupy(request):
    """CuPy or its double, for tests of what only the CUDA back end does."""
    if request.param == "emulated":
        request.getfixturevalue("emulator")
    import cupy

    return cupy


@pytest.hookimpl(trylast=True)  # after -m has made its choice
def pytest_collection_modifyitems(config, items):
    on_gpu = [item for item in items if item.get_closest_marker("gpu")]
    if on_gpu and (obstacle := cuda.obstacle()):
        if len(on_gpu) == len(items):
            raise pytest.UsageError(f"the selected tests need a GPU, but {obstacle}")
        config.hook.pytest_deselected(items=on_gpu)
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]
