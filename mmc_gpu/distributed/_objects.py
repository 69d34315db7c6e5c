"""The ground and the objects of a tiled run.

A halo is narrower than a roof. So each piece also sees the lowest points of its neighbours' coarse cells.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mmc_gpu._arrays.groups import compact
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._backends.select import select_backend
from mmc_gpu._cloud.prepare import prepare
from mmc_gpu._objects.ground import Scan, find_ground
from mmc_gpu._objects.grouping import find_objects
from mmc_gpu._objects.inventory import RECORD, SIZE, SUMS, Tallies, list_objects, pool_tallies, tally_objects
from mmc_gpu._objects.parts import find_solids
from mmc_gpu._objects.plan import cells_of, choose_cells
from mmc_gpu.distributed._pieces import HIGH, LOW
from mmc_gpu.distributed._store import Store
from mmc_gpu.distributed._votes import global_labels, of_runs
from mmc_gpu.distributed._workers import whole_worker

KIND = "object-"  # before the names of the files that clusters have too
COARSE = 4  # plan cells across one that lends its lowest point
SIGHT = 2.0  # how far a piece sees those, in its own widths
STANDING = np.dtype([("height", "f4"), ("is_ground", "?"), ("is_solid", "?")])


def keep_scan(store: Store, piece: int, model: Any, points: np.ndarray, is_own: np.ndarray) -> None:
    """What `find` needs of a fit, in the piece's order of rows and the user's units."""
    cloud = model._cloud
    with model._own_backend() as backend:
        scan = model._scan
        side = choose_cells(backend, scan.points)[0]
        lows = backend.to_host(cloud.rows[cells_of(backend, scan.points, COARSE * side).lows])
        store.save(f"faces-{piece}", backend.to_host(scan.faces.take(cloud.inverse)))
        store.save(f"scales-{piece}", np.r_[side, backend.to_host(scan.noises)] * cloud.scale)
    store.save(f"lows-{piece}", points[lows[is_own[lows]]])


def find(store: Store, piece: int, runs: np.ndarray, device: str, has_objects: bool) -> int:
    """Returns how many objects the piece has."""
    if not store.has(f"{KIND}labels-{piece}"):
        standing, objects = np.empty(0, STANDING), np.empty(0, np.int32)
        if store.has(f"faces-{piece}"):
            with whole_worker():
                standing, objects = _found(store, piece, store.gather("routed", runs), device, has_objects)
        store.save(f"standing-{piece}", standing)
        store.save(f"{KIND}labels-{piece}", objects)
    return int(store.load(f"{KIND}labels-{piece}").max(initial=-1)) + 1


def _found(
    store: Store, piece: int, points: np.ndarray, device: str, has_objects: bool
) -> tuple[np.ndarray, np.ndarray]:
    standing, objects = np.empty(len(points), STANDING), np.empty(0, np.int32)
    with select_backend(device) as backend:
        xp, cloud = backend.xp, prepare(backend, points)
        scales, n = store.load(f"scales-{piece}") / cloud.scale, len(cloud.points)
        own = Scan(cloud.points, xp.asarray(store.load(f"faces-{piece}"))[cloud.rows], xp.asarray(scales[1:]))
        lows = (xp.asarray(_lows_around(store, piece, points)) - cloud.centre) / cloud.scale
        wider, side = xp.concatenate([own.points, lows]), float(scales[0])
        faces = xp.concatenate([own.faces, xp.full(len(lows), -1, xp.int32)])
        scan = Scan(wider, faces, own.noises, len(lows))
        ground = find_ground(backend, scan, side, cells_of(backend, wider, side))
        by_point = ground.heights * cloud.scale, ground.is_ground, find_solids(backend, own, ground) >= 0
        for name, values in zip(("height", "is_ground", "is_solid"), by_point, strict=True):
            standing[name] = backend.to_host(values.take(cloud.inverse))
        if has_objects:
            found = find_objects(backend, scan, ground)[:n]
            objects = backend.to_host(compact(backend, found)[1].take(cloud.inverse))
    return standing, objects


def _lows_around(store: Store, piece: int, points: np.ndarray) -> np.ndarray:
    low, high = np.quantile(points[:, :2], [0.01, 0.99], axis=0)  # without strays, and points on loan
    margin = SIGHT * (high - low).max()
    low, high, cores = low - margin, high + margin, store.load("boxes")[0, :, :, :2]
    near = np.flatnonzero(((cores[:, LOW] <= high) & (cores[:, HIGH] >= low)).all(axis=1))
    found = [points[:0]]
    for name in filter(store.has, (f"lows-{other}" for other in near if other != piece)):
        lows = store.load(name)
        lows = lows[((lows[:, :2] >= low) & (lows[:, :2] <= high)).all(axis=1)]
        found.append(lows[:: 1 + len(lows) * len(near) // len(points)])  # a sparse piece sees many dense ones
    return np.concatenate(found)


def gather(store: Store, chunk: int, length: int) -> int:
    """Give each row what its owner found. Returns how many are ground."""
    if not store.has(f"stands-{chunk}"):
        rows, own = store.load(f"rows-{chunk}"), np.full(length, np.array((np.nan, False, False), STANDING))
        found = of_runs(store, chunk, lambda piece, part: store.load(f"standing-{piece}", part), STANDING)
        own[rows[rows >= 0]] = found[rows >= 0]
        store.save(f"stands-{chunk}", own)
    return int(store.load(f"stands-{chunk}")["is_ground"].sum())


def tally(store: Store, piece: int, runs: np.ndarray) -> None:
    """List the objects that lie wholly in the piece, and keep the tallies of its share of the others."""
    if store.has(f"{KIND}table-{piece}"):
        return
    table, labels = np.empty(0, RECORD), global_labels(store, piece, KIND)
    if len(labels) and len(own := np.flatnonzero((store.gather("rows", runs) >= 0) & (labels >= 0))):
        ids, owners = np.unique(labels[own], return_inverse=True)
        standing = store.load(f"standing-{piece}", own)
        by_point = (
            store.gather("routed", runs)[own],
            standing["height"],
            standing["is_solid"],
            np.ones(len(own)),
        )
        sums, reaches = tally_objects(CpuBackend(), *by_point, owners.astype(np.int32), len(ids))
        is_whole = sums[:, SIZE] == store.load(f"{KIND}cluster-sizes", ids)
        table = _listed(ids[is_whole], Tallies(sums[is_whole], reaches[is_whole]))
        store.save(f"{KIND}shares-{piece}", np.c_[ids, sums, reaches][~is_whole])
    store.save(f"{KIND}table-{piece}", table)


def object_table(store: Store, pieces: range) -> np.ndarray:
    tables = [store.load(f"{KIND}table-{piece}") for piece in pieces]
    if shares := [store.load(name) for piece in pieces if store.has(name := f"{KIND}shares-{piece}")]:
        labels, sums, reaches = np.split(np.concatenate(shares), [1, 1 + len(SUMS)], axis=1)
        ids, owners = np.unique(labels[:, 0], return_inverse=True)
        tables.append(_listed(ids, pool_tallies(Tallies(sums, reaches), owners, len(ids))))
    table = np.concatenate(tables)
    return table[np.argsort(table["label"])]


def _listed(ids: np.ndarray, tallies: Tallies) -> np.ndarray:
    table = list_objects(tallies, np.zeros(3), 1.0)
    table["label"] = ids
    return table
