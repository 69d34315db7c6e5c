"""LAS files put together and taken apart byte by byte, from the specification and without laspy."""

import struct
from dataclasses import dataclass, field

import numpy as np

POINT_BYTES = [20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67]
HEADER_BYTES = [227, 227, 227, 235, 375]


def record(user, number, data, extended=False, description=b"caf\xe9\0after the end"):
    layout = "<H16sHQ32s" if extended else "<H16sHH32s"
    return struct.pack(layout, 0xAABB, user, number, len(data), description) + data


def descriptor(name, data_type, options=0, description=b""):
    return struct.pack("<2xBB32s124x32s", data_type, options, name, description)


def extra_bytes(*descriptors, extended=False):
    return record(b"LASF_Spec", 4, b"".join(descriptors), extended)


def random_points(count, point_format, extra=0):
    return np.random.default_rng(0).integers(0, 256, (count, POINT_BYTES[point_format] + extra), np.uint8)


@dataclass
class Parts:
    minor: int
    point_format: int
    points: np.ndarray  # (n, bytes in a point)
    vlrs: list = field(default_factory=list)
    evlrs: list = field(default_factory=list)
    waveforms: bytes = b""  # a whole record; in LAS 1.4 it is the last EVLR
    header_padding: bytes = b""
    padding: bytes = b""
    trailer: bytes = b""
    encoding: int = 0

    def save(self, path):
        size = HEADER_BYTES[self.minor] + len(self.header_padding)
        before = b"".join(self.vlrs) + self.padding
        end, (count, width) = size + len(before) + self.points.size, self.points.shape
        evlr_count = len(self.evlrs) + bool(self.waveforms)
        header = struct.pack("<4sHH16sBB", b"LASF", 77, self.encoding, b"project", 1, self.minor)
        header += struct.pack("<32s32sHH", b"scanner\0\xff", b"\xe9diteur", 0, 0)
        header += struct.pack("<HIIBH", size, size + len(before), len(self.vlrs), self.point_format, width)
        header += struct.pack("<6I12d", count, count, 0, 0, 0, 0, *[0.01] * 3, *[0] * 3, *[9e9, -9e9] * 3)
        header += struct.pack("<Q", end + sum(map(len, self.evlrs)) if self.waveforms else 0)
        header += struct.pack("<QI16Q", end if evlr_count else 0, evlr_count, count, count, *[0] * 14)
        head = header[: HEADER_BYTES[self.minor]] + self.header_padding + before
        path.write_bytes(head + self.points.tobytes() + b"".join([*self.evlrs, self.waveforms, self.trailer]))
        return path


def records_of(data):
    """Whole VLRs, whole EVLRs, and what the header names as the waveform record."""

    def walk(start, count, length, head):
        for _ in range(count):
            end = start + head + struct.unpack_from(length, data, start + 20)[0]
            yield data[start:end]
            start = end

    size, _, count = struct.unpack_from("<HII", data, 94)
    waves = struct.unpack_from("<Q", data, 227)[0] if data[25] >= 3 else 0
    evlrs = walk(*struct.unpack_from("<QI", data, 235), "<Q", 60) if data[25] >= 4 else []
    return list(walk(size, count, "<H", 54)), list(evlrs), b"".join(walk(waves, bool(waves), "<Q", 60))


def points_of(path):
    """Compressed points are decoded by LASzip, the reference."""
    import laszip

    data = path.read_bytes()
    start, _, point_format, width, count = struct.unpack_from("<IIBHI", data, 96)
    count = struct.unpack_from("<Q", data, 247)[0] if data[25] >= 4 else count
    points = bytearray(data[start:][: count * width].ljust(count * width))
    if point_format & 0x80 and count:
        with path.open("rb") as stream:
            laszip.LasUnZipper(stream).decompress_into(points)
    return np.frombuffer(points, np.uint8).reshape(count, width)
