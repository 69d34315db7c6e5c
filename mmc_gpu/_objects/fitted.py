"""A fitted model's cloud as a scan."""

from __future__ import annotations

from mmc_gpu._atlas.model import AtlasModel
from mmc_gpu._backends import Backend
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu._job import Model
from mmc_gpu._objects.ground import Scan


def scan_of(backend: Backend, model: Model, cloud: Cloud) -> Scan:
    """Its faces are those that were found, whatever count was asked for. Only an atlas has any."""
    if not isinstance(model, AtlasModel):
        return Scan(cloud.points, backend.xp.full(len(cloud.points), -1, "int32"), 1, 0.0)
    faces = model.cut(backend, None).astype("int32", copy=False)
    return Scan(cloud.points, faces, len(model.segments), model.settings["noise"] / cloud.scale)
