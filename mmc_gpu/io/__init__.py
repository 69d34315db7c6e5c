"""Point cloud files in, labelled files out."""

from mmc_gpu.io._outlines import write_outlines
from mmc_gpu.io._read import read_points
from mmc_gpu.io._safety import FileError
from mmc_gpu.io._segments import write_segments
from mmc_gpu.io._write import write_labels

__all__ = ["FileError", "read_points", "write_labels", "write_outlines", "write_segments"]
