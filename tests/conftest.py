import pytest

from mmc_gpu._backends.cpu import CpuBackend


@pytest.fixture
def backend():
    return CpuBackend()
