"""Cluster points into the curves and surfaces they lie on, even where those cross."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmc_gpu import datasets, io, reference
    from mmc_gpu._estimator import MultiManifoldClustering, cluster
    from mmc_gpu._graph import annular_graph
    from mmc_gpu._plot import plot

__all__ = ["MultiManifoldClustering", "annular_graph", "cluster", "datasets", "io", "plot", "reference"]

_HOMES = {
    "MultiManifoldClustering": "_estimator",
    "cluster": "_estimator",
    "annular_graph": "_graph",
    "plot": "_plot",
}


def __getattr__(name: str) -> Any:
    """Import on first use: scikit-learn and Numba take over a second, which `--help` should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
