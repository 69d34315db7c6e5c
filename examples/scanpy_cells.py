"""Cluster cells on scanpy's graph, with no resolution to choose.

pip install scanpy
python examples/scanpy_cells.py
"""

import scanpy

from mmc_gpu import MultiManifoldClustering

cells = scanpy.datasets.pbmc68k_reduced()
scanpy.pp.neighbors(cells)
model = MultiManifoldClustering(affinity="precomputed").fit(cells.obsp["connectivities"])
cells.obs["cluster"], cells.obs["firmness"] = model.labels_.astype(str), model.probabilities_
print(cells.obs.groupby("cluster")["bulk_labels"].describe()[["count", "top", "freq"]])
