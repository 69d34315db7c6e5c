"""Cluster points into the curves and surfaces they lie on, even where those cross."""

from mmc_gpu import datasets, io, reference
from mmc_gpu._estimator import MultiManifoldClustering, cluster
from mmc_gpu._graph import annular_graph
from mmc_gpu._plot import plot

__all__ = ["MultiManifoldClustering", "annular_graph", "cluster", "datasets", "io", "plot", "reference"]
