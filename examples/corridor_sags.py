"""From a power-line corridor to the sag of each span, and its least height above the ground.

python examples/corridor_sags.py CORRIDOR.laz
"""

import sys

import mmc_gpu
from mmc_gpu import io

source = sys.argv[1]
model = mmc_gpu.MultiManifoldClustering().fit(io.read_points(source))

table = model.segments_
for label, length, sag in table[table["shape"] == "catenary"][["label", "length", "sag"]]:
    clearance = model.heights_[model.labels_ == label].min()
    print(f"span {label}: length {length:.1f}, sag {sag:.2f}, clearance {clearance:.1f}")

io.write_outlines("spans.gpkg", table, model.outlines_, source=source)
