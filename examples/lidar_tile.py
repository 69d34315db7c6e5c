"""From a LiDAR tile to the slope of every roof, with a coloured copy, outlines and a picture.

python examples/lidar_tile.py [TILE.laz]     # in metres; without a file, a generated town
"""

import sys

import numpy as np

import mmc_gpu
from mmc_gpu import datasets, io

source = sys.argv[1] if len(sys.argv) > 1 else None
X = io.read_points(source) if source else datasets.town(100_000)[0]

model = mmc_gpu.MultiManifoldClustering().fit(X)
table, labels = model.segments_, model.labels_
heights = np.bincount(labels + 1, model.heights_)[1:] / table["size"]  # each face's, above the ground
roofs = table[(table["dimension"] == 2) & (heights > 2.5) & (table["slope"] < 70) & (table["area"] > 5)]
for label, area, slope, aspect in roofs[["label", "area", "slope", "aspect"]]:
    print(f"roof {label}: {area:.0f} m², slope {slope:.1f}°, facing {aspect:.0f}°")

io.write_labels("faces.laz", X, labels, source=source, color=True, heights=model.heights_)
io.write_outlines("faces.gpkg", table, model.outlines_, source=source)
mmc_gpu.plot(X, labels, "faces.png", model.outlines_, ground=model.ground_)
