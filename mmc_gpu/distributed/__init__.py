"""Surveys larger than one machine: cut space into pieces, cluster each on Dask, and join the segments."""

from importlib.util import find_spec

if find_spec("distributed") is None:
    raise ImportError("Tiled clustering needs Dask: install mmc-gpu with its 'dask' extra.")

from mmc_gpu.distributed._array import cluster_array
from mmc_gpu.distributed._files import cluster_files
from mmc_gpu.distributed._run import Summary
from mmc_gpu.distributed._workers import LocalWorkers

__all__ = ["LocalWorkers", "Summary", "cluster_array", "cluster_files"]
