"""Other ways to cluster manifolds and roofs, written from their descriptions, for comparison only."""

from benchmarks.rivals.graphs import graph_labels, neighbor_graph
from benchmarks.rivals.local_pca import local_pca_graph
from benchmarks.rivals.paths import geodesic_graph, hop_to_hop_graph
from benchmarks.rivals.planes import region_growing, sequential_ransac
from benchmarks.rivals.smce import smce_graph

__all__ = [
    "geodesic_graph",
    "graph_labels",
    "hop_to_hop_graph",
    "local_pca_graph",
    "neighbor_graph",
    "region_growing",
    "sequential_ransac",
    "smce_graph",
]
