"""The extra bytes of a LAS point: what they are called, and where the label goes among them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING

from mmc_gpu.io._columns import GROUND, LABEL, OBJECT
from mmc_gpu.io._las_file import LasFile, Record

if TYPE_CHECKING:
    import laspy

EXTRA_BYTES = (b"LASF_Spec", 4)
# A descriptor's layout and its types, from the LAS specification.
DESCRIPTOR_BYTES, TYPE_AT, OPTIONS_AT = 192, 2, 3
NAME, DESCRIPTION = slice(4, 36), slice(160, 192)
UNTYPED, LAST_TYPE = 0, 30
TYPES = {"u1": 1, "<i4": 6, "<f4": 9}
TYPE_BYTES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8)
# The type and the description of each dimension that we add. The latter tells it from someone else's.
OURS = {
    LABEL: ("<i4", b"Cluster, or -1 for none"),
    OBJECT: ("<i4", b"Object, or -1 for none"),
    GROUND: ("u1", b"From mmc_gpu: 1 on bare earth"),
}
MEASURE = "<f4", b"From mmc_gpu, or NaN for none"
# An untyped field has its length in place of the options, where laspy mistakes two bits for scale and offset.
SAFE_LENGTHS = [length for length in range(1, 256) if not length & 0b11000]


@dataclass(frozen=True)
class ExtraBytes:
    descriptors: list[bytes]  # in the order of the bytes, which they cover exactly
    records: list[Record]  # those they came from

    @classmethod
    def of(cls, las: LasFile) -> ExtraBytes:
        """From every VLR and EVLR in turn, passing over one that describes bytes the points do not have."""
        descriptors: list[bytes] = []
        records, room = [], las.header.point_format.num_extra_bytes
        for record in las.find(EXTRA_BYTES):
            data = las.data(record)
            listed = [data[start:][:DESCRIPTOR_BYTES] for start in range(0, len(data), DESCRIPTOR_BYTES)]
            new = [entry for entry in listed if entry not in descriptors]
            if all(map(_is_valid, new)) and (size := sum(map(_size, new))) <= room:
                descriptors, room = descriptors + new, room - size
                records.append(record)
        return cls(_with_untyped(descriptors, room), records)

    def with_ours(self, extras: Sequence[str]) -> tuple[list[bytes], dict[str, int]]:
        """The descriptors of a labelled copy, and where each of our dimensions lies in the extra bytes."""
        descriptors, places = list(self.descriptors), {}
        for name in (LABEL, *extras):
            kind, description = TYPES[type_of(name)], OURS.get(name, MEASURE)[1]
            place = len(descriptors)
            for index, entry in enumerate(descriptors):
                if _text(entry[NAME]) != name.encode():
                    continue
                if entry[TYPE_AT] == kind and _text(entry[DESCRIPTION]) == description:
                    place = index
                else:
                    free = _free_name(f"{name}_original".encode(), descriptors)
                    descriptors[index] = entry[: NAME.start] + free.ljust(32, b"\0") + entry[NAME.stop :]
            descriptors[place : place + 1] = [_descriptor(name.encode(), kind, 0, description)]
            places[name] = sum(map(_size, descriptors[:place]))
        return descriptors, places

    def point_format(self, format_id: int) -> laspy.PointFormat:
        import laspy

        legible: list[bytes] = []
        for entry in self.descriptors:
            misread = entry[TYPE_AT] == UNTYPED and _size(entry) not in SAFE_LENGTHS
            legible = _with_untyped(legible, _size(entry)) if misread else [*legible, entry]
        record, point_format = laspy.vlrs.known.ExtraBytesVlr(), laspy.PointFormat(format_id)
        record.parse_record_data(b"".join(legible))
        for dimension in record.type_of_extra_dims():
            point_format.add_extra_dimension(dimension)
        return point_format


def type_of(name: str) -> str:
    """NumPy's, for one of our dimensions."""
    return OURS.get(name, MEASURE)[0]


def _is_valid(descriptor: bytes) -> bool:
    return len(descriptor) == DESCRIPTOR_BYTES and descriptor[TYPE_AT] <= LAST_TYPE


def _size(descriptor: bytes) -> int:
    if descriptor[TYPE_AT] == UNTYPED:
        return descriptor[OPTIONS_AT]
    more_elements, scalar = divmod(descriptor[TYPE_AT] - 1, len(TYPE_BYTES))
    return (1 + more_elements) * TYPE_BYTES[scalar]


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _descriptor(name: bytes, data_type: int, options: int, description: bytes) -> bytes:
    return (bytes([0, 0, data_type, options]) + name).ljust(DESCRIPTION.start, b"\0") + description.ljust(
        32, b"\0"
    )


def _free_name(stem: bytes, descriptors: list[bytes]) -> bytes:
    taken = {_text(entry[NAME]) for entry in descriptors}
    names = (stem if number == 1 else b"%s_%d" % (stem, number) for number in count(1))
    return next(name for name in names if name not in taken)


def _with_untyped(descriptors: list[bytes], length: int) -> list[bytes]:
    """Readers find a dimension by adding up those before it, so every byte needs a descriptor."""
    while length:
        part = max(safe for safe in SAFE_LENGTHS if safe <= length)
        descriptors = [*descriptors, _descriptor(_free_name(b"ExtraBytes", descriptors), UNTYPED, part, b"")]
        length -= part
    return descriptors
