"""Small operations on masks of 0 and 1."""

from collections.abc import Iterator

import cv2
import numpy as np

Box = tuple[slice, slice]


def dilated(mask: np.ndarray, reach_px: int) -> np.ndarray:
    return cv2.dilate(mask, np.ones((2 * reach_px + 1,) * 2, np.uint8))


def eroded(mask: np.ndarray, reach_px: int) -> np.ndarray:
    """The mask shrunk from its edges and from the picture's."""
    return cv2.erode(mask, np.ones((2 * reach_px + 1,) * 2, np.uint8), borderValue=0)


def opened(mask: np.ndarray, side_px: int) -> np.ndarray:
    """The mask without its parts that are thinner than `side_px`."""
    return cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((side_px | 1,) * 2, np.uint8))


def pieces(mask: np.ndarray) -> Iterator[tuple[Box, np.ndarray]]:
    """Each connected piece's box, and its mask within that box."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask)
    for label, (left, top, width, height, _) in enumerate(statistics[1:], 1):
        box = slice(top, top + height), slice(left, left + width)
        yield box, (labels[box] == label).view(np.uint8)
