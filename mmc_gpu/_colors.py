"""One colour per label, the same in pictures and in files."""

from __future__ import annotations

import colorsys

import numpy as np

GOLDEN = (5**0.5 - 1) / 2  # the step round the colour wheel that keeps successive hues farthest apart
FIRST_HUE = 0.58  # blue
SHADES = ((0.7, 0.8), (0.8, 0.95), (0.9, 0.62))  # saturation and value, to tell close hues apart
CLUTTER_GREY = (185, 185, 185)
PALETTE_SIZE = 1024


def label_colors(labels: np.ndarray) -> np.ndarray:
    """uint8 RGB of shape (n, 3); grey where the label is negative."""
    hues = [
        colorsys.hsv_to_rgb((FIRST_HUE - label * GOLDEN) % 1, *SHADES[label % len(SHADES)])
        for label in range(PALETTE_SIZE)
    ]
    palette = np.vstack([np.round(255 * np.array(hues)), CLUTTER_GREY]).astype(np.uint8)
    return palette[np.where(labels < 0, PALETTE_SIZE, labels % PALETTE_SIZE)]
