"""The processors that the pipeline runs on."""

from mmc_gpu._backends.base import Array, Backend, Sparse

__all__ = ["Array", "Backend", "Sparse"]
