"""A region's axial slices side by side: 4 rows of 8 for the default 32."""

import math

import cv2
import numpy as np

from otoptic.regions import WINDOW_HU

COLUMNS = 8


def to_grey(values: np.ndarray, window: tuple[float, float] = WINDOW_HU) -> np.ndarray:
    """Map a window of values to uint8, from black to white."""
    low, high = window
    share = (values.astype(np.float32) - low) / (high - low or 1)
    return np.rint(share.clip(0, 1) * 255).astype(np.uint8)


def montage(
    volume: np.ndarray, tile_px: int = 150, numbered: bool = False, every: int = 1
) -> np.ndarray:
    """Tile a volume with a region's axes, the most inferior slice first, eight to a row.

    A fourth axis of colours is kept. Slices narrower than `tile_px` are enlarged to it. With
    `numbered`, for uint8 pictures, each tile shows its index along the third axis. `every`
    leaves slices out: 2 shows every other one.
    """
    volume = volume[:, :, ::every]
    height, width, count = volume.shape[:3]
    zoom = max(1, tile_px / max(height, width))
    height, width = round(height * zoom), round(width * zoom)
    columns = min(COLUMNS, count)
    shape = (math.ceil(count / columns) * height, columns * width, *volume.shape[3:])
    sheet = np.zeros(shape, volume.dtype)
    for index in range(count):
        tile = cv2.resize(np.ascontiguousarray(volume[:, :, index]), (width, height))
        if numbered:
            cv2.putText(
                tile, str(index * every), (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255)
            )
        top, left = index // columns * height, index % columns * width
        sheet[top : top + height, left : left + width] = tile
    return sheet
