"""The table and the outlines of a tiled run: pieces thin their points, and one of them draws each cluster."""

from __future__ import annotations

import numpy as np

from mmc_gpu._arrays.groups import Groups, commonest
from mmc_gpu._backends.cpu import CpuBackend
from mmc_gpu._shapes.segments import Clusters, describe, empty_table
from mmc_gpu._shapes.texture import Texture
from mmc_gpu.distributed._reports import load_outlines, save_outlines
from mmc_gpu.distributed._store import Store
from mmc_gpu.distributed._votes import global_labels

SUMS = SIZE, EXTENT, X, Y, Z = range(5)
FITTED = 2048  # points that a cluster keeps at least, if it has them
KEPT = np.dtype([("id", "i4"), ("dimension", "i4"), ("place", "f8", 3), ("texture", "f8", 4)])


def keep_texture(store: Store, piece: int, clusters: Clusters, rows: np.ndarray) -> None:
    """What `thin` needs of a fit, for the piece's `rows`: their order in space, and their texture."""
    texture, scale = clusters.texture, clusters.scale
    shares = texture.shares * scale ** np.append(clusters.dimensions, 0)[clusters.labels] / clusters.copies
    store.save(
        f"texture-{piece}",
        np.c_[texture.noises * scale**2, shares, texture.widths * scale, texture.grains][rows].astype("f4"),
    )
    store.save(f"ranks-{piece}", rows)
    store.save(f"dimensions-{piece}", clusters.dimensions)


def thin(store: Store, piece: int, runs: np.ndarray, piece_size: int) -> np.ndarray:
    """Keep some of the piece's own points, and each cluster's exact sums. Returns the ids that it has."""
    from mmc_gpu._shapes.outlines import kept_counts

    if not store.has(f"ids-{piece}"):
        kept, ids, sums = np.empty(0, KEPT), np.empty(0, np.int32), np.empty((0, len(SUMS)))
        first, stop = store.load("first-segment", slice(piece, piece + 2))
        if stop > first:
            points, rows = store.gather("routed", runs), store.gather("rows", runs)
            labels, texture = store.load(f"labels-{piece}"), store.load(f"texture-{piece}").astype(float)
            named = global_labels(store, piece)
            own = np.flatnonzero((rows >= 0) & (named >= 0))
            own = own[np.lexsort([store.load(f"ranks-{piece}")[own], named[own]])]
            ids, starts, owners = np.unique(named[own], return_index=True, return_inverse=True)
            sums = Groups(CpuBackend(), owners, len(ids)).sum(
                np.c_[np.ones(len(own)), texture[own, 1], points[own]]
            )
            sizes = store.load("cluster-sizes", ids)
            rates = (np.maximum(kept_counts(sizes, piece_size), FITTED) / sizes).clip(max=1)[owners]
            steps = np.arange(len(own)) - starts[owners]
            is_kept = np.floor(steps * rates) > np.floor((steps - 1) * rates)
            own, kept = own[is_kept], np.empty(is_kept.sum(), KEPT)
            kept["id"], kept["place"], kept["texture"] = named[own], points[own], texture[own]
            kept["texture"][:, 1] /= rates[is_kept]
            kept["texture"][:, 3] *= rates[is_kept]
            kept["dimension"] = store.load(f"dimensions-{piece}")[labels[own]]
        store.save(f"kept-{piece}", kept)
        store.save(f"sums-{piece}", sums)
        store.save(f"ids-{piece}", ids)
    return store.load(f"ids-{piece}")


def deal(ids_by_piece: list[np.ndarray]) -> list[np.ndarray]:
    """Each cluster goes to the first piece that has it. Returns each piece's (id, piece that has it) rows."""
    ids = np.concatenate(ids_by_piece)
    pieces = np.repeat(np.arange(len(ids_by_piece)), [len(each) for each in ids_by_piece])
    _, firsts, inverse = np.unique(ids, return_index=True, return_inverse=True)
    drawers = pieces[firsts][inverse]
    rows = np.c_[ids, pieces][np.argsort(drawers, kind="stable")]
    return np.split(rows, np.bincount(drawers, minlength=len(ids_by_piece)).cumsum()[:-1])


def measure(store: Store, piece: int, dealt: np.ndarray, has_outlines: bool) -> np.ndarray | None:
    """Returns the box in plan that its roofs' ridges can reach, if there are outlines."""
    if not store.has(f"table-{piece}"):
        _measure(store, piece, dealt, has_outlines)
    if not has_outlines:
        return None
    from mmc_gpu._shapes.ridges import reach_of

    return reach_of(store.load(f"table-{piece}"), load_outlines(store, f"drafts-{piece}"))


def overlapping(boxes: list[np.ndarray]) -> list[np.ndarray]:
    """For each piece, the others whose boxes meet its own."""
    low, high = np.stack(boxes, axis=1)
    others = np.arange(len(boxes))
    return [
        others[((low <= box[1]) & (high >= box[0])).all(axis=1) & (others != at)]
        for at, box in enumerate(boxes)
    ]


def meet(store: Store, piece: int, others: np.ndarray) -> None:
    from mmc_gpu._shapes.ridges import meet_at_ridges

    if not store.has(f"outlines-{piece}"):
        tables = [store.load(f"table-{each}") for each in (piece, *others)]
        drafts = [load_outlines(store, f"drafts-{each}") for each in (piece, *others)]
        outlines = meet_at_ridges(np.concatenate(tables), np.concatenate(drafts), len(tables[0]))
        save_outlines(store, f"outlines-{piece}", outlines)


def _measure(store: Store, piece: int, dealt: np.ndarray, has_outlines: bool) -> None:
    backend, ids, table, outlines = (
        CpuBackend(),
        np.unique(dealt[:, 0]),
        empty_table(0, 3),
        np.empty(0, object),
    )
    if len(ids):
        kept, sums = _gather(store, ids, np.unique(dealt[:, 1]))
        labels, centre = np.searchsorted(ids, kept["id"]).astype(np.int32), np.median(kept["place"], axis=0)
        dimensions = commonest(backend, labels, len(ids), kept["dimension"], 4)
        texture = Texture(*np.ascontiguousarray(kept["texture"].T))
        clusters = Clusters(
            kept["place"] - centre, labels, np.ones(len(kept)), texture, dimensions, centre, 1.0
        )
        segments = describe(backend, clusters)
        table = segments.table
        table["label"], table["size"], table["centroid"] = ids, sums[:, SIZE], sums[:, X:] / sums[:, [SIZE]]
        table["area"] = np.where(
            np.isnan(table["area"]) | np.isfinite(table["radius"]), table["area"], sums[:, EXTENT]
        )
        if has_outlines:
            from mmc_gpu._shapes.outlines import draw_outlines

            outlines = draw_outlines(backend, clusters, segments, is_thinned=True)
    if has_outlines:
        save_outlines(store, f"drafts-{piece}", outlines)
    store.save(f"table-{piece}", table)


def _gather(store: Store, ids: np.ndarray, pieces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parts, sums = [], np.zeros((len(ids), len(SUMS)))
    for piece in pieces:
        kept, theirs = store.load(f"kept-{piece}"), store.load(f"ids-{piece}")
        parts.append(kept[np.isin(kept["id"], ids)])
        sums[np.isin(ids, theirs)] += store.load(f"sums-{piece}")[np.isin(theirs, ids)]
    return np.concatenate(parts), sums
