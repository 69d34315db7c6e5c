"""Find the faces in a LiDAR tile, list the steepest roofs, and save a coloured copy and a picture.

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

faces = model.segments_[model.segments_["dimension"] == 2]
pitch = np.degrees(np.arccos(np.abs(faces["normal"][:, 2]).clip(max=1)))
roofs = np.flatnonzero((pitch > 10) & (pitch < 70))
for roof in roofs[np.argsort(-pitch[roofs])][:5]:
    east, north, _ = faces["centroid"][roof]
    print(f"cluster {faces['label'][roof]}: pitch {pitch[roof]:.1f}° at {east:.1f} E, {north:.1f} N")

io.write_labels("faces.laz", X, model.labels_, source=source, color=True)
mmc_gpu.plot(X, model.labels_, "faces.png")
