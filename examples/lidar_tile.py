"""Find the faces in a LiDAR tile, list the largest roofs, and save a coloured copy, outlines and a picture.

python examples/lidar_tile.py [TILE.laz]     # without a file, a generated town
"""

import sys

import numpy as np

import mmc_gpu
from mmc_gpu import datasets, io

source = sys.argv[1] if len(sys.argv) > 1 else None
X = io.read_points(source) if source else datasets.town(100_000)[0]

model = mmc_gpu.MultiManifoldClustering().fit(X)
print(f"{model.n_clusters_} clusters; {np.mean(model.labels_ < 0):.0%} of the points are clutter")

table = model.segments_
roofs = table[(table["shape"] == "plane") & (table["slope"] > 10) & (table["slope"] < 70)]
for roof in roofs[np.argsort(-roofs["area"])][:5]:
    print(
        f"{roof['label']}: area {roof['area']:.0f}, pitch {roof['slope']:.1f}°, facing {roof['aspect']:.0f}°"
    )

io.write_labels("faces.laz", X, model.labels_, source=source, color=True)
io.write_outlines("faces.gpkg", table, model.outlines_, source=source)
mmc_gpu.plot(X, model.labels_, "faces.png", model.outlines_)
