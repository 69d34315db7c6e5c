"""Writing LAS and LAZ: a faithful copy of the source with labels added, or a new file."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from mmc_gpu._colors import label_colors
from mmc_gpu.io._columns import LABEL
from mmc_gpu.io._las import CHUNK, open_las
from mmc_gpu.io._safety import reading

if TYPE_CHECKING:
    import laspy

WITH_COLOR = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}  # point formats, and the same with RGB
STEPS = 1e9  # the most integer steps across a new file; int32 has room for twice as many


def copy_las(
    source: Path,
    stream: BinaryIO,
    labels_from: Callable[[int], np.ndarray],
    *,
    compress: bool,
    color: bool,
) -> None:
    """Copy `source` with labels. `labels_from(row)` gives those of a run of points that starts at `row`."""
    with ExitStack() as stack:
        with reading(source):
            reader = stack.enter_context(open_las(source))
            header = _labelled_header(reader.header, color)
        with _writer(stream, header, compress) as writer:
            while reader.points_read < reader.header.point_count:
                labels = labels_from(reader.points_read)
                with reading(source):
                    records = reader.read_points(len(labels))
                writer.write_points(_labelled(records.array, labels, header, color))
            if header.evlrs:
                writer.write_evlrs(header.evlrs)


def create_las(
    stream: BinaryIO, points: np.ndarray, labels: np.ndarray, *, compress: bool, color: bool
) -> None:
    """LAS has no NaN, so a row without coordinates is placed at the lowest corner and marked withheld."""
    import laspy

    points = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
    present = np.isfinite(points).all(axis=1)
    low = points[present].min(axis=0)
    scale = 10 ** np.ceil(np.log10((np.ptp(points[present], axis=0).max() or 1) / STEPS))
    blank = laspy.LasHeader(version="1.4", point_format=6)
    blank.offsets, blank.scales, blank.global_encoding.wkt = low, np.full(3, scale), True
    header = _labelled_header(blank, color)
    with _writer(stream, header, compress) as writer:
        for start in range(0, len(points), CHUNK):
            rows = slice(start, start + CHUNK)
            steps = np.where(present[rows, None], np.round((points[rows] - low) / scale), 0)
            records = laspy.PackedPointRecord.zeros(len(steps), blank.point_format)
            records.X, records.Y, records.Z = steps.T
            records.withheld = ~present[rows]
            records.return_number = records.number_of_returns = np.ones(len(steps), np.uint8)
            writer.write_points(_labelled(records.array, labels[rows], header, color))


def _writer(stream: BinaryIO, header: laspy.LasHeader, compress: bool) -> laspy.LasWriter:
    import laspy

    return laspy.LasWriter(stream, header, do_compress=compress, closefd=False, encoding_errors="ignore")


def _labelled_header(source: laspy.LasHeader, color: bool) -> laspy.LasHeader:
    import laspy

    header = deepcopy(source)
    for records in (header.vlrs, header.evlrs or []):  # a COPC index would not describe the new file
        records[:] = [record for record in records if record.user_id != "copc"]
    format_id = source.point_format.id
    point_format = laspy.PointFormat(WITH_COLOR.get(format_id, format_id) if color else format_id)
    point_format.dimensions += [
        extra for extra in source.point_format.extra_dimensions if extra.name != LABEL
    ]
    point_format.add_extra_dimension(laspy.ExtraBytesParams(LABEL, "i4", "Cluster, or -1 for none"))
    oldest = laspy.header.Version(1, 2 if color else 1)  # RGB came with 1.2, and laspy cannot write 1.0
    header.set_version_and_point_format(max(source.version, oldest), point_format)
    header.vlrs.append(_describe_extra_bytes(source, header))
    return header


def _describe_extra_bytes(source: laspy.LasHeader, header: laspy.LasHeader) -> laspy.VLR:
    """Keep the source's descriptions as raw bytes: laspy would drop no-data values and rewrite ranges."""
    import laspy

    (rebuilt,) = header.vlrs.extract("ExtraBytesVlr")
    label = rebuilt.extra_bytes_structs[-1]
    label.options = 0  # states no range
    kept = {
        entry.name: entry for vlr in source.vlrs.get("ExtraBytesVlr") for entry in vlr.extra_bytes_structs
    }
    entries = [kept.get(entry.name, entry) for entry in rebuilt.extra_bytes_structs[:-1]] + [label]
    return laspy.VLR(rebuilt.user_id, rebuilt.record_id, rebuilt.description, b"".join(map(bytes, entries)))


def _labelled(
    source: np.ndarray, labels: np.ndarray, header: laspy.LasHeader, color: bool
) -> laspy.PackedPointRecord:
    import laspy

    records = laspy.PackedPointRecord.zeros(len(source), header.point_format)
    kept = [name for name in source.dtype.names or () if name != LABEL]
    records.array[kept] = source[kept]
    records.array[LABEL] = labels
    if color:
        records.red, records.green, records.blue = label_colors(labels).T * np.uint16(257)  # 8 bits to 16
    return records
