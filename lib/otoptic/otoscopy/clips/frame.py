"""A frame, and the sizes that it is worked on at."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

# Focus is measured and frames are registered at this size, so lengths in pixels mean the same
# for every camera.
WORKING_PIXELS = 480 * 360
MAX_FRAME_PIXELS = 36_000_000  # 8K
TOO_LARGE = f"frames are larger than {MAX_FRAME_PIXELS // 10**6} megapixels"


@dataclass(frozen=True)
class Frame:
    index: int
    time_s: float | None
    pixels: np.ndarray  # uint8 RGB, (rows, columns, 3)


def shrunk(pixels: np.ndarray, max_pixels: int | None) -> np.ndarray:
    rows, columns = pixels.shape[:2]
    if not max_pixels or rows * columns <= max_pixels:
        return pixels
    scale = (max_pixels / (rows * columns)) ** 0.5
    size = (max(1, round(columns * scale)), max(1, round(rows * scale)))
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def fitted_size(shape: Sequence[int], within: Sequence[int]) -> tuple[int, int]:
    """The width and height of a picture of `shape` once it is fitted into the shape `within`."""
    scale = min(within[0] / shape[0], within[1] / shape[1])
    if max(within[0] - scale * shape[0], within[1] - scale * shape[1]) < 2:  # only rounding
        return within[1], within[0]
    return max(1, round(scale * shape[1])), max(1, round(scale * shape[0]))


def fitted(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A picture scaled and padded to the rows and columns of `shape`."""
    if pixels.shape[:2] == shape[:2]:
        return pixels
    width, height = fitted_size(pixels.shape, shape)
    padded = np.zeros(shape[:2] + pixels.shape[2:], np.uint8)
    padded[:height, :width] = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    return padded
