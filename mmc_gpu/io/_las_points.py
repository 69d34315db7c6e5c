"""The bytes of LAS points, with a label and perhaps a colour put in."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mmc_gpu._colors import label_colors

if TYPE_CHECKING:
    import laspy

WITH_COLOR = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}  # point formats, and the same with RGB
VALUE_BYTES, RGB_BYTES = 4, 6


class LabelledPoints:
    """The `places` of the label and of each float count from the first extra byte."""

    def __init__(self, source: laspy.PointFormat, places: list[int], color: bool) -> None:
        import laspy

        self.format_id = WITH_COLOR.get(source.id, source.id) if color else source.id
        standard = laspy.PointFormat(self.format_id)
        self.color_at = standard.dtype().fields["red"][1] if color else None
        self.inserted = standard.size - source.num_standard_bytes
        self.places = [standard.size + place for place in places]
        self.size = max(source.size + self.inserted, max(self.places) + VALUE_BYTES)

    def label(self, source: np.ndarray, labels: np.ndarray, floats: list[np.ndarray]) -> np.ndarray:
        points, split = np.zeros((len(source), self.size), np.uint8), self.color_at or 0
        points[:, :split] = source[:, :split]
        points[:, split + self.inserted : source.shape[1] + self.inserted] = source[:, split:]
        columns = [labels.astype("<i4"), *(values.astype("<f4") for values in floats)]
        for place, values in zip(self.places, columns, strict=True):
            points[:, place:][:, :VALUE_BYTES] = values[:, None].view(np.uint8)
        if self.color_at:
            # A byte twice over is the same shade in 16 bits.
            points[:, self.color_at :][:, :RGB_BYTES] = label_colors(labels).repeat(2, axis=1)
        return points
