"""Records made by hand."""

import numpy as np

from mmc_gpu._atlas.assignment import Assignment
from mmc_gpu._atlas.forest import plant_forest
from mmc_gpu._atlas.patches import Patch
from mmc_gpu._atlas.refitting import Heirs, refit
from mmc_gpu.kernels.programs import Records


def records(backend, kind, count, d, **columns):
    """Zeros, but for these columns. Two underscores stand for a dot."""
    rows = Records.empty(np, kind, count, d)
    rows.words[:] = 0
    for name, values in columns.items():
        rows.column(name.replace("__", "."))[:] = values
    return Records(backend.xp.asarray(rows.words), rows.dtype)


def cells_of(backend, X):
    """The points, as the finest octave."""
    return backend.xp.asarray(np.c_[X, np.zeros(len(X))])


def assigned(backend, homes):
    return Assignment(
        backend.xp.asarray(np.array(homes, np.int32)), *backend.xp.zeros((2, len(homes)), np.float32)
    )


def fitted(backend, dimensions, X, homes, roughest=np.inf, pieces=-1):
    """One patch for each home."""
    count, xp = int(homes.max()) + 1, backend.xp
    seeds = records(backend, Patch, count, X.shape[1], dimension=dimensions, piece=pieces)
    heirs = Heirs(xp.arange(count + 1, dtype=np.int32), 0)
    return refit(backend, cells_of(backend, X), seeds, heirs, assigned(backend, homes), 0.0, float(roughest))


def planted(backend, patches, d):
    """The forest of the pieces that the patches name."""
    return plant_forest(backend, patches, d, len(patches))


def piece_count(forest):
    return len(set(forest.labels.tolist()))
