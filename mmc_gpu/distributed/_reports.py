"""The files about a whole survey, gathered from the pieces that measured its clusters."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from mmc_gpu.distributed._objects import object_table
from mmc_gpu.distributed._store import Store
from mmc_gpu.io._crs import System
from mmc_gpu.io._outlines import check_outlines, write_outline_parts
from mmc_gpu.io._safety import FileError, check_writable
from mmc_gpu.io._segments import write_table
from mmc_gpu.io._write import same_file

Name = str | PathLike[str] | None


def report_writers(
    segments: Name, outlines: Name, objects: Name, has_objects: bool, system: System
) -> dict[Path, Callable[[Store], None]]:
    """By the path that each writes."""
    reports: dict[Path, Callable[[Store], None]] = {}
    for name, read in (segments, _segment_table), (objects, _object_table):
        if name is not None:
            check_writable(path := Path(name).absolute(), (".csv",))
            if any(same_file(path, other) for other in reports):
                raise FileError(f"{path}: is named for two tables. Choose another name for one.")
            reports[path] = partial(_write_table, path, system, read)
    if outlines is not None:
        check_outlines(path := Path(outlines).absolute(), system, has_objects)
        reports[path] = partial(_write_layers, path, system, has_objects)
    return reports


def save_outlines(store: Store, name: str, outlines: np.ndarray) -> None:
    import shapely

    texts = (f"{text or ''} " for text in shapely.to_wkb(outlines, hex=True))
    store.save(name, np.frombuffer("".join(texts).encode(), np.uint8))


def load_outlines(store: Store, name: str) -> np.ndarray:
    import shapely

    texts = store.load(name).tobytes().decode().split(" ")[:-1]
    return shapely.from_wkb(np.array([text or None for text in texts], object))


def _segment_table(store: Store) -> np.ndarray:
    table = np.concatenate([store.load(f"table-{piece}") for piece in _pieces(store)])
    return table[np.argsort(table["label"])]


def _object_table(store: Store) -> np.ndarray:
    return object_table(store, _pieces(store))


def _write_table(path: Path, system: System, read: Callable[[Store], np.ndarray], store: Store) -> None:
    write_table(path, read(store), system)


def _write_layers(path: Path, system: System, has_objects: bool, store: Store) -> None:
    parts = ((store.load(f"table-{at}"), load_outlines(store, f"outlines-{at}")) for at in _pieces(store))
    write_outline_parts(path, parts, system, _object_table(store) if has_objects else None)


def _pieces(store: Store) -> range:
    return range(len(store.load("first-segment")) - 1)
