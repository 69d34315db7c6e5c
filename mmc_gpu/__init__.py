"""Cluster points into the curves and surfaces they lie on, even where those cross."""

from mmc_gpu import reference
from mmc_gpu._graph import annular_graph

__all__ = ["annular_graph", "reference"]
