"""A fitted model's cloud as a scan."""

from __future__ import annotations

from mmc_gpu._atlas.model import AtlasModel
from mmc_gpu._backends import Backend
from mmc_gpu._cloud.prepare import Cloud
from mmc_gpu._job import Model
from mmc_gpu._objects.ground import Scan


def scan_of(backend: Backend, model: Model, cloud: Cloud) -> Scan:
    """Its faces are those that were found, whatever count was asked for. Only an atlas has any."""
    xp = backend.xp
    if not isinstance(model, AtlasModel):
        return Scan(cloud.points, xp.full(len(cloud.points), -1, xp.int32), xp.zeros(1))
    faces = model.cut(backend, None).astype(xp.int32, copy=False)
    return Scan(cloud.points, faces, xp.sqrt(model.segments.column("noise")))
