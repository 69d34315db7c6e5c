"""The bytes of LAS points, with our dimensions and perhaps a colour or a class put in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from mmc_gpu._colors import label_colors
from mmc_gpu.io._columns import GROUND, HEIGHT, LABEL
from mmc_gpu.io._las_extra import type_of

if TYPE_CHECKING:
    import laspy

WITH_COLOR = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}  # point formats, and the same with RGB
RGB_BYTES = 6
UNCLASSIFIED, BARE_EARTH, BUILDING = 1, 2, 6


class LabelledPoints:
    """The `places` of our dimensions count from the first extra byte."""

    def __init__(
        self, source: laspy.PointFormat, places: dict[str, int], color: bool, classify: bool
    ) -> None:
        import laspy

        self.format_id = WITH_COLOR.get(source.id, source.id) if color else source.id
        standard, self.classify = laspy.PointFormat(self.format_id), classify
        self.color_at = standard.dtype().fields["red"][1] if color else None
        self.inserted = standard.size - source.num_standard_bytes
        self.places = {name: standard.size + place for name, place in places.items()}
        ends = (place + np.dtype(type_of(name)).itemsize for name, place in self.places.items())
        self.size = max(source.size + self.inserted, *ends)

    def label(self, source: np.ndarray, results: Mapping[str, np.ndarray]) -> np.ndarray:
        points, split = np.zeros((len(source), self.size), np.uint8), self.color_at or 0
        points[:, :split] = source[:, :split]
        points[:, split + self.inserted : source.shape[1] + self.inserted] = source[:, split:]
        for name, place in self.places.items():
            values = results[name].astype(type_of(name))
            points[:, place:][:, : values.itemsize] = values[:, None].view(np.uint8)
        if self.color_at:
            # A byte twice over is the same shade in 16 bits.
            points[:, self.color_at :][:, :RGB_BYTES] = label_colors(results[LABEL]).repeat(2, axis=1)
        if self.classify:
            self._set_classes(points, results)
        return points

    def _set_classes(self, points: np.ndarray, results: Mapping[str, np.ndarray]) -> None:
        """Classes such as water and road say more, and stay. So does that of a point that was left out."""
        field, mask = (points[:, 15], 0b11111) if self.format_id < 6 else (points[:, 16], 0xFF)
        classes, was_used = field & mask, np.isfinite(results.get(HEIGHT, 0))
        classes[(classes <= BARE_EARTH) & was_used] = UNCLASSIFIED
        classes[results[GROUND].astype(bool) & (classes <= BUILDING)] = BARE_EARTH
        field[:] = field & (0xFF ^ mask) | classes
