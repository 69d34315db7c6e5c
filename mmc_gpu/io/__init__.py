"""Point cloud files in, labelled files out."""

from mmc_gpu.io._read import read_points
from mmc_gpu.io._safety import FileError
from mmc_gpu.io._write import write_labels, write_segments

__all__ = ["FileError", "read_points", "write_labels", "write_segments"]
